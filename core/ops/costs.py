"""The FLOPs of one node, from the largest shapes of its tensors. A multiply-add is two."""

from collections.abc import Callable
from math import prod
from typing import Any, Protocol

Shape = tuple[int, ...]


class SizedNode(Protocol):
    """A node as its cost sees it. Asking for a shape that has no bound makes the cost unknown."""

    def has(self, index: int) -> bool: ...

    def input(self, index: int) -> Shape: ...

    def attr(self, name: str, default: Any = None) -> Any: ...

    @property
    def output(self) -> Shape: ...

    @property
    def weight(self) -> Shape: ...

    @property
    def input_bytes(self) -> list[int]:
        """Of each input. One that is left out, or that repeats an earlier one, has 0."""

    @property
    def output_bytes(self) -> int:
        """Of all its outputs together."""

    @property
    def is_integer(self) -> bool:
        """Whether its first input and first output both hold integers."""


Cost = Callable[[SizedNode], int | None]


def unknown(node: SizedNode) -> None:
    return None


def free(node: SizedNode) -> int:
    return 0


def per_element(node: SizedNode) -> int:
    """Arithmetic on integers computes sizes and indices, and is no FLOP."""
    if node.is_integer:
        return 0
    return max(prod(node.output), prod(node.input(0)) if node.has(0) else 0)


def matrix_product(node: SizedNode) -> int:
    weight = node.weight
    inner = weight[-1] if node.attr("transB", 0) or len(weight) == 1 else weight[-2]
    return 2 * prod(node.output) * inner


def convolution(node: SizedNode) -> int:
    return 2 * prod(node.output) * prod(node.weight[1:])


def transposed_convolution(node: SizedNode) -> int:
    return 2 * prod(node.input(0)) * prod(node.weight[1:])


def pooling(node: SizedNode) -> int:
    return prod(node.output) * int(prod(node.attr("kernel_shape", ())))


def einsum(node: SizedNode) -> int:
    """One step for each combination of the letters, and one FLOP for each operand in a step."""
    terms = node.attr("equation", "").replace(" ", "").partition("->")[0].split(",")
    lengths: dict[str | int, int] = {}
    for index, term in enumerate(terms):
        shape, (head, _, tail) = node.input(index), term.partition("...")
        # The axes of an ellipsis line up from its end.
        axes: list[str | int] = [*head, *range(len(head) + len(tail) - len(shape), 0), *tail]
        for axis, length in zip(axes, shape, strict=False):
            lengths[axis] = max(length, lengths.get(axis, 0))
    return prod(lengths.values()) * len(terms)


def recurrent(node: SizedNode) -> int:
    return 2 * prod(node.input(0)[:2]) * (prod(node.input(1)) + prod(node.input(2)))


def attention(node: SizedNode) -> int:
    keys = node.input(1)[-2] + (node.input(4)[2] if node.has(4) else 0)
    return 2 * keys * (prod(node.input(0)) + prod(node.output))
