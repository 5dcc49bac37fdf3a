"""Comparing models: whether their outputs match, and which rewrite is at fault if not."""

from .checker import Checker, compare_models
from .outputs import Difference
from .verdict import Check, Fault, Verdict

__all__ = ["Check", "Checker", "Difference", "Fault", "Verdict", "compare_models"]
