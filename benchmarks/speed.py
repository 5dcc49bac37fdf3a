"""Time what `default` and `for-onnxruntime` write, on onnxruntime with its optimiser on.

    python benchmarks/speed.py [models [NAME ...] | peers | decoder | verdicts]

`peers` needs the `benchmarks` extra. All the models of a row take turns in one process. A ratio is
the median over the rounds, with its quartiles.
"""

import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from optimizer import PEERS, run_tool
from optimizer_inputs import inputs_for, text_inputs

from models import MAIN, model_path
from passlens import core
from passlens.core.timing.in_worker import session_options
from passlens.core.timing.race import race
from passlens.core.timing.workload import inputs_at_bounds

GOAL = "for-onnxruntime"
DECODERS = ("smollm_dynamo", "smollm_genai", "smollm_int4")
SECONDS = 8
PEERS["onnxruntime.transformers"] = (
    "from onnxruntime.transformers.optimizer import optimize_model; "
    "optimize_model(source).save_model_to_file(target)"
)


def written(name: str, passes: str, folder: str) -> tuple[Path, str]:
    """The file, and the verdict of its check."""
    result = core.optimize(core.load_model(model_path(name)), passes)
    path = Path(folder, f"{name} {passes}.onnx")
    core.save_model(result.model, path)
    return path, result.check.verdict


def session(path: Path) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(path, session_options(None))


def timed(sessions: list[onnxruntime.InferenceSession], inputs: dict) -> list[str]:
    """The first one's milliseconds, and each other's time as a multiple of that."""
    feeds = [{each.name: inputs[each.name] for each in s.get_inputs()} for s in sessions]
    runners = [partial(s.run, None, feed) for s, feed in zip(sessions, feeds, strict=True)]
    first, *others = map(np.array, race(runners, SECONDS))
    quartiles = (np.percentile(other / first, [50, 25, 75]) for other in others)
    ratios = ["{:.2f} ({:.2f}–{:.2f})".format(*each) for each in quartiles]
    return [f"{1e3 * np.median(first):.3g}", *ratios]


def row(*cells: object, header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|" + " --- |" * len(cells))


def one_token(name: str, cache: int) -> dict:
    return inputs_at_bounds(core.load_model(model_path(name)), core.Bounds(1, cache))


def models(folder: str, *names: str) -> None:
    row("Model", "Original, ms", "`default`", f"`{GOAL}`", "Outputs", header=True)
    for name in names or (*MAIN, *DECODERS):
        results = [written(name, passes, folder) for passes in ("default", GOAL)]
        inputs = inputs_for(name)[0]
        paths = [model_path(name), *(path for path, _ in results)]
        row(name, *timed(list(map(session, paths)), inputs), ", ".join({v for _, v in results}))
        for path in paths[1:]:
            path.unlink()


def peers(folder: str) -> None:
    tools = ("onnxslim", "onnxsim", "onnxruntime.transformers")
    row("Model and input", f"`{GOAL}`, ms", "Original", *tools, header=True)
    for name in ("minilm", "bert", "gpt2"):
        paths = [written(name, GOAL, folder)[0], model_path(name)]
        for tool in tools:
            paths.append(Path(folder, f"{tool}.onnx"))
            assert run_tool(tool, model_path(name), paths[-1], 1), f"{tool} failed on {name}"
        sessions = list(map(session, paths))
        for batch, length in ((1, 128), (8, 32)):
            inputs = text_inputs(np.random.default_rng(0), batch, length, types=True)
            row(f"{name}, {batch}×{length}", *timed(sessions, inputs))


def decoder(folder: str) -> None:
    paths = [model_path("smollm_genai"), model_path("smollm_dynamo")]
    sessions = list(map(session, [*paths, written("smollm_dynamo", GOAL, folder)[0]]))
    row("Cache", "smollm_genai, ms", "smollm_dynamo", f"with `{GOAL}`", header=True)
    for cache in (512, 2048):
        row(f"{cache:,}", *timed(sessions, one_token("smollm_dynamo", cache)))


def _products(count: int) -> onnx.ModelProto:
    steps = " ".join(f"x{n + 1} = MatMul(x{n}, w)" for n in range(count))
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        f"g (float[128,512] x0) => (float[128,512] x{count}) {{ {steps} }}"
    )
    weight = np.random.default_rng(0).standard_normal((512, 512), np.float32) / 512**0.5
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    return model


def verdicts(folder: str) -> None:
    """How often `time` is right, in 20 tries of each kind."""
    for count in (8, 10):
        onnx.save(_products(count), Path(folder, f"{count}.onnx"))
    eight, ten = (core.load_model(Path(folder, f"{count}.onnx")) for count in (8, 10))
    minilm = core.load_model(model_path("minilm"))
    row("Comparison", "Verdicts", header=True)
    for title, pair in {
        "minilm against itself": (minilm, minilm),
        "8 products against 10": (eight, ten),
    }.items():
        row(title, dict(Counter(core.time_model(*pair).verdict for _ in range(20))))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (models, peers, decoder, verdicts)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:2] or tables:
            tables[chosen](scratch, *sys.argv[2:])
            print()
