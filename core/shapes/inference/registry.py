"""The table of shape rules."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from .info import TensorInfo

if TYPE_CHECKING:
    from .op import Op

Rule = Callable[["Op"], TensorInfo | list[TensorInfo]]
AnyRule = TypeVar("AnyRule", bound=Rule)

RULES: dict[tuple[str, str], Rule] = {}


def rule(operators: str, domain: str = "") -> Callable[[AnyRule], AnyRule]:
    """Register a function as the shape rule of some operators, named with spaces between.

    It returns the facts of the output, or a list for several. Those of outputs that the node
    leaves out are ignored.
    """

    def register(function: AnyRule) -> AnyRule:
        for name in operators.split():
            if (domain, name) in RULES:
                raise ValueError(f"{name} has two shape rules")
            RULES[domain, name] = function
        return function

    return register


def rule_operators() -> frozenset[tuple[str, str]]:
    """The domain and type of each operator that has a rule of our own."""
    return frozenset(RULES)
