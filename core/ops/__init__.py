"""What each operator is, declared once for each (domain, operator).

Passes and views ask for a trait, never for a list of names, so that they work with an operator that
is added later. ONNX's operators are declared in `standard.py`, and any other in `core/domains/` or
in a plug-in, together with its shape rule and kernel.
"""

from . import standard as standard
from .operators import (
    OWN_DOMAIN,
    Family,
    Operator,
    declare,
    find_operator,
    is_fused,
    is_kind,
    operator_of,
)
from .purity import is_random, why_unrepeatable
from .tables import OperatorTable
from .traits import Trait

__all__ = [
    "OWN_DOMAIN",
    "Family",
    "Operator",
    "OperatorTable",
    "Trait",
    "declare",
    "find_operator",
    "is_fused",
    "is_kind",
    "is_random",
    "operator_of",
    "why_unrepeatable",
]
