"""The part of timing that runs in a child process, on models in files."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from ..backends.worker import report
from ..model import load_model
from ..runtime import Plan
from ..runtime.sessions import without_codes
from ..support.errors import RunError
from .race import Runner, Samples, race, ratio_of

_PROFILED_RUNS = 9
_LOADING_SHARE = 0.3  # of the progress bar


class Entrant(NamedTuple):
    title: str  # for messages: "the original"
    path: Path
    inputs: Mapping[str, Any]


class RuntimeNode(NamedTuple):
    """A node of the graph that onnxruntime's optimiser made."""

    name: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    seconds: float


def race_files(
    entrants: Sequence[Entrant], on_numpy: bool, threads: int | None, seconds: float
) -> Samples:
    """The entrants are the model before, the one after, and the first again."""
    runners = []
    for count, entrant in enumerate(entrants):
        report(progress=_LOADING_SHARE * count / len(entrants))
        runners.append(
            _on_numpy(entrant) if on_numpy else _started(entrant, session_options(threads))[1]
        )

    def progress(share: float) -> None:
        report(progress=_LOADING_SHARE + (1 - _LOADING_SHARE) * share)

    return race(runners, seconds, progress, lambda samples: ratio_of(*samples).is_settled)


def run_once(entrant: Entrant, threads: int | None) -> None:
    _started(entrant, session_options(threads))


def profile_file(entrant: Entrant, threads: int | None) -> list[RuntimeNode]:
    """The nodes of the main graph as it ran, each with its median time."""
    options, optimized = session_options(threads), entrant.path.with_suffix(".optimized.onnx")
    options.enable_profiling = True
    options.profile_file_prefix = str(entrant.path.with_suffix(".profile"))
    options.optimized_model_filepath = str(optimized)
    weights = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(weights, f"{optimized.name}.data")
    session, run = _started(entrant, options)
    for count in range(_PROFILED_RUNS):
        report(progress=count / _PROFILED_RUNS)
        run()
    microseconds = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_text(errors="replace")):
        if event["cat"] == "Node":
            microseconds[event["name"].removesuffix("_kernel_time")].append(event["dur"])
    return [
        RuntimeNode(
            node.name,
            node.op_type,
            tuple(node.input),
            tuple(node.output),
            statistics.median(microseconds.get(node.name, [0])) / 1e6,
        )
        for node in onnx.load(optimized, load_external_data=False).graph.node
    ]


def _on_numpy(entrant: Entrant) -> Runner:
    plan = Plan(load_model(entrant.path))
    return lambda: plan.run(entrant.inputs)


def session_options(threads: int | None) -> Any:
    """Its defaults, as users run it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4
    # Threads that went on spinning after a run would take the cores from the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _started(entrant: Entrant, options: Any) -> tuple[Any, Runner]:
    """A session that has run once, and a function that runs it again."""
    import onnxruntime

    with _blaming(entrant):
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(
            str(entrant.path), options, providers=providers, enable_fallback=False
        )
        inputs = {name: value for name, value in entrant.inputs.items() if value is not None}
        session.run(None, inputs)
    return session, lambda: session.run(None, inputs)


@contextmanager
def _blaming(entrant: Entrant) -> Iterator[None]:
    report(doing=f"running {entrant.title}")
    try:
        yield
    except Exception as error:  # its errors have no common base class
        message = without_codes(error).replace(f"Load model from {entrant.path} failed:", "")
        raise RunError(f"onnxruntime cannot run {entrant.title}: {message[:600]}") from None
