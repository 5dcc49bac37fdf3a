"""What the inspector says about onnxruntime's profile."""

from collections.abc import Mapping, Sequence

from ..support.text import format_seconds
from ..timing.profile import Profile
from . import panel
from .panel import Block, Inline, link, node_link

_MOST_ROWS = 8


def profile_blocks(profile: Profile, blocks: Mapping[str, Sequence[str]]) -> list[Block]:
    """`blocks` gives those around each node."""
    total = profile.total_seconds or 1

    def share(seconds: float) -> str:
        return f"{format_seconds(seconds)}, {seconds / total:.0%}"

    operators = [(share(t), name) for name, t in profile.by_operator()[:_MOST_ROWS]]
    slow_blocks: list[tuple[Inline, Inline]] = [
        (share(t), link(name, "find", kind="block", name=name))
        for name, t in profile.by_block(blocks)[:_MOST_ROWS]
    ]
    nodes = [(share(t), node_link(node)) for node, t in [*profile.seconds.items()][:_MOST_ROWS]]
    return [
        panel.title("Where the time goes", f"{format_seconds(total)} in onnxruntime's kernels"),
        *panel.facts(operators, "Operators, as it runs them"),
        *panel.facts(slow_blocks, "Slowest blocks"),
        *panel.facts(nodes, "Slowest nodes"),
    ]


def kernel_blocks(profile: Profile, node: str) -> list[Block]:
    if (kernel := profile.kernel_of(node)) is None:
        words: list[Inline] = ["Its optimiser removes this node, or times it with its outer one."]
    else:
        words = [f"{format_seconds(kernel.seconds)} as {kernel.op_type}"]
        if others := [node_link(name) for name in kernel.nodes if name != node]:
            words += [", fused with ", panel.joined(others)]
    return [panel.heading("On onnxruntime"), panel.text(*words)]
