"""One open model, and all that derives from it, each part worked out once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from ..diff.changes import find_changes, operators_by_id
from ..diff.model_diff import ModelDiff, diff_models
from ..diff.primes import Primed, with_primes
from ..drawing.blocks import Paths
from ..drawing.scene import Kind, spot_of
from ..drawing.view import Side, ViewOptions, build_view
from ..model import all_nodes, subgraphs_of, to_bytes, weight_bytes
from ..model.cloning import clone_model
from ..model.history import History
from ..model.scopes import ModelIndex
from ..model.tensors import missing_files
from ..rewrite import PassData, Pipeline, PipelineRun, Rewrite, Stage, Step, run_pipeline
from ..rewrite.counting import count_body_operators, count_shown_operators
from ..rewrite.registry import NO_DATA
from ..rewrite.snapshots import shapes_for_display
from ..rewrite.stages import NODE_BYTES
from ..shapes import Bounds, BoundShapes, Shapes, bound_shapes, infer_shapes, parse_bounds
from ..shapes.bounds.chosen import followed
from ..support.cache import Cache
from ..support.errors import InputError
from .default_bounds import with_defaults
from .exporting import for_export

T = TypeVar("T")


class Totals(NamedTuple):
    nodes: int
    operators: int  # a fused node or a group is one
    body_operators: int  # inside those
    weight_bytes: int
    missing_files: list[str]


class Workspace:
    def __init__(self, original: Stage, cache: Cache) -> None:
        self.original = original
        self.cache = cache

    def remember(self, key: Hashable, stage: Stage, compute: Callable[[], T]) -> T:
        """For a result that is about as large as the stage's graph, or keeps that graph alive."""
        size = NODE_BYTES * self.totals(stage).nodes
        return self.cache.get((key, stage.key), compute, lambda _: size)

    def totals(self, stage: Stage) -> Totals:
        def count() -> Totals:
            nodes = sum(1 for _ in all_nodes(stage.model))
            model = stage.model
            counts = count_shown_operators(model).total(), count_body_operators(model).total()
            return Totals(nodes, *counts, weight_bytes(model), missing_files(model))

        return self.cache.get(("totals", stage.key), count, lambda _: 256)

    def run(self, pipeline: Pipeline, data: PassData = NO_DATA) -> PipelineRun:
        return run_pipeline(self.original, pipeline, data=data, cache=self.cache)

    def replay(self, step: Step, count: int) -> Stage:
        return self.remember(("replay", count), step.after, lambda: step.replay(count))

    def operators(self, run: PipelineRun) -> Mapping[str, str]:
        return self.remember("operators", run.final, lambda: operators_by_id(run))

    def _analysed(self, stage: Stage) -> "_Analysed":
        return self.remember("analysed", stage, lambda: _Analysed(stage))

    def index(self, stage: Stage) -> ModelIndex:
        return self._analysed(stage).index

    def shapes(self, stage: Stage, hints: str = "") -> Shapes:
        return self._analysed(stage).shapes(hints)

    def history(self, stage: Stage) -> History:
        """What was renamed or fixed on the way from the original to this stage."""
        return History.between(self.original.model, stage.model)

    def bounds_at(self, stage: Stage, bounds: Bounds) -> Bounds:
        """Bounds are chosen in the original's names, and a stage may have others."""
        return followed(bounds, self.history(stage))

    def bound(self, stage: Stage, bounds: Bounds) -> BoundShapes:
        return self._analysed(stage).bound(self.bounds_at(stage, bounds))

    def bounds(
        self,
        run: PipelineRun,
        max_batch: int | str | None,
        max_seq: int | str | None,
        named: Iterable[str],
        hint: str,
    ) -> Bounds:
        """Each bound may name a dimension of the original or of the result, which differ."""

        def parse(named: list[str], stage: Stage) -> Bounds:
            history = self.history(stage)
            hints = followed(Bounds(hints=hint), history).hints
            shapes = self.shapes(stage, hints) if named or hints else None
            sides = (text.rpartition("=") for text in named)
            named = [history.axis(name) + sign + size for name, sign, size in sides]
            parsed = parse_bounds(max_batch, max_seq, named, hints, stage.model, shapes)
            return followed(parsed, history.backwards())

        of_original, of_result = [], Bounds()
        for text in named:
            try:
                parse([text], run.original)
                of_original.append(text)
            except InputError:
                of_result = parse([text], run.final).over(of_result)
        return parse(of_original, run.original).over(of_result)

    def with_defaults(self, chosen: Bounds, inputs: Mapping[str, Any] | None = None) -> Bounds:
        model, shapes = self.index(self.original).model, self.shapes(self.original, chosen.hints)
        sizes = tuple((name, getattr(value, "shape", ())) for name, value in (inputs or {}).items())
        key = "default bounds", self.original.key, chosen, sizes
        return self.cache.get(
            key, lambda: with_defaults(chosen, model, shapes, inputs), lambda _: 256
        )

    def export(self, stage: Stage, bounds: Bounds) -> bytes:
        return to_bytes(for_export(clone_model(stage.model)[0], self.bounds_at(stage, bounds)))

    def side(self, stage: Stage, bounds: Bounds, title: str = "") -> Side:
        analysed = self._analysed(stage)
        bound = analysed.bound(self.bounds_at(stage, bounds))
        key = stage.key, bounds, title
        return Side(key, title, analysed.index, bound, stage=stage.key)

    def blocks(self, stage: Stage, bounds: Bounds) -> Paths:
        """The blocks around each node of the main graph, by its id."""
        side = self.side(stage, bounds)
        return self.remember("blocks", stage, lambda: build_view([side], ViewOptions()).blocks)

    def diff_sides(
        self, before: Stage, after: Stage, log: Sequence[Rewrite], bounds: Bounds, what: str = ""
    ) -> list[Side]:
        left = self.side(before, bounds, f"Before {what}".strip())
        right = self.side(after, bounds, f"After {what}".strip())
        changes = find_changes(left.index, right.index, log)
        twins = _spots("node", changes.successors) | _renamed_ends(before, after)
        return [
            replace(left, changes=changes.before),
            replace(right, changes=changes.after, twins=twins),
        ]

    def model_diff(self, first: Stage, second: Stage) -> ModelDiff:
        key = "model diff", first.key
        return self.remember(key, second, lambda: diff_models(first.model, second.model))

    def primed(self, first: Stage, second: Stage) -> Primed:
        def make() -> Primed:
            return with_primes(
                self.index(first), self.index(second), self.model_diff(first, second)
            )

        return self.remember(("primed", first.key), second, make)

    def comparison_sides(
        self, first: Stage, second: Stage, titles: tuple[str, str], bounds: Bounds
    ) -> list[Side]:
        """For two unrelated models, whose ids and names mean nothing to each other."""
        model, diff, has_primes = self.primed(first, second)
        if has_primes:
            second = Stage(model, f"{second.key} beside {first.key}")
        if titles[0] == titles[1]:
            titles = f"{titles[0]} (open)", f"{titles[1]} (other)"
        left, right = self.side(first, bounds, titles[0]), self.side(second, bounds, titles[1])
        before = {change.before: "altered" for change in diff.changed}
        after = {change.after: "altered" for change in diff.changed}
        own = [spot_of("node", name) for name in right.index.nodes]
        own += [spot_of("input", value.name) for value in second.model.graph.inputs]
        own += [spot_of("output", value.name) for value in second.model.graph.outputs]
        twins = {spot: f"{spot}\0second" for spot in own} | _spots("node", diff.twins)
        twins |= _spots("input", diff.input_twins) | _spots("output", diff.output_twins)
        scope_twins = {
            f"{twin}/{attribute}": f"{name}/{attribute}"
            for name, twin in diff.twins.items()
            for attribute, _ in subgraphs_of(right.index.nodes[name])
        }
        return [
            replace(left, changes=before | dict.fromkeys(diff.removed, "removed")),
            replace(
                right,
                changes=after | dict.fromkeys(diff.added, "added"),
                twins=twins,
                scope_twins=scope_twins,
            ),
        ]


class _Analysed:
    """The analyses of one stage, kept together because they point at the same nodes and values.

    A stage that was evicted and made again has the same key and other objects.
    """

    def __init__(self, stage: Stage) -> None:
        self.index = ModelIndex(stage.model)
        self.shapes = lru_cache(maxsize=2)(
            lambda hints: infer_shapes(stage.model, hints) if hints else shapes_for_display(stage)
        )
        self.bound = lru_cache(maxsize=2)(
            lambda bounds: bound_shapes(stage.model, self.shapes(bounds.hints), bounds)
        )


def _renamed_ends(before: Stage, after: Stage) -> dict[str, str]:
    """A renamed input or output is the same card on both sides of a diff."""
    earlier_name = History.between(before.model, after.model).backwards().tensor
    inputs, outputs = (
        {str(v.name): old for v in values if (old := earlier_name(str(v.name))) != v.name}
        for values in (after.model.graph.inputs, after.model.graph.outputs)
    )
    return _spots("input", inputs) | _spots("output", outputs)


def _spots(kind: Kind, names: Mapping[str, str]) -> dict[str, str]:
    return {spot_of(kind, own): spot_of(kind, other) for own, other in names.items()}
