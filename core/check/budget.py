"""How much accuracy a lossy result may give up, and whether it kept to that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..quantization.accuracy import Accuracy, format_cosine
from ..rewrite import Step
from ..runtime.comparing import Difference


@dataclass(frozen=True)
class Budget:
    tolerance: float | None
    min_cosine: float | None
    overrun: str | None  # the sentence that says how the result is beyond it

    @classmethod
    def judged(
        cls,
        tolerance: float | None,
        min_cosine: float | None,
        accuracy: Accuracy,
        differences: Iterable[Difference],
    ) -> "Budget | None":
        """None if neither is stated."""
        if tolerance is None and min_cosine is None:
            return None
        overrun, cosine = None, accuracy.cosine
        if tolerance is not None and (wrong := [d for d in differences if not d.matches]):
            overrun = f"That is beyond the tolerance: {max(wrong, key=lambda d: d.relative)}."
        elif min_cosine is not None and cosine is None:
            overrun = "No output has a cosine to hold against the budget."
        elif min_cosine is not None and cosine is not None and cosine < min_cosine:
            overrun = f"The cosine, {format_cosine(cosine)}, is below the budget of {min_cosine:g}."
        return cls(tolerance, min_cosine, overrun)

    @property
    def met(self) -> bool:
        return self.overrun is None

    def to_json(self) -> dict[str, Any]:
        return {"tolerance": self.tolerance, "min_cosine": self.min_cosine, "met": self.met}


def cosine_budget(steps: Iterable[Step]) -> float | None:
    """The loosest that the lossy steps state. If one of them states none, the whole has none."""
    budgets = [step.pass_.cosine_budget() for step in steps if not step.exact]
    stated = [budget for budget in budgets if budget is not None]
    return min(stated) if stated and stated == budgets else None
