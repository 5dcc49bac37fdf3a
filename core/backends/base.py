"""The interface of a backend, and the list of them."""

import functools
import importlib
import typing
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import onnx_ir as ir

from ..model import dtype_name
from ..runtime.values import Array
from ..shapes import Shapes
from ..support.errors import PipelineError, install_command, root_cause, suggestion

# The backend NAME is the class `BACKEND` of the module `on_NAME.py`, with _ for -.
BackendName = Literal["custom", "onnxruntime", "tvm", "coreml", "coreml-nn", "nnapi"]
BACKEND_NAMES: tuple[BackendName, ...] = typing.get_args(BackendName)

# Takes a compiled model's inputs in order and the seconds that it may use, and gives its outputs.
Executable = Callable[[Sequence[Array], float], Sequence[Array]]


class Backend:
    """A backend says which nodes it takes and compiles models of them. It never cuts or pads."""

    name: ClassVar[str]
    package: ClassVar[str | None] = None  # the module that it needs, and the name of its extra
    min_ops: ClassVar[int] = 1  # a smaller group is not worth compiling
    executes: ClassVar[bool] = True  # otherwise its groups run on NumPy
    predicts: ClassVar[bool] = False  # it stands for a device, and has never been asked
    needs_trial: ClassVar[bool] = False  # hold the first run of each compilation against NumPy

    def refusal(self, node: ir.Node, opset: int, shapes: Shapes) -> str | None:
        """Why it cannot take this node, worded to follow "Kept conv1: ". None if it can.

        It is asked about the nodes of subgraphs too, and about a function's in place of the call.
        """
        raise NotImplementedError

    def assumptions(self, node: ir.Node, opset: int, shapes: Shapes) -> list[str]:
        """What could not be checked of a node that it takes, each to follow "Assumes that "."""
        return []

    def compile(self, model: ir.Model) -> Executable:
        """The model has no functions, and inputs of fixed sizes. Any exception means "cannot"."""
        raise NotImplementedError

    def type_refusal(
        self, node: ir.Node, shapes: Shapes, types: frozenset[ir.DataType]
    ) -> str | None:
        """For a backend that takes tensors of these types only."""
        for value in filter(None, (*node.inputs, *node.outputs)):
            info = shapes[value]
            if info.contents is not None:
                return f"{self.name} is handed only tensors, and {value.name} is no tensor"
            if info.dtype is not None and info.dtype not in types:
                return f"{self.name} is not handed {dtype_name(info.dtype)}, as {value.name} is"
        return None


def find_backend(name: str) -> Backend:
    """Raises PipelineError if there is none of that name, or its package is not installed."""
    if name not in BACKEND_NAMES:
        raise PipelineError(f"There is no backend '{name}'.{suggestion(name, BACKEND_NAMES)}")
    backend = _backend(name)
    if backend.package is not None:
        require_extra(backend.package, f"The backend {name}")
    return backend


def is_predicted(name: str) -> bool:
    """It can tell without the backend's package."""
    return name in BACKEND_NAMES and _backend(name).predicts


def require_extra(package: str, user: str) -> None:
    """Raises PipelineError, which says what to install, unless the package can be imported."""
    try:
        importlib.import_module(package)
    except (ImportError, OSError) as error:
        raise PipelineError(
            f"{user} needs an extra: {install_command(package)} ({root_cause(error)})."
        ) from error


@functools.cache
def _backend(name: str) -> Backend:
    module = importlib.import_module(f"{__package__}.on_{name.replace('-', '_')}")
    backend: Backend = module.BACKEND()
    return backend
