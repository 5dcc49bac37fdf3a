"""Stages: those that hold their model, and those that make it when it is first asked for."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import onnx_ir as ir

from ..model.cloning import clone_model
from ..model.extras import extras_of
from ..shapes import Shapes, infer_shapes
from .draft import Draft, infer_facts


class _Inferred:
    """A stage's facts as passes get them. Where nothing is assumed, display can use them too."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.facts: Shapes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Inferred, ()  # a copy of the stage starts without


@dataclass(frozen=True, eq=False)
class Stage:
    """A model that is never changed again. The key stands for it in caches."""

    model: ir.Model = field(repr=False)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    _inferred: _Inferred = field(default_factory=_Inferred, init=False, repr=False)


def shapes_for_display(stage: Stage) -> Shapes:
    """What `infer_shapes` gives without hints."""
    model, inferred = stage.model, stage._inferred
    with inferred.lock:
        shapes = (inferred.facts and inferred.facts.for_display(model)) or infer_shapes(model)
        if not extras_of(model).training_tensors:
            inferred.facts = inferred.facts or shapes.for_passes()
    return shapes


def with_facts(stage: Stage, may_differ: tuple[str, ...]) -> "MadeStage":
    """The stage that a pipeline starts from."""
    model, inferred = stage.model, stage._inferred
    if extras_of(model).training_tensors:
        model, inferred = clone_model(model)[0], _Inferred()  # pinning would disturb other threads
    elif may_differ:
        inferred = _Inferred()
    with inferred.lock:
        inferred.facts = inferred.facts or infer_facts(model, may_differ=may_differ)
        return MadeStage(stage.key, Snapshot(model, inferred.facts))


class Snapshot(NamedTuple):
    model: ir.Model
    facts: Shapes  # as the rewriter has kept them up


def snapshot_of(model: ir.Model, facts: Shapes) -> Snapshot:
    """Of a draft that will be edited further."""
    cloned, twins = clone_model(model)
    return Snapshot(cloned, facts.copy_for(twins, cloned))


class Start(NamedTuple):
    """Where a step began."""

    stage: "MadeStage"
    infers: bool  # with shapes inferred afresh, and not with those that the stage has

    def new_draft(self) -> Draft:
        draft = self.stage.new_draft()
        if self.infers:
            draft.infer_again()
        return draft


class Recipe(NamedTuple):
    start: Start
    redo: Callable[[Draft], None]


class MadeStage(Stage):
    """The stage after a step. Copying a graph costs more than most passes do, and few inner stages
    are ever looked at. So one may hold only its recipe until then. Any thread may ask.
    """

    def __new__(cls, *_: Any, **fields: Any) -> Any:
        """`dataclasses.replace` gives the fields of a plain stage, and gets one."""
        return Stage(**fields) if fields else super().__new__(cls)

    def __init__(self, key: str, state: Snapshot | Recipe) -> None:
        object.__setattr__(self, "key", key)  # as a frozen dataclass does
        object.__setattr__(self, "_inferred", _Inferred())
        self._state, self._lock = state, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return MadeStage, (self.key, self._state)  # a lock cannot be copied

    @property
    def model(self) -> ir.Model:
        return self.snapshot().model

    def snapshot(self) -> Snapshot:
        with self._lock:
            if isinstance(self._state, Recipe):
                draft = self.new_draft()
                self._state = Snapshot(draft.model, draft.facts)
            return self._state

    @property
    def has_model(self) -> bool:
        return isinstance(self._state, Snapshot)

    def adopt(self, snapshot: Snapshot, fresh: Shapes | None = None) -> None:
        """Take a draft that equals this stage, and that nobody will edit again.

        `fresh` are the facts that were inferred of it after its last change.
        """
        with self._lock:
            if isinstance(self._state, Recipe):
                if fresh and not (fresh.may_differ or extras_of(snapshot.model).training_tensors):
                    self._inferred.facts = fresh
                self._state = snapshot

    def new_draft(self) -> Draft:
        """A copy to edit, made from the nearest stage that has its model."""
        recipes, state = [], self._state
        while isinstance(state, Recipe):
            recipes.append(state)
            state = state.start.stage._state
        draft = Draft(*snapshot_of(*state))
        for recipe in reversed(recipes):
            if recipe.start.infers:
                draft.infer_again()
            recipe.redo(draft)
        return draft
