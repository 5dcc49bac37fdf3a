import pytest

from passlens.core.drawing import workers
from passlens.core.drawing.workers import LayoutError, run_graphviz

PAIR = "digraph { a -> b [id=0] }"


def lay_out(*sources):
    return run_graphviz(list(sources), lambda: None)


def test_a_worker_serves_again_and_a_dead_one_is_replaced():
    first = lay_out(PAIR)
    kept = workers._idle[-1]
    assert (lay_out(PAIR), workers._idle[-1]) == (first, kept)
    kept.process.kill()
    kept.process.wait()
    assert lay_out(PAIR, PAIR, PAIR) == first * 3


def test_a_failure_or_a_cancelled_layout_leaves_no_answer_for_the_next():
    def cancel():
        raise KeyboardInterrupt

    expected = lay_out(PAIR)
    with pytest.raises(LayoutError, match="could not lay out"):
        lay_out("digraph { a -> ")
    tangle = " ".join(f"{n} -> {n * step % 997}" for n in range(997) for step in (3, 7, 11))
    with pytest.raises(KeyboardInterrupt):
        run_graphviz([f"digraph {{ {tangle} }}"], cancel)
    assert lay_out(PAIR) == expected
