"""Layout that stays fast on big graphs.

Graphviz's time grows with the length of edges and faster than the number of nodes. So a long edge
is cut into two labelled stubs, and a big graph is laid out in bands that are then joined.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, takewhile
from statistics import fmean

from .dot import Box, Curve, Problem, Size, Solution, bend, solve
from .ranking import Edge, estimate_ranks
from .workers import LayoutError

_LONGEST_EDGE = 24  # ranks
_NEAR = 2  # ranks
_WIDE_FAN = 6  # edges
_DEEP_FAN = 4  # ranks
_BANDS_FROM = 600  # cards
_BAND_CARDS = 300
_FEWEST_IN_BAND = 40
_WAIST = 3  # edges; between two layers there are no more
_MOST_CROSSINGS = 32  # edges drawn from one band into the next
_MOST_STUBS = 12  # above one card. More become one
_FRAMES_UP_TO = 320  # cards; clusters cost up to twenty times as much
_BAND_GAP = 24
_MOST_PULL = 200  # of a band towards the middle
_STUB: Size = (136, 18)
_PORT: Size = (2, 2)


@dataclass
class Layout:
    """Keys are spots, and for stubs ("out", source) and what `arrival` gives."""

    boxes: dict[Hashable, Box] = field(default_factory=dict)
    curves: dict[tuple[Hashable, Hashable], Curve] = field(default_factory=dict)
    frames: dict[str, Box] = field(default_factory=dict)
    cut: set[Edge] = field(default_factory=set)

    def arrival(self, edge: Edge) -> Hashable:
        """The stub above a cut edge's target: its own, or one for all that target's cut edges."""
        return own if (own := ("in", *edge)) in self.boxes else ("in", edge[1])


@dataclass(frozen=True)
class Sketch:
    """A graph to lay out."""

    sizes: Mapping[str, Size]
    edges: Sequence[Edge]
    frames: Mapping[str, tuple[str, ...]]  # the open blocks around each spot
    bypasses: Mapping[Edge, Sequence[Edge]]  # each follows other edges' curves
    entries: Sequence[str] = ()  # spots that stand above all others
    exits: Sequence[str] = ()  # and below


def lay_out(
    sketches: Sequence[Sketch], keep_going: Callable[[], None] = lambda: None
) -> list[Layout]:
    """Many at once, since starting Graphviz costs more than a small graph does."""
    plans = [_plan(sketch) for sketch in sketches]
    everything = [problem for problems, _ in plans for problem in problems]
    try:
        solutions = iter(solve(everything, keep_going))
    except LayoutError:
        if not any(any(problem.frames.values()) for problem in everything):
            raise
        # Graphviz's ranking fails on some graphs with clusters, and the frames are only a nicety.
        return lay_out([replace(sketch, frames={}) for sketch in sketches], keep_going)
    layouts = [_join([next(solutions) for _ in problems], problems, cut) for problems, cut in plans]
    for sketch, layout in zip(sketches, layouts, strict=True):
        for edge, path in sketch.bypasses.items():
            if edge not in layout.cut:
                layout.curves[edge] = _chain([layout.curves[part] for part in path])
    return layouts


def _plan(sketch: Sketch) -> tuple[list[Problem], set[Edge]]:
    """What Graphviz is to solve, and the edges that are cut into stubs."""
    sizes, bypasses = sketch.sizes, sketch.bypasses
    if not sizes:
        return [], set()
    ranks = estimate_ranks(list(sizes), sketch.edges)
    ranks |= dict.fromkeys(sketch.entries, min(ranks.values()))
    ranks |= dict.fromkeys(sketch.exits, max(ranks.values()))
    routed = [edge for edge in sketch.edges if edge not in bypasses]
    cut = _long_edges(routed, ranks)
    band_of = _bands(ranks, [edge for edge in routed if edge not in cut])
    cut |= _unjoinable([edge for edge in routed if edge not in cut], band_of)
    blocked = [edge for edge, path in bypasses.items() if not cut.isdisjoint(path)]
    cut.update(blocked)
    problems = _problems(sizes, routed + blocked, cut, band_of)
    problems[0].at_top += [spot for spot in sketch.entries if spot in problems[0].sizes]
    problems[-1].at_bottom += [spot for spot in sketch.exits if spot in problems[-1].sizes]
    if len(sizes) <= _FRAMES_UP_TO:
        problems[0].frames = _frames_with_stubs(problems[0], sketch.frames)
    return problems, cut


def _frames_with_stubs(
    problem: Problem, frames: Mapping[str, tuple[str, ...]]
) -> dict[Hashable, tuple[str, ...]]:
    """A stub is level with its card's neighbours, and so belongs in their frames.

    In its card's own, it would stretch that frame alongside the next, and push the two apart.
    """
    sources, targets = defaultdict(list), defaultdict(list)
    for source, target in problem.edges:
        if isinstance(source, str) and isinstance(target, str):
            sources[target].append(frames.get(source, ()))
            targets[source].append(frames.get(target, ()))

    def around(key: Hashable) -> tuple[str, ...]:
        if not isinstance(key, tuple):
            return frames.get(str(key), ())
        own = frames.get(key[-1], ())
        if key[0] == "out":
            return next(iter(targets[key[-1]]), own)
        shared = takewhile(lambda b: len(set(b)) == 1, zip(own, *sources[key[-1]], strict=False))
        return tuple(blocks[0] for blocks in shared)

    return {key: around(key) for key in problem.sizes}


def _long_edges(edges: Sequence[Edge], ranks: Mapping[str, int]) -> set[Edge]:
    spans = {edge: ranks[edge[1]] - ranks[edge[0]] for edge in edges}
    cut = {edge for edge, span in spans.items() if not 0 < span <= _LONGEST_EDGE}
    # A tensor that every layer reads, such as a mask, would be a wide fan of parallel lines.
    far = defaultdict(list)
    for (source, _), span in spans.items():
        if span > _NEAR:
            far[source].append(span)
    fans = {s for s, fan in far.items() if len(fan) >= _WIDE_FAN or len(set(fan)) >= _DEEP_FAN}
    cut.update(edge for edge, span in spans.items() if span > 1 and edge[0] in fans)
    # Graphviz adds a hidden node wherever an edge passes a rank. Keep their number linear.
    excess = sum(span - 1 for edge, span in spans.items() if edge not in cut)
    excess -= 400 + 2 * len(ranks)
    for edge in sorted(spans, key=lambda edge: -spans[edge]):
        if excess > 0 and edge not in cut:
            cut.add(edge)
            excess -= spans[edge] - 1
    return cut


def _bands(ranks: Mapping[str, int], edges: Sequence[Edge]) -> dict[str, int]:
    """Cut the cards, in rank order, where the fewest edges cross."""
    if len(ranks) < _BANDS_FROM:
        return dict.fromkeys(ranks, 0)
    order = sorted(ranks, key=ranks.__getitem__)
    position = {spot: index for index, spot in enumerate(order)}
    change = [0] * (len(order) + 1)
    for source, target in edges:
        change[position[source] + 1] += 1
        change[position[target] + 1] -= 1
    crossing = list(accumulate(change))  # the edges that pass just before each position
    row_lengths = Counter(ranks.values())
    band_of: dict[str, int] = {}
    start, band = 0, 0
    while start < len(order):
        end = _end_of_band(crossing, start)
        if row_lengths[ranks[order[(start + end) // 2]]] > _BAND_CARDS:
            # No band holds such a row with its edges, and short pieces of it are quicker.
            end = min(end, start + _FEWEST_IN_BAND)
        band_of.update(dict.fromkeys(order[start:end], band))
        start, band = end, band + 1
    return band_of


def _end_of_band(crossing: Sequence[int], start: int) -> int:
    """At the first waist, so that like layers make like bands, which are laid out once."""
    last, longest = len(crossing) - 1, start + _BAND_CARDS
    ends = range(start + _FEWEST_IN_BAND, min(longest, last - _FEWEST_IN_BAND) + 1)
    if ends and crossing[end := min(ends, key=crossing.__getitem__)] <= _WAIST:
        return end
    if last <= longest:
        return last
    return min(range(longest, start + _BAND_CARDS // 2, -1), key=crossing.__getitem__)


def _unjoinable(edges: Sequence[Edge], band_of: Mapping[str, int]) -> set[Edge]:
    """Edges that skip a band, or would make the seam between two bands a tangle."""
    cut = set()
    crossings = [0] * (max(band_of.values()) + 1)
    for source, target in edges:
        if bands_apart := band_of[target] - band_of[source]:
            crossings[band_of[source]] += 1
            if bands_apart > 1 or crossings[band_of[source]] > _MOST_CROSSINGS:
                cut.add((source, target))
    return cut


def _problems(
    sizes: Mapping[str, Size], edges: Sequence[Edge], cut: set[Edge], band_of: Mapping[str, int]
) -> list[Problem]:
    problems = [Problem() for _ in range(max(band_of.values()) + 1)]
    for spot, size in sizes.items():
        problems[band_of[spot]].sizes[spot] = size
    cut_before = Counter(target for _, target in cut)
    for source, target in edges:
        upper, lower = problems[band_of[source]], problems[band_of[target]]
        if upper is lower and (source, target) not in cut:
            upper.edges.append((source, target))
            continue
        leaving: Hashable = ("out", source)
        arriving: Hashable = ("in", source, target)
        if cut_before[target] > _MOST_STUBS:
            arriving = ("in", target)
        size = _STUB
        if (source, target) not in cut:
            # The edge runs to a port at the foot of one band, and on from the head of the next.
            leaving = arriving = ("port", source, target)
            size = _PORT
            upper.at_bottom.append(leaving)
            lower.at_top.append(arriving)
        if leaving not in upper.sizes:
            upper.sizes[leaving] = size
            upper.edges.append((source, leaving))
        if arriving not in lower.sizes:
            lower.sizes[arriving] = size
            lower.edges.append((arriving, target))
    return problems


def _join(solutions: Sequence[Solution], problems: Sequence[Problem], cut: set[Edge]) -> Layout:
    """Stack the bands, each shifted so that its ports lie under those of the band above."""
    layout = Layout(cut=cut)
    floor = 0.0
    middle = fmean(box.x for box in solutions[0].boxes.values()) if solutions else 0
    for solution, problem in zip(solutions, problems, strict=True):
        ports = [port for port in problem.at_top if isinstance(port, tuple)]
        above, below = ([each.boxes[port].x for port in ports] for each in (layout, solution))
        side, dx, sideways = _seam(above, below, middle)
        extent = [*solution.boxes.values(), *solution.frames.values()]
        gap = min(sideways, _BAND_GAP + min(sideways / 4, 120)) if ports else _BAND_GAP
        dy = floor + gap - min(box.top for box in extent)
        floor = dy + max(box.top + box.height for box in extent)
        for key, box in solution.boxes.items():
            layout.boxes[key] = Box(side * box.x + dx, box.top + dy, box.width, box.height)
        for block, box in solution.frames.items():
            layout.frames[block] = box._replace(x=side * box.x + dx, top=box.top + dy)
        for edge, curve in solution.curves.items():
            layout.curves[edge] = [(side * x + dx, y + dy) for x, y in curve]
        for port in ports:
            _, source, target = port
            halves = [layout.curves.pop((source, port)), layout.curves.pop((port, target))]
            layout.curves[source, target] = _chain(halves)
            del layout.boxes[port]
    return layout


def _seam(
    above: Sequence[float], below: Sequence[float], middle: float
) -> tuple[int, float, float]:
    """How to meet the ports above: -1 to mirror the band, its shift, and the largest miss."""
    if not above:
        return 1, 0, 0
    pairs = list(zip(above, below, strict=True))
    plain, mirrored = [top - x for top, x in pairs], [top + x for top, x in pairs]
    is_crossed = 2 * (max(mirrored) - min(mirrored)) < max(plain) - min(plain)
    side, offsets = (-1, mirrored) if is_crossed else (1, plain)
    # Or a long graph would drift off to one side, a little with each band.
    dx = fmean(offsets) - max(-_MOST_PULL, min(fmean(above) - middle, _MOST_PULL))
    return side, dx, max(abs(offset - dx) for offset in offsets)


def _chain(curves: Sequence[Curve]) -> Curve:
    """One curve through several, bridging the gaps between them."""
    whole = list(curves[0])
    for curve in curves[1:]:
        whole += bend(whole[-1], curve[0])[1:] + curve[1:]
    return whole
