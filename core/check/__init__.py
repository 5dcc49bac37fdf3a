"""Comparing models: whether their outputs match, and which rewrite is at fault if not."""

from ..runtime.comparing import Difference
from .checker import Checker
from .two_models import compare_models, measure_models
from .verdict import Check, Fault, Verdict

__all__ = ["Check", "Checker", "Difference", "Fault", "Verdict", "compare_models", "measure_models"]
