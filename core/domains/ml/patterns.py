"""Tokenizer's regular expressions: RE2's syntax, and the longest match at the first place.

Python's `re` takes the first alternative that fits instead, and some patterns would keep it busy
for years. So it only tests single characters here, and a match is followed as the set of all the
places that it may have reached.
"""

import re
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial

from ...runtime.state import check_time

# From a text and the places at which a part may start, the places at which it may end.
_Part = Callable[[str, set[int]], set[int]]

_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|[dDsSwWaftnrv]|[^0-9A-Za-z])"
_PIECE = re.compile(
    rf"\[\^?\]?(?:{_ESCAPE}|(?!\[:)[^\]\\])*+\]"  # a class
    rf"|{_ESCAPE}|\\[bBAz]"
    r"|\((?:\?:|\?P<\w+>|(?!\?))"
    r"|(?:[*+?]|\{\d+(?:,\d*)?\})\??"  # being lazy changes nothing where the longest match wins
    r"|[^\\\[(]",
    re.DOTALL,
)
_REPEAT = re.compile(r"([*+?])\??|\{(\d+)(,(\d*))?\}\??")
_MOST_REPEATS = 1000  # as in RE2
_MOST_PIECES = 2000
# Where Python spells it otherwise. RE2's spaces lack the vertical tab.
_ANCHORS = {"$": r"\Z", r"\z": r"\Z", r"\B": r"(?!\b)"}
_SPACES = {r"\s": r"\t\n\f\r ", r"\S": r"\x00-\x08\x0b\x0e-\x1f!-\U0010ffff"}


class Pattern:
    def __init__(self, source: str) -> None:
        pieces = deque(_PIECE.findall(source[:_MOST_PIECES]))
        try:
            if "".join(pieces) != source:
                raise ValueError
            self._ends = _alternatives(pieces)
            if pieces:
                raise ValueError
        except (ValueError, IndexError, RecursionError, re.error) as error:
            raise NotImplementedError(f"the pattern {source!r:.80} is not implemented") from error

    def search(self, text: str, first: int) -> tuple[int, int] | None:
        """The start and the end of the first match from there on."""
        for start in range(first, len(text) + 1):
            check_time()
            if ends := self._ends(text, {start}):
                return start, max(ends)
        return None


def _alternatives(pieces: deque[str]) -> _Part:
    options = [_sequence(pieces)]
    while pieces and pieces[0] == "|":
        pieces.popleft()
        options.append(_sequence(pieces))
    if len(options) == 1:
        return options[0]
    return lambda text, starts: {end for option in options for end in option(text, starts)}


def _sequence(pieces: deque[str]) -> _Part:
    parts: list[_Part] = []
    while pieces and pieces[0] not in ("|", ")"):
        piece = pieces.popleft()
        if repeat := _REPEAT.fullmatch(piece):
            parts.append(partial(_repeated, parts.pop(), *_limits(repeat)))
        elif piece.startswith("("):
            parts.append(_alternatives(pieces))
            pieces.popleft()
        else:
            parts.append(_single(piece))

    def ends(text: str, places: set[int]) -> set[int]:
        for part in parts:
            places = places and part(text, places)
        return places

    return ends


def _limits(repeat: re.Match[str]) -> tuple[int, int | None]:
    sign, least, comma, most = repeat.groups()
    if sign:
        return int(sign == "+"), 1 if sign == "?" else None
    if not int(least) <= int(most or least) <= _MOST_REPEATS:
        raise ValueError
    return int(least), int(most or least) if most or not comma else None


def _repeated(part: _Part, least: int, most: int | None, text: str, places: set[int]) -> set[int]:
    check_time()
    for _ in range(least):
        places = places and part(text, places)
    ends, times = set(places), least
    while places and times != most:
        places = part(text, places) - ends
        ends |= places
        times += 1
    return ends


def _single(piece: str) -> _Part:
    """A character, a class of them, or an anchor."""
    source = f"[{piece}]" if piece in _SPACES else _ANCHORS.get(piece, piece)
    source = re.sub(r"\\.", lambda escape: _SPACES.get(escape[0], escape[0]), source)
    with warnings.catch_warnings(action="ignore"):  # of sets that Python may one day nest
        match = re.compile(source, re.ASCII).match
    return lambda text, starts: {found.end() for at in starts if (found := match(text, at))}
