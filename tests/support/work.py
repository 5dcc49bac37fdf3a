"""Measuring work without a clock."""

import sys


def lines_run(function, *arguments):
    """How many lines of Python a call runs. Each turn of a loop or a comprehension counts."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        function(*arguments)
    finally:
        sys.settrace(earlier)
    return lines


def assert_linear(function, make, size=40):
    """Four times the size, as `make` takes it, may cost four times the work and a little more."""
    function(make(size // 4))  # for imports
    small, large = (lines_run(function, make(n)) for n in (size, 4 * size))
    assert large < 4.4 * small
