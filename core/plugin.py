"""What another package needs to add an operator. docs/extending.md has an example.

These names keep working from release to release.
"""

from .ops import Trait, declare
from .runtime import kernel
from .shapes import shape_rule

__all__ = ["Trait", "declare", "kernel", "shape_rule"]
