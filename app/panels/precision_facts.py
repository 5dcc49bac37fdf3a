"""What the Precision view's inspector and table say about a lowered model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from passlens.components import noise_facts
from passlens.core.drawing.view import Side
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, Link, link, node_link, tensor_link
from passlens.core.quantization.accuracy import format_cosine
from passlens.core.quantization.figures import format_decibels
from passlens.core.quantization.half import half_kernels
from passlens.core.quantization.lowered import Lowered
from passlens.core.quantization.noise import NoiseReport
from passlens.core.support.text import format_error, plural

from ..state.events import find
from ..state.page import Page
from ..state.precision import WorstSearch, keep_found_blocklist, overflow_notices, set_options

_TABLE_HEIGHT = 188
_MOST_ROWS = 5000
_MOST_OUTPUTS = 4
_LEGEND = (
    "SNR is the signal-to-noise ratio against the float model: each 20 dB is one more correct "
    "digit. A node's own SNR is that of its result when its inputs are exact."
)
_HARM = "Each figure is the node's harm: what the cosine loses when it alone is lowered."


@dataclass(frozen=True)
class PrecisionFacts:
    page: Page
    lowered: Lowered
    side: Side
    report: NoiseReport
    worst: WorstSearch

    @cached_property
    def spared(self) -> list[str]:
        return self.lowered.spared()

    @cached_property
    def _found(self) -> dict[str, float]:
        """The entries that the budget has spared, each with its harm, the worst first."""
        search = self.lowered.search
        return {entry: search.harms[entry] for entry in search.chosen.spared} if search else {}

    def spotlight(self) -> list[str]:
        """The first node that the budget has spared, or else the one that adds the most error."""
        found = [entry for entry in self._found if entry in self.side.index.nodes]
        return found[:1] or [each.node for each in self.report.ranked()[:1] if each.own.error]

    def actions(self) -> dict[str, Callable[[], None]]:
        return {
            "find-worst": self.worst.start,
            "cancel-worst": self.worst.cancel,
            "keep-found": partial(keep_found_blocklist, self.page, self.lowered),
            "reduce-range": partial(set_options, self.page, self.lowered, reduce_range=True),
        }

    def _entry_link(self, entry: str) -> Link | str:
        return node_link(entry) if entry in self.side.index.nodes else entry

    def _toggle(self, label: str, item: str) -> Link:
        slot = self.lowered.step.slot
        return link(label, "block", entry=slot.entry, name=slot.name, item=item)

    def _spare_button(self, node: str) -> list[Block]:
        if node not in self.lowered.can_spare():
            return []
        if node not in self.spared:
            kind = self.side.index.nodes[node].op_type
            one = self._toggle("Keep in float", self.lowered.entry(node))
            return [panel.buttons(one, self._toggle(f"Every {kind}", kind))]
        if (entry := self.lowered.entry(node)) in self.lowered.blocklist:
            return [panel.buttons(self._toggle("Lower it again", entry))]
        if entry in self._found:
            harm = format_error(self._found[entry])
            return [panel.text(f"The budget keeps it in float: it costs {harm} of the cosine.")]
        return [panel.text("The blocklist keeps it in float.", tone="muted")]

    def summary(self, failure: str | None, is_running: bool) -> list[Block]:
        data, name = self.page.visitor.data, self.lowered.step.pass_.name
        blocks = [
            panel.title("Precision", f"{name}, measured on {self.lowered.describe_data(data)}")
        ]
        if failure is not None:
            blocks.append(panel.text(failure, tone="bad"))
        elif is_running:
            blocks.append(panel.text("Measuring the error of each tensor…", tone="muted"))
        remarks = self.lowered.step.report.remarks
        blocks += [panel.text(r.sentence, tone="warn") for r in remarks if r.is_warning]
        answers = self.report.accuracy.answers[:_MOST_OUTPUTS]
        blocks += [panel.heading("Accuracy of the outputs")] if answers else []
        for output in answers:
            blocks.append(panel.text(tensor_link(output.name)))
            blocks += panel.facts([(k[0].upper() + k[1:], v) for k, v in output.figures().items()])
        blocks += self._budget() + self._worst() + self._overflow()
        if self.lowered.blocklist:
            blocks.append(panel.heading("Kept in float"))
            for entry in self.lowered.blocklist:
                undo = self._toggle("lower it again", entry)
                blocks.append(panel.text(self._entry_link(entry), " · ", undo))
        blocks.append(panel.text(_LEGEND, tone="muted"))
        if name == "fake-fp16":
            blocks.append(
                panel.section("Mapped operators", [panel.text(", ".join(half_kernels()))])
            )
        return blocks

    def _overflow(self) -> list[Block]:
        blocks = [panel.text(each.sentence, tone="warn") for each in overflow_notices(self.page)]
        if blocks and self.lowered.step.pass_.name == "quantize":
            blocks.append(panel.buttons(link("Use reduce-range", "reduce-range")))
        return blocks

    def _budget(self) -> list[Block]:
        if (search := self.lowered.search) is None:
            return []
        heading = panel.heading("Spared for the budget")
        before, after = (format_cosine(t.cosine) for t in (search.trials[0], search.chosen))
        if not self._found:
            return [heading, panel.text(f"None is needed: held-out samples give {after}.")]
        count = plural(len(self._found), "node")
        rows = [(format_error(harm), self._entry_link(e)) for e, harm in self._found.items()]
        return [
            heading,
            panel.text(f"With {count} in float, held-out samples go from {before} to {after}."),
            panel.buttons(link("Make it the blocklist", "keep-found")),
            *panel.facts(rows),
            panel.text(_HARM, tone="muted"),
        ]

    def _worst(self) -> list[Block]:
        worst = [tensor for tensor in self.report.ranked()[:5] if tensor.own.error]
        if not worst:
            return []
        rows = [(format_decibels(tensor.own.decibels), node_link(tensor.node)) for tensor in worst]
        button = [] if self.lowered.search else self._worst_button()
        return [*button, *panel.facts(rows, "Nodes that add the most error")]

    def _worst_button(self) -> list[Block]:
        if (job := self.worst.job) is None:
            return [panel.buttons(link("Keep the worst in float", "find-worst"))]
        if job.error:
            return [panel.text(job.error, tone="bad")]
        if not self.worst.is_running:
            return [panel.text("Keeping one more node in float makes no output better.")]
        tenths = int(10 * job.progress)
        self.page.watched.append(lambda: not job.running or int(10 * job.progress) != tenths)
        return [
            panel.text(f"Measuring each node's harm to the outputs: {10 * tenths}%", tone="muted"),
            panel.buttons(link("Cancel", "cancel-worst")),
        ]

    def details(self, kind: str, name: str) -> list[Block]:
        if kind == "tensor":
            blocks = self._tensor(name)
            return [*blocks, panel.heading("Tensor")] if blocks else []
        if kind != "node":
            return []
        node, key_of = self.side.index.nodes[name], self.side.index.key_of
        results = [key_of[value] for value in node.outputs if value.name]
        measured = [self.report.results[key] for key in results if key in self.report.results]
        is_lossy = any(tensor.own.error or tensor.span for tensor in measured)
        blocks = self._spare_button(name) if is_lossy or name in self.spared else []
        for tensor in measured:
            blocks += [panel.heading("Result"), panel.text(tensor_link(tensor.key))]
            blocks += noise_facts.tensor_blocks(tensor, is_result=True)
        for value in dict.fromkeys(node.inputs) if name not in self.spared else ():
            if value is not None and (operand := self.report.operands.get(key_of[value])):
                blocks += [panel.heading("Rounded operand"), panel.text(tensor_link(operand.key))]
                blocks += noise_facts.tensor_blocks(operand, is_result=False)
        return blocks

    def _tensor(self, key: str) -> list[Block]:
        result, operand = self.report.results.get(key), self.report.operands.get(key)
        blocks = noise_facts.tensor_blocks(result, is_result=True) if result else []
        if operand is not None:
            blocks += [panel.heading("Rounded for its readers")] if result else []
            blocks += noise_facts.tensor_blocks(operand, is_result=False)
        return blocks

    def table(self, with_operands: bool) -> None:
        tensors = self.report.ranked()
        if with_operands:
            tensors = sorted(
                [*tensors, *self.report.operands.values()], key=lambda t: t.own.decibels
            )
        nodes = self.side.index.nodes
        go_to = partial(find, self.page, [self.side], "node")
        noise_facts.table(
            tensors[:_MOST_ROWS],
            lambda node: nodes[node].op_type,
            self.lowered.is_half,
            _TABLE_HEIGHT,
            lambda tensor: go_to(tensor.node),
        )
