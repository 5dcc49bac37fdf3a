"""From strings to tokens: changing their case, cutting them up and hashing them."""

import struct
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from ...ops import Trait, declare
from ...ops.costs import free
from ...runtime import kernel
from ...runtime.state import allocate, check_time, prepared
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op, ShapeError
from ...symbolic.algebra import maximum
from ...symbolic.expr import ONE
from .common import MICROSOFT, chosen
from .patterns import Pattern

_START_MARK, _END_MARK = "\x02", "\x03"

declare("StringNormalizer", "data", flops=free)
declare("Tokenizer", "data", domain=MICROSOFT, flops=free)
declare("MurmurHash3", "data", Trait.ELEMENTWISE, Trait.JUMPS, domain=MICROSOFT, flops=free)


@shape_rule("StringNormalizer")
def _normalized_shape(op: Op) -> TensorInfo:
    if len(sizes := op.sizes(0)) not in (1, 2):
        raise ShapeError("it takes a vector, or a matrix of one row")
    count = maximum(sizes[-1], ONE) if op.attr("stopwords") else sizes[-1]
    kept = op.fresh("kept", count) if op.attr("stopwords") else count
    return op.tensor([*sizes[:-1], kept])


@shape_rule("Tokenizer", domain=MICROSOFT)
def _tokens_shape(op: Op) -> TensorInfo:
    if len(sizes := op.sizes(0)) not in (1, 2):
        raise ShapeError("it takes a vector or a matrix")
    return op.tensor([*sizes, op.fresh("tokens")])


@shape_rule("MurmurHash3", domain=MICROSOFT)
def _hashes_shape(op: Op) -> TensorInfo:
    return op[0].without_values(ir.DataType.UINT32 if op.attr("positive", 1) else ir.DataType.INT32)


def _texts(x: Array) -> list[str]:
    if x.dtype != object or x.ndim not in (1, 2):
        raise ValueError("it takes a vector or a matrix of strings")
    return list(x.ravel().tolist())


def _lower(character: str) -> str:
    return character.lower()[0]


def _upper(character: str) -> str:
    """As in C, one character stays one: ß does not become SS."""
    return next(c for c in (character.upper(), character.title(), character) if len(c) == 1)


def _recased(text: str, change: Callable[[str], str], ascii_only: bool) -> str:
    return "".join(c if ascii_only and not c.isascii() else change(c) for c in text)


@kernel("StringNormalizer", since=10)
def string_normalizer(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Array:
    change = chosen(
        "case_change_action", case_change_action, {"NONE": None, "LOWER": _lower, "UPPER": _upper}
    )
    if locale.startswith(("tr", "az", "crh", "ku", "tt")):  # these pair i with İ
        raise NotImplementedError(f"locale = {locale!r:.40} is not implemented")
    texts, ascii_only = _texts(x), locale in ("C", "POSIX")
    if x.ndim == 2 and len(x) != 1:
        raise ValueError("it takes a vector, or a matrix of one row")

    def spelling(text: str) -> str:
        return text if is_case_sensitive else _recased(text, _lower, ascii_only)

    if stopwords:
        stopped = set(map(spelling, stopwords))
        texts = [text for text in texts if spelling(text) not in stopped] or [""]
    if change is not None:
        texts = [_recased(text, change, ascii_only) for text in texts]
    return np.array(texts, object).reshape(*x.shape[:-1], len(texts))


def _matches(text: str, pattern: Pattern, shortest: int) -> Iterator[str]:
    place = 0
    while span := pattern.search(text, place):
        start, end = span
        place = end if end - start >= shortest else start + 1
        if end - start >= shortest:
            yield text[start:end]


def _between_matches(text: str, pattern: Pattern) -> Iterator[str]:
    place = 0
    while span := pattern.search(text, place):
        yield text[place : span[0]]
        place = max(span[1], span[0] + 1)
    yield text[place:]


@kernel("Tokenizer", domain=MICROSOFT)
def tokenizer(
    x: Array,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Array:
    if mincharnum < 1 or not (separators or tokenexp):
        raise ValueError("it needs separators or a tokenexp, and a mincharnum of 1 or more")

    def tokens_of(text: str) -> list[str]:
        if list(separators) == [""] or (not separators and tokenexp == "."):
            return list(text)
        if not separators:
            return list(_matches(text, prepared(Pattern, tokenexp), mincharnum))
        tokens = [text]
        for pattern in (prepared(Pattern, separator) for separator in separators):
            parts = (part for token in tokens for part in _between_matches(token, pattern))
            tokens = [part for part in parts if len(part) >= mincharnum]
        return tokens

    rows = list(map(tokens_of, _texts(x)))
    if mark and any(rows):
        rows = [[_START_MARK, *row, _END_MARK] for row in rows]
    padded = allocate((len(rows), max(map(len, rows), default=0)), object, pad_value)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded.reshape(*x.shape, padded.shape[1])


def _murmur(data: bytes, seed: int) -> int:
    """The 32-bit MurmurHash3 for x86."""
    check_time()

    def times(a: int, b: int) -> int:
        return a * b % 2**32

    def rotated(word: int, bits: int) -> int:
        return (word << bits | word >> (32 - bits)) % 2**32

    def scrambled(word: int) -> int:
        return times(rotated(times(word, 0xCC9E2D51), 15), 0x1B873593)

    state, whole = seed % 2**32, len(data) // 4 * 4
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        state = (5 * rotated(state ^ scrambled(word), 13) + 0xE6546B64) % 2**32
    state ^= scrambled(int.from_bytes(data[whole:], "little")) ^ len(data)
    state = times(state ^ state >> 16, 0x85EBCA6B)
    state = times(state ^ state >> 13, 0xC2B2AE35)
    return state ^ state >> 16


@kernel("MurmurHash3", domain=MICROSOFT)
def murmur_hash(x: Array, *, positive: int = 1, seed: int = 0) -> Array:
    keys = (
        item.encode(errors="surrogateescape") if isinstance(item, str) else item.tobytes()
        for item in x.flat
    )
    hashes = np.fromiter((_murmur(key, seed) for key in keys), np.uint32, x.size).reshape(x.shape)
    return hashes if positive else hashes.view(np.int32)
