"""Checking a node against a sentence of an operator table, such as "Only 2D Pool is supported".

A check is found by the whole wording. So a sentence that a later onnxruntime rewords becomes an
assumption, and is never misread.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from ..model import constant_array, constant_tensor
from ..ops.attributes import operator_defaults, plain_value
from ..ops.schemas import documentation_of, input_name
from ..shapes import Shapes, TensorInfo

# The tables' words for inputs that the schemas call otherwise.
_INPUT_NAMES = {"weight": "w", "weights": "w", "bias": "b", "splits": "split"}
_NAMES = r"(\w+(?:(?:/|,? and |,? or |, )\w+)*)"


@dataclass(frozen=True)
class Subject:
    """A node of the main graph, with what a check asks about it."""

    node: ir.Node
    opset: int
    shapes: Shapes

    @property
    def inputs(self) -> dict[str, ir.Value]:
        """Those that it is given, by their names in the schema, in lower case."""
        node = self.node
        return {
            input_name(node.domain, node.op_type, self.opset, index).lower(): value
            for index, value in enumerate(node.inputs)
            if value is not None
        }

    @property
    def data(self) -> TensorInfo:
        return self.shapes[next(iter(self.node.inputs), None)]

    def setting(self, name: str) -> Any:
        """An attribute as it takes effect. None if the operator has none of that name."""
        given = self.node.attributes.get(name)
        return self.default(name) if given is None else plain_value(given)

    def default(self, name: str) -> Any:
        return operator_defaults(self.node, self.opset).get(name)

    def numbers(self, name: str) -> list[int] | None:
        """An operand that older opsets have as an attribute. None unless it is constant."""
        array = constant_array(self.inputs.get(name))
        numbers = self.setting(name) if array is None else array.reshape(-1).tolist()
        return None if numbers is None else list(numbers)


Check = Callable[..., bool | None]  # takes the subject, and then the pattern's groups
_CHECKS: list[tuple[re.Pattern[str], Check]] = []


def holds(caveat: str, subject: Subject) -> bool | None:
    """None if that cannot be told."""
    for pattern, check in _CHECKS:
        if match := pattern.fullmatch(caveat):
            return check(subject, *match.groups())
    return None


def _reads(*patterns: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _CHECKS.extend((re.compile(pattern, re.IGNORECASE), check) for pattern in patterns)
        return check

    return register


@_reads(
    r".* support can be added if needed",
    r"Produced by ORT's \w+ (?:optimizer )?pass",
    r"\w+ may be a constant initializer or a runtime tensor.*",
    r"If .* the input must have a fixed shape",  # which is asked of every node
)
def _no_demand(subject: Subject) -> bool:
    return True


@_reads(r"Only ((?:\dD/?)+) \w+ is supported(?: currently)?")
def _spatial_axes(subject: Subject, counts: str) -> bool | None:
    rank = subject.data.rank
    return None if rank is None else f"{rank - 2}D" in counts.split("/")


@_reads(r"(\d)D input")
def _rank(subject: Subject, rank: str) -> bool | None:
    return None if subject.data.rank is None else subject.data.rank == int(rank)


@_reads(r"Input rank up to (\d)")
def _highest_rank(subject: Subject, rank: str) -> bool | None:
    return None if subject.data.rank is None else subject.data.rank <= int(rank)


@_reads(
    rf"(?:If provided, )?(?:Inputs? )?{_NAMES} (?:if provided )?(?:must|should) be constant"
    r"(?: initializers| if provided)?"
)
def _constant(subject: Subject, names: str) -> bool | None:
    words = re.split(r"/|,? and |,? or |, ", names.lower())
    wanted = {_INPUT_NAMES.get(word, word) for word in words}
    newest = documentation_of(subject.node.domain, subject.node.op_type, 2**31 - 1)
    if newest is None or not wanted <= {formal.name.lower() for formal in newest.inputs}:
        return None
    return all(_is_constant(value) for name, value in subject.inputs.items() if name in wanted)


@_reads(r"All quantization scales and zero points should be constant")
def _constant_quantization(subject: Subject) -> bool:
    inputs = subject.inputs.items()
    return all(_is_constant(v) for name, v in inputs if name.endswith(("scale", "zero_point")))


@_reads(r"Input (\w+) should be constant if not int32 type")
def _constant_or_int32(subject: Subject, name: str) -> bool:
    value = subject.inputs.get(name.lower())
    return _is_constant(value) or subject.shapes[value].dtype is ir.DataType.INT32


@_reads(r"If input (\w+) is not constant, (\w+) should be (\d)")
def _constant_or_set(subject: Subject, name: str, attribute: str, number: str) -> bool:
    is_set: bool = subject.setting(attribute) == int(number)
    return is_set or _is_constant(subject.inputs.get(name.lower()))


@_reads(r"(\w+) == (\w+(?: or \w+)*)", r"(\w+) must be (\d+)")
def _one_of(subject: Subject, attribute: str, choices: str) -> bool | None:
    setting = subject.setting(attribute)
    return None if setting is None else str(setting) in choices.replace("false", "0").split(" or ")


@_reads(r"Only (\w+) mode \w+ is supported")
def _mode(subject: Subject, mode: str) -> bool:
    return subject.setting("mode") in (mode, None)  # None: the opset has no other


@_reads(r"Only support for (\w+ == [\d.]+(?:(?:, | and )\w+ == [\d.]+)*) is currently implemented")
def _numbers(subject: Subject, demands: str) -> bool:
    pairs = re.findall(r"(\w+) == ([\d.]+)", demands)
    return all(subject.setting(name) in (None, float(number)) for name, number in pairs)


@_reads(
    r"(?:Attribute )?(\w+) (?:with non-default value )?is not supported",
    r"(\w+) must have default values",
)
def _left_at_default(subject: Subject, attribute: str) -> bool | None:
    node = subject.node
    newest = documentation_of(node.domain, node.op_type, 2**31 - 1)
    if newest is None or attribute not in newest.attributes:
        return None
    return bool(subject.setting(attribute) == subject.default(attribute))


@_reads(r"padding_type of ([\w/]+) is not supported")
def _padding_kind(subject: Subject, kinds: str) -> bool:
    return subject.setting("auto_pad") not in kinds.split("/")


@_reads(r"Only supports cases when both inputs are (fp32)", r"Both inputs must be (bool)")
def _both_of_type(subject: Subject, name: str) -> bool:
    wanted = ir.DataType.BOOL if name == "bool" else ir.DataType.FLOAT
    return all(subject.shapes[value].dtype is wanted for value in subject.node.inputs)


@_reads(r"([\w/]+) branches must be float or float16")
def _floats(subject: Subject, names: str) -> bool:
    types = {subject.shapes[subject.inputs.get(name)].dtype for name in names.lower().split("/")}
    return types <= {ir.DataType.FLOAT, ir.DataType.FLOAT16}


@_reads(r"Input (\w+) with scalar value is not supported")
def _no_scalar(subject: Subject, name: str) -> bool:
    return subject.shapes[subject.inputs.get(name.lower())].rank != 0


@_reads(r"Input (\w+) values should be non-negative")
def _not_negative(subject: Subject, name: str) -> bool | None:
    numbers = subject.numbers(name)
    return None if numbers is None else min(numbers, default=0) >= 0


@_reads(r"Only constant mode and last two dim padding is supported")
def _pads_last_two(subject: Subject) -> bool | None:
    if subject.setting("mode") != "constant":
        return False
    if (pads := subject.numbers("pads")) is None or "axes" in subject.inputs:
        return None
    begins, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    return not any(begins[:-2] + ends[:-2])


@_reads(r"Input (\w+) should either have shape \[C, 1, 1\] or have 1 element")
def _per_channel(subject: Subject, name: str) -> bool | None:
    shape = subject.shapes[subject.inputs.get(name.lower())].static_shape
    return None if shape is None else math.prod(shape) == 1 or shape[1:] == (1, 1)


@_reads(r"Empty slice is not supported")
def _not_empty(subject: Subject) -> bool | None:
    shape = subject.shapes[subject.node.outputs[0]].static_shape
    return None if shape is None else 0 not in shape


@_reads(r"Number of splits must evenly divide split axis size")
def _divides(subject: Subject) -> bool | None:
    shape, axis = subject.data.static_shape, subject.setting("axis") or 0
    if shape is None or not -len(shape) <= axis < len(shape):
        return None
    return bool(shape[axis] % len(subject.node.outputs) == 0)


def _is_constant(value: ir.Value | None) -> bool:
    return constant_tensor(value) is not None
