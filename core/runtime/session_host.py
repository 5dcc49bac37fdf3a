"""A script that holds onnxruntime's sessions: a pickled request in, a pickled answer out.

A model can crash onnxruntime, so that runs in this process. It imports nothing of Passlens, so
that it starts quickly, and it ends when its parent closes the pipe.
"""

import os
import pickle
import signal
import sys
from contextlib import suppress
from typing import Any

_sessions: dict[int, Any] = {}


def open_session(number: int, model: bytes, threads: int, left_out: list[str] | None) -> None:
    """`left_out` names the parts of the optimiser not to run. None is all of it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if left_out is None:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Idle threads that spin would take the cores from NumPy and from the next session.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    _sessions[number] = onnxruntime.InferenceSession(
        model,
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
        disabled_optimizers=left_out,
    )


def run_session(number: int, feeds: dict[str, Any]) -> list[Any]:
    return list(_sessions[number].run(None, feeds))


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the answers
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    actions: dict[str, Any] = {"open": open_session, "run": run_session}
    while True:
        closed, action, arguments = pickle.load(sys.stdin.buffer)
        for number in closed:
            _sessions.pop(number, None)
        answer: tuple[str | None, Any]
        try:
            answer = None, actions[action](*arguments)
        except Exception as error:  # its errors have no common base class
            answer = str(error) or type(error).__name__, None
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()
        del arguments, answer


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        main()
