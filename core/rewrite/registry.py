"""What a pass is, and the registry of them."""

import enum
import functools
import importlib
import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import onnx_ir as ir

from ..model.history import History
from ..shapes import Bounds
from ..shapes.bounds.chosen import followed
from ..support.discovery import import_plugins, import_submodules, modules_by_name
from .goals import GOALS
from .options import option

if TYPE_CHECKING:
    from ..inputs import Samples
    from .rewriter import Rewriter

ENTRY_POINT_GROUP = "passlens.passes"
_BUILT_IN = "passlens.core.passes"


class Phase(enum.IntEnum):
    """The order in which passes do not undo each other. A toggle in the app keeps to it."""

    SIMPLIFY = enum.auto()
    OBSERVE = enum.auto()  # marks tensors for a lowering pass
    LOWER = enum.auto()  # changes the precision, and inlines functions to do so
    DOWNGRADE = enum.auto()  # lowers the opset, which a quantizer may have raised
    WRAP = enum.auto()  # puts nodes into functions
    CUT = enum.auto()  # hands the nodes, as they then are, to a backend
    ORDER = enum.auto()  # decides when each of the final nodes runs


@dataclass(frozen=True)
class Pass:
    """A frozen dataclass whose fields are its options and whose docstring explains it to users."""

    name: ClassVar[str]
    # Same outputs up to float rounding, for every valid input. Otherwise the pass is lossy.
    exact: ClassVar[bool] = True
    exact_rules: ClassVar[tuple[str, ...]] = ()  # of a lossy pass: the rules that lose nothing
    needs_weights: ClassVar[bool] = False  # reads weight values, not only their shapes
    needs_data: ClassVar[bool] = False  # reads `rewriter.data`
    needs_bounds: ClassVar[bool] = False  # reads `rewriter.data.bounds`; no default pass may
    changes_interface: ClassVar[bool] = False  # the inputs or outputs differ afterwards
    # Asked for by hand, of this one model. A goal keeps it, and another model switches it off.
    is_edit: ClassVar[bool] = False
    keeps_tensors: ClassVar[bool] = False  # removes and changes none, so none need be pinned
    before_default: ClassVar[bool] = False  # where a toggle in the app puts it
    phase: ClassVar[Phase | None] = Phase.SIMPLIFY  # None: it belongs wherever it is put

    skip: tuple[str, ...] = option((), "Ids of nodes at which this pass must not rewrite.")
    # By keyword only, so that a subclass's own options keep their positions.
    may_differ: tuple[str, ...] = field(
        default=(),
        kw_only=True,
        metadata={"help": "Names whose input axes can differ in length, for the whole pipeline."},
    )
    only: tuple[str, ...] = field(
        default=(),
        kw_only=True,
        metadata={"help": "Ids of the only nodes at which this pass may rewrite."},
    )

    def run(self, rewriter: "Rewriter") -> None:
        raise NotImplementedError

    def spares(self, node: ir.Node) -> bool:
        """Whether `skip` or `only` has switched off the rewrites at this node."""
        return node.name in self.skip or (bool(self.only) and node.name not in self.only)

    def renames(self) -> tuple[str, ...]:
        """The old and the new name, if the pass renames a tensor or an axis."""
        return ()

    def new_symbols(self) -> tuple[str, ...]:
        """Those that the pass gives to the inputs. A bound may name them before it has run."""
        return ()

    def cosine_budget(self) -> float | None:
        """The least mean cosine of the outputs that a lossy pass promises, if it states one.

        Such a pass calibrates on the first part of `Samples.split`, and is checked on the second.
        """
        return None

    def opset_limit(self) -> int | None:
        """The newest opset that the result may have, which binds the later passes too."""
        return None

    @classmethod
    def refresh_notes(cls, nodes: Sequence[ir.Node]) -> None:
        """Make true again what this pass wrote into nodes' metadata, in this run or in the file.

        It is called with all the nodes whenever any pass has changed the model.
        """

    @classmethod
    def explanation(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    @functools.cache
    def summary(cls) -> str:
        return " ".join(cls.explanation().split("\n\n")[0].split())


@dataclass(frozen=True, eq=False)
class PassData:
    """What a pass may need beyond its options, and a pipeline string cannot hold."""

    inputs: Mapping[str, Any] | None = None
    calibration: "Samples | tuple[()]" = ()
    # Stands for the inputs and the calibration in cache keys.
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    bounds: Bounds = field(default_factory=Bounds)
    # For a slow pass to call with what it is doing and the share done. It may raise to cancel.
    progress: Callable[[str, float], None] = lambda task, share: None
    all_inputs: "Samples | None" = None  # of which `inputs` is the first batch
    # Where a pass keeps what it measured of its model, for a later run with other options.
    memo: dict[Any, Any] | None = None

    def calibration_for(self, model: ir.Model) -> "Samples":
        from ..inputs import NO_SAMPLES  # kept out of start-up

        return (self.calibration or NO_SAMPLES).for_model(model)

    def followed(self, history: History) -> "PassData":
        """For a later stage. Samples follow by themselves, through `for_model`."""
        if not history:
            return self
        inputs = None if self.inputs is None else history.inputs(self.inputs)
        return replace(self, inputs=inputs, bounds=followed(self.bounds, history))

    def with_files(self, **changes: Any) -> "PassData":
        return replace(self, key=uuid.uuid4().hex, **changes)


NO_DATA = PassData(key="none")

_PASSES: dict[str, type[Pass]] = {}
P = TypeVar("P", bound=type[Pass])


def register(pass_type: P) -> P:
    """Class decorator, above `@dataclass(frozen=True)`."""
    home = modules_by_name(_BUILT_IN).get(pass_type.name, pass_type.__module__)
    if pass_type.name in (*_PASSES, *GOALS, "none") or home != pass_type.__module__:
        raise ValueError(f"The pass name '{pass_type.name}' is taken.")
    _PASSES[pass_type.name] = pass_type
    return pass_type


def all_passes() -> Mapping[str, type[Pass]]:
    _import_passes()
    return _PASSES


def find_pass(name: str) -> type[Pass] | None:
    """Half of all modules are passes, and a command needs only those that it runs."""
    if name not in _PASSES and name in modules_by_name(_BUILT_IN):
        importlib.import_module(modules_by_name(_BUILT_IN)[name])
    import_plugins(ENTRY_POINT_GROUP)  # which may declare operators too
    return _PASSES.get(name) or all_passes().get(name)


def imported_passes() -> list[type[Pass]]:
    return list(_PASSES.values())


def purpose_of(pass_type: type[Pass]) -> str:
    """The name of its folder under `core/passes`, or of the package that plugs it in."""
    return pass_type.__module__.removeprefix(f"{_BUILT_IN}.").partition(".")[0]


@functools.cache
def _import_passes() -> None:
    import_submodules(_BUILT_IN)
    import_plugins(ENTRY_POINT_GROUP)
