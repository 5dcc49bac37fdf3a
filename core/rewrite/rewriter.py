"""The rewriter: a pass's only way to change a model, so that every change is logged."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Any, TypeVar

import onnx_ir as ir

from ..model.axes import axes_named
from ..model.graphs import called_functions, nested_nodes, subgraphs_of, top_graphs
from ..model.history import History
from ..model.validate import check_structure, is_plainly_sound
from ..ops import OWN_DOMAIN, Trait, is_kind
from ..shapes import RULES, Shapes
from ..support.errors import PipelineError, suggestion
from ..support.text import listing
from .counting import count_body_operators
from .draft import Draft
from .edit import Edit
from .log import Decline, Remark, Remedy, Report, Rewrite
from .names import Names
from .pinning import pinned, training_needs
from .registry import Pass, PassData
from .reliance import Seen, names_relied_on, watched
from .upkeep import drop_training

T = TypeVar("T")
Rule = Callable[[ir.Node, "Rewriter"], None]
Place = tuple[str, str]  # a rule, and the id of the node at which it matched


class _Stopped(BaseException):
    """A replay has reached its rewrite. Not an Exception, so that no rule swallows it."""


class Rewriter:
    """A rule looks at one node. It returns if that is no match, raises `Decline` if it is a match
    that must stay, and otherwise makes its changes in a `with rewriter.rewrite(...)` block.
    """

    def __init__(
        self,
        draft: Draft,
        running: Pass,
        data: PassData,
        stop_after: int | None,
        unfit: Mapping[Place, str] | None = None,
        kept: Any = None,
    ) -> None:
        self.model = draft.model
        self.data = data
        self.names = Names(draft)
        self.new_weight_bytes = 0
        self.kept = kept
        self.written: dict[ir.Node, Place] = {}  # each new or altered node, and its last rewrite
        self._draft, self._pass, self._stop_after = draft, running, stop_after
        self._rule = running.name
        self.rewrites: list[Rewrite] = []
        self._remarks: list[Remark] = []
        self._delta: Counter[str] = Counter()
        self._unfit = unfit or {}  # rewrites to decline, each with the reason
        self._seen: Seen = set()  # the sources of the facts that the pass may have in mind
        self._unseen = _nodes_with_unseen_callers(draft)
        self._left_alone: set[ir.Node] = set()

    @property
    def shapes(self) -> Shapes:
        """Types, shapes and symbolic elements that hold for every valid input."""
        return watched(self._draft.facts, self._seen)

    def infer_again(self) -> None:
        """For a pass that has changed what the tensors are, such as the inputs' types."""
        self._draft.infer_again()

    def rely_on_no_fact(self) -> None:
        """For a rewrite that read the facts only to refuse a mistake, and so assumes nothing."""
        self._seen.clear()

    def kept_for_replay(self, compute: Callable[[], T]) -> T:
        """For one slow result of a pass, which must not change it. A replay gets it for free."""
        result: T = compute() if self.kept is None else self.kept
        self.kept = result
        return result

    def opset(self, node: ir.Node) -> int:
        """The version of the standard operators where the node stands."""
        return self.opsets(node).get("", 0)

    def opsets(self, node: ir.Node) -> dict[str, int]:
        assert node.graph is not None
        return self._draft.top_of(node.graph).opset_imports

    def nodes(self, *kinds: str) -> list[ir.Node]:
        """The nodes of these standard operators or traits (with none, all), in every graph."""
        return self._draft.nodes_of(kinds) if kinds else list(self._draft.nodes())

    def graphs(self) -> list[ir.Graph]:
        """The main graph, the functions' bodies, and then all subgraphs."""
        return self._draft.graphs()

    def apply(self, rule: Rule, *kinds: str, name: str = "") -> None:
        """Try a rule at each node of these kinds. The log calls it `name`, or by its own name."""
        self.apply_at(rule, self.nodes(*kinds), name=name)

    def apply_at(
        self, rule: Rule, nodes: Iterable[ir.Node], *, name: str = "", anywhere: bool = False
    ) -> None:
        """Function bodies that must stay as they are get passed over, unless `anywhere` is set."""
        self._rule = name or rule.__name__.strip("_").replace("_", "-")
        sealed = set() if anywhere else self.sealed_nodes()
        # A plain function cannot carry what it has read at one node on to the next.
        forgets = isinstance(rule, FunctionType) and not (rule.__closure__ or rule.__defaults__)
        for node in nodes:
            is_removed = node.graph is None  # by an earlier rewrite
            if is_removed or node in sealed or node in self._left_alone:
                continue
            earlier = set(self._seen) if forgets else None
            try:
                rule(node, self)
            except Decline as reason:
                self.remark(node, f"Kept {node.name}: {reason}.", remedy=reason.remedy)
            if earlier is not None:
                self._seen.intersection_update(earlier)

    def sealed_nodes(self) -> set[ir.Node]:
        """Those of the function bodies that must stay as they are."""
        return _defining_nodes(self.model) | self._unseen

    @contextmanager
    def leaving_alone(self, nodes: set[ir.Node]) -> Iterator[None]:
        """For the block no rule is tried at these nodes, and none says why it declined."""
        self._left_alone, remarks = nodes, list(self._remarks)
        try:
            yield
        finally:
            self._left_alone, self._remarks = set(), remarks

    def remark(
        self, node: ir.Node, sentence: str, *, warn: bool = False, remedy: Remedy | None = None
    ) -> None:
        remedy = None if self._pass.spares(node) else remedy
        where = (self._pass.name, self._rule, str(node.name))
        self._remarks.append(Remark(*where, sentence, warn, remedy))

    @contextmanager
    def rewrite(
        self, node: ir.Node, sentence: str, *, formula: str = "", nonempty: Iterable[str] = ()
    ) -> Iterator[Edit]:
        """One logged change at `node`. `nonempty` names symbols that it needs above 0."""
        if len(self.rewrites) == self._stop_after:
            raise _Stopped
        if self._pass.spares(node):
            raise Decline("this rewrite is switched off")
        place = (self._rule, str(node.name))
        if place in self._unfit:
            raise Decline(self._unfit[place])
        symbols = tuple(sorted(set(nonempty)))
        if blocked := [symbol for symbol in symbols if symbol in self.shapes.may_be_empty]:
            raise Decline(f"the rewrite needs {listing(blocked)} to be at least 1, and it may be 0")
        edit = Edit(self._draft, self.names, node, self._rule)
        try:
            yield edit
        except Decline as reason:
            raise RuntimeError(f"a rule declined halfway through a rewrite: {reason}") from reason
        edit.finish()
        self._draft.mark_edited([*edit.added, *edit.altered], edit.removed)
        self._delta.update(edit.operator_delta)
        self.written.update(dict.fromkeys([*edit.added, *edit.altered], place))
        self.new_weight_bytes += edit.new_weight_bytes
        if symbols:
            sentence += f" This holds when {' and '.join(f'{s} ≥ 1' for s in symbols)}."
        if equal := names_relied_on(self._seen, self._draft.facts):
            sentence += f" It assumes that the {axes_named(equal)} are equally long."
        changes = (_ids(edit.removed), _ids(edit.added), _ids(edit.altered))
        self.rewrites.append(
            Rewrite(
                self._pass.name,
                self._rule,
                str(node.name),
                sentence,
                *changes,
                formula,
                symbols,
                equal,
                tuple(edit.copies.items()),
            )
        )

    def run(self) -> Report:
        """Run the pass. Raises ModelError if it leaves an invalid graph."""
        facts, bodies = self._draft.facts, count_body_operators(self.model)
        self._allow_empty(getattr(self._pass, "may_be_empty", ()))
        needs, running = training_needs(self.model), self._pass
        is_free = running.changes_interface or running.keeps_tensors
        try:
            with nullcontext() if is_free else pinned(self.model, running.exact):
                running.run(self)
        except _Stopped:
            self._remarks.clear()
        if self.rewrites:
            if needs - training_needs(self.model):
                self._remarks.append(drop_training(self.model, self.rewrites[0]))
            self._verify()
        else:
            # A cached step that changed nothing is not run again, so it must leave no trace.
            self._draft.facts = facts
        delta = Counter({op: n for op, n in self._delta.items() if n and op != "Constant"})
        body_delta = count_body_operators(self.model)
        body_delta.subtract(bodies)
        return Report(tuple(self.rewrites), tuple(self._remarks), delta, body_delta=body_delta)

    def _allow_empty(self, symbols: tuple[str, ...]) -> None:
        """Make sure that no fact takes one of these input sizes to be at least 1."""
        known, aliases = self.shapes.input_symbols, self.shapes.aliases
        renamed = History.of(self.model).axis
        symbols = tuple(
            name if name in known or name in aliases else renamed(name) for name in symbols
        )
        symbols = tuple(str(size) for name in symbols for size in aliases.get(name, [name]))
        for name in symbols:
            if name not in known:
                raise PipelineError(
                    f"may-be-empty names '{name}', which is no size of an input."
                    f"{suggestion(name, known)} The inputs have {listing(known) or 'fixed sizes'}."
                )
        if not self.shapes.may_be_empty.issuperset(symbols):
            self._draft.infer_again(self.shapes.may_be_empty.union(symbols))

    def _verify(self) -> None:
        if self._draft.is_flat() and is_plainly_sound(self.model.graph, self._draft.nodes()):
            return
        if self.nodes(Trait.CONTROL_FLOW):
            for graph in top_graphs(self.model):
                self.names.unshadow(graph)
        check_structure(self.model)


def _defining_nodes(model: ir.Model) -> set[ir.Node]:
    """A kernel and a shape rule stand in for these bodies, and would not follow an edit."""
    ours = (f for f in model.functions.values() if f.domain == OWN_DOMAIN)
    defining = (f for f in ours if RULES.get(f.domain, f.name))
    return {node for function in defining for node in nested_nodes(function.graph)}


def _nodes_with_unseen_callers(draft: Draft) -> set[ir.Node]:
    """Inference does not enter an unknown operator's body, so facts miss the calls in there."""
    if not draft.model.functions:
        return set()
    unknown = (node for node in draft.nodes() if not is_kind(node, Trait.CONTROL_FLOW))
    bodies = [body for node in unknown for _, body in subgraphs_of(node)]
    return {node for f in called_functions(draft.model, bodies) for node in nested_nodes(f.graph)}


def _ids(nodes: Iterable[ir.Node]) -> tuple[str, ...]:
    return tuple(str(node.name) for node in nodes)
