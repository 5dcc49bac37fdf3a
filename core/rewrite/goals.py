"""Goals: pipelines with a name. One entry here adds a goal to the page, the commands and Python."""

from typing import NamedTuple


class Goal(NamedTuple):
    name: str  # stands for `passes` in a pipeline string, and hands its options to `default`
    label: str
    summary: str
    passes: str


GOALS = {
    goal.name: goal
    for goal in (
        Goal(
            "default",
            "Clean up",
            "Same outputs and opset, with fewer operators.",
            "default",
        ),
        Goal(
            "for-onnxruntime",
            "Fast on onnxruntime",
            "Same outputs, fused at opset 23.",
            "upgrade-opset,default",
        ),
        Goal(
            "smaller",
            "Smaller",
            "int8: a quarter of the size, and a little lossy.",
            "for-onnxruntime,quantize-dynamic",
        ),
        Goal(
            "half-precision",
            "Half precision",
            "float16: half the size, and a little lossy.",
            "default,convert-fp16",
        ),
    )
}
