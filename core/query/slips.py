"""Names in a query that are probably misspelt, and would silently match nothing."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import onnx
import onnx_ir as ir

from ..model import all_nodes, operator_name
from ..support.errors import suggestion
from ..support.text import listing
from .pattern import NodePattern, Query
from .syntax import Operator, QueryError

_MOST_HINTS = 5


def likely_slips(model: ir.Model, query: Query) -> list[str]:
    """A warning for each operator or attribute that neither ONNX nor the model has."""
    present: defaultdict[str, set[str]] = defaultdict(set)
    for node in all_nodes(model):
        function = model.functions.get(node.op_identifier())
        present[operator_name(node)].update(
            node.attributes, function.attributes if function else ()
        )
    written = {str(operator): operator for call in query.calls for operator in call.operators}
    slips = [
        no_such_operator(operator, present)
        for name, operator in written.items()
        if name not in present and is_unknown(operator)
    ]
    for call in query.calls:
        used = (name for operator in call.operators for name in present.get(str(operator), ()))
        if any(str(op) in present or str(op) in _standard_attributes() for op in call.operators):
            slips += _unknown_attributes(call, used)
    return [str(slip) for slip in slips[:_MOST_HINTS]]


def is_unknown(operator: Operator) -> bool:
    return not operator.domain and operator.op_type not in _standard_attributes()


def no_such_operator(operator: Operator, others: Iterable[str] = ()) -> QueryError:
    known = sorted({*(name for name in _standard_attributes() if "." not in name), *others})
    name = operator.op_type[:100]
    # Another case or a missing domain is the likeliest slip, and not the nearest in spelling.
    alike = [other for other in known if other.rpartition(".")[2].lower() == name.lower()]
    hint = f" Did you mean '{alike[0]}'?" if alike else suggestion(name, known)
    return QueryError(operator.place, f"ONNX has no operator '{name}'.{hint}")


def _unknown_attributes(call: NodePattern, others: Iterable[str]) -> Iterator[QueryError]:
    """Those that none of the call's operators has in any opset, and that are not among `others`."""
    names = list(map(str, call.operators))
    known = sorted(set(others).union(*(_standard_attributes().get(name, ()) for name in names)))
    for name, setting in call.attributes.items():
        if name not in known:
            hint = (
                suggestion(name[:100].lower(), known) or f" It has {listing(known, 12) or 'none'}."
            )
            problem = f"{'|'.join(names)} has no attribute '{name[:100]}'.{hint}"
            yield QueryError(setting.place, problem)


@functools.cache
def _standard_attributes() -> dict[str, set[str]]:
    """By operator, over all opsets."""
    found: dict[str, set[str]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        name = f"{schema.domain}.{schema.name}".removeprefix(".")
        found.setdefault(name, set()).update(schema.attributes)
    return found
