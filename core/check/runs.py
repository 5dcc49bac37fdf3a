"""Running stages on input sets, each pair once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ..inputs import InputSet, input_sets
from ..inputs.generate import digest, uneven_set
from ..inputs.sets import example_set
from ..inputs.trace import Trace, run_traced
from ..model import all_nodes
from ..rewrite import Stage
from ..runtime import Hook, NodeError, Plan
from ..support.cache import Cache
from ..support.errors import InputError, LimitError, RunError

T = TypeVar("T")

_MESSAGE_BYTES = 1024
_PLANS_KEPT = 3  # a plan may hold converted copies of weights


class CannotCheckError(Exception):
    """Nothing can be said about the outputs. The message is the reason."""


class Runs:
    """A run's result is its trace, or the message with which the model failed."""

    def __init__(self, cache: Cache, on_node: Hook | None) -> None:
        self._cache, self._on_node = cache, on_node
        self._plans: dict[str, Plan] = {}

    def sets(self, stage: Stage, examples: Mapping[str, Any] | None) -> list[InputSet]:
        """The input sets for a stage. Finding them runs it, and those runs are kept."""

        def find() -> list[InputSet] | str:
            try:
                return input_sets(stage.model, examples=examples, on_node=self._on_node)
            except (RunError, LimitError) as error:
                return str(error)

        def size(found: list[InputSet] | str) -> int:
            return _MESSAGE_BYTES if isinstance(found, str) else sum(each.nbytes for each in found)

        found = self._cache.get(("input sets", stage.key, digest(examples)), find, size)
        if isinstance(found, str):
            raise CannotCheckError(found)
        for each in found:
            self._keep(stage, each, each.trace)
        return found

    def given(self, stage: Stage, examples: Mapping[str, Any]) -> InputSet:
        """The caller's inputs alone, as a set."""
        key = "given set", stage.key, digest(examples)
        make = partial(example_set, stage.model, examples, self._on_node)
        try:
            found = self._cache.get(key, make, lambda made: made.nbytes)
        except (RunError, LimitError) as error:
            raise CannotCheckError(str(error)) from error
        self._keep(stage, found, found.trace)
        return found

    def uneven(self, stage: Stage, usual: InputSet, names: Sequence[str]) -> list[InputSet]:
        """A set in which the axes with each of these names differ in length, if the stage runs."""

        def find() -> list[InputSet]:
            found = uneven_set(stage.model, usual, names, self._on_node)
            return [] if found is None else [found]

        key = "uneven set", stage.key, usual.key, tuple(names)
        found = self._cache.get(key, find, lambda sets: sum(each.nbytes for each in sets) + 1)
        for each in found:
            self._keep(stage, each, each.trace)
        return found

    def result(self, stage: Stage, case: InputSet) -> Trace | str:
        return self._cache.get(_key(stage, case), lambda: self.run(stage, case), _result_bytes)

    def run(self, stage: Stage, case: InputSet, hook: Hook | None = None) -> Trace | str:
        try:
            return run_traced(self._plan(stage), case.inputs, case.seed, self._on_node, hook)
        except (NodeError, InputError) as error:
            return str(error)
        except (RunError, LimitError) as error:
            # An operator that this runtime lacks, or a limit, is no fault of the model.
            raise CannotCheckError(str(error)) from error

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For a small result, such as a verdict."""
        return self._cache.get(key, compute, lambda _: 4 * _MESSAGE_BYTES)

    def _keep(self, stage: Stage, case: InputSet, trace: Trace) -> None:
        self._cache.get(_key(stage, case), lambda: trace, _result_bytes)

    def _plan(self, stage: Stage) -> Plan:
        plan = self._plans.pop(stage.key, None) or Plan(stage.model)
        self._plans = dict([*self._plans.items(), (stage.key, plan)][-_PLANS_KEPT:])
        return plan


def with_same_draws(stage: Stage, trace: Trace, earlier: Trace) -> Stage:
    """The stage with its random nodes under their earlier ids, which seed them.

    A pass that inlines or rebuilds a random node gives it a new id. The nodes are paired in the
    order in which they drew, and only if that is all that changed.
    """
    if [op for op, _ in trace.draws] != [op for op, _ in earlier.draws]:
        return stage
    vanished = [old for _, old in earlier.draws if old not in trace.ran]
    appeared = [new for _, new in trace.draws if new not in earlier.ran]
    if not appeared or len(appeared) != len(vanished):
        return stage
    old_ids = dict(zip(appeared, vanished, strict=True))
    model = stage.model.clone()
    for node in all_nodes(model):
        node.name = old_ids.get(str(node.name), node.name)
    return replace(stage, model=model, key=f"{stage.key} as {sorted(old_ids.items())}")


def _key(stage: Stage, case: InputSet) -> Hashable:
    return "outputs", stage.key, case.key


def _result_bytes(result: Trace | str) -> int:
    return _MESSAGE_BYTES if isinstance(result, str) else result.nbytes
