"""The table of shape rules."""

from collections.abc import Callable

from ...ops import OperatorTable
from .info import TensorInfo
from .op import Op

# A rule returns the facts of the output, or a list for several. Those of outputs that the node
# leaves out are ignored.
RULES = OperatorTable[Callable[[Op], TensorInfo | list[TensorInfo]]]("shape rule")
shape_rule = RULES.register
