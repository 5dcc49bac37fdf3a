"""A pipeline as a list of switches. A pass that is switched off keeps its options and its place."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import filterfalse, takewhile
from typing import NamedTuple, Self

from ..support.errors import PipelineError
from .goals import Goal
from .options import Option
from .pipeline import UNUSED, Default, Entry, Pipeline, Slot, is_edit
from .registry import Pass, all_passes


class Switch(NamedTuple):
    # Unlike a slot, this stays the same while other passes come and go: the name of `default` or
    # of one of its passes, or else the entry as written. A second of its kind gets `#2`.
    id: str
    slot: Slot  # with UNUSED for an entry that the pipeline does not hold
    held: Entry
    on: bool


@dataclass(frozen=True)
class Switchboard:
    pipeline: Pipeline
    # Each holds an entry that was switched off, and then those that ran after it, without options.
    kept: tuple[Pipeline, ...] = ()

    @classmethod
    def parse(cls, passes: str, kept: Iterable[str] = ()) -> Self:
        readable = []
        for text in kept:
            with suppress(PipelineError):  # a plug-in that has gone; it would not have run anyway
                readable.append(Pipeline.parse(text))
        return cls(Pipeline.parse(passes), tuple(each for each in readable if each.entries))

    def switches(self) -> list[Switch]:
        """Those of the pipeline, those that were switched off, and then every other pass."""
        seen: Counter[str] = Counter()
        switches = []
        for switch in self._unnumbered():
            seen[switch.id] += 1
            number = f"#{seen[switch.id]}" if seen[switch.id] > 1 else ""
            switches.append(switch._replace(id=switch.id + number))
        listed = {switch.slot.name for switch in switches}
        by_module = sorted(all_passes(), key=lambda name: all_passes()[name].__module__)
        others = [name for name in ("default", *by_module) if name not in listed]
        return switches + [Switch(name, Slot(UNUSED, name), _plain(name), False) for name in others]

    def _unnumbered(self) -> Iterator[Switch]:
        entries = list(enumerate(self.pipeline.entries))
        for index, entry in entries:
            if isinstance(entry, Default):
                yield Switch(entry.name, Slot(index, entry.name), entry, True)
                for member in entry.members:
                    on = member.name not in entry.without
                    yield Switch(member.name, Slot(index, member.name), member, on)
        for index, entry in entries:
            if not isinstance(entry, Default):
                yield Switch(_id_of(entry), Slot(index, entry.name), entry, True)
        for entry in (each.entries[0] for each in self.kept):
            yield Switch(_id_of(entry), Slot(UNUSED, entry.name), entry, False)

    def find(self, switch_id: str) -> Switch | None:
        return next((switch for switch in self.switches() if switch.id == switch_id), None)

    def ticked_since(self, earlier: "Switchboard") -> list[str]:
        """The ids of the entries that have joined the pipeline. New options make no new entry."""
        held = Counter(entry.name for entry in earlier.pipeline.entries)
        joined = Counter(entry.name for entry in self.pipeline.entries) - held
        old = {switch.id for switch in earlier.switches() if switch.on}
        new = (switch for switch in self.switches() if switch.on and switch.id not in old)
        return [switch.id for switch in new if switch.slot.name in joined]

    def options_at(self, slot: Slot) -> Pass:
        """The pass as it runs there, or else as it would if it were switched on."""
        held = self.pipeline.find(slot) or self.recalled(slot.name)
        assert isinstance(held, Pass)
        return held

    def recalled(self, name: str) -> Entry:
        """With the options that it had when it was last switched off."""
        entries = (each.entries[0] for each in reversed(self.kept))
        return next((entry for entry in entries if entry.name == name), _plain(name))

    def switched(self, switch_id: str, on: bool) -> "Switchboard":
        """Doing this twice is the same as doing it once."""
        switch = self.find(switch_id)
        if switch is None or switch.on == on:
            return self
        if switch.slot.entry == UNUSED:
            return self._restored(switch.held, switch.held)
        if switch.held is not self.pipeline.entries[switch.slot.entry]:  # one of default's passes
            return replace(self, pipeline=self.pipeline.toggled(switch.slot))
        rest = self.pipeline.without(switch.slot.entry)
        # Nothing need be kept of a lone, plain pass that would come back to the same place.
        is_lone = sum(other.slot.name == switch.slot.name for other in self.switches()) == 1
        if is_lone and rest.added(_plain(switch.slot.name)) == self.pipeline:
            return replace(self, pipeline=rest)
        return Switchboard(rest, (*self.kept, self._keepsake(switch.slot.entry)))

    def with_options(self, slot: Slot, new: Pass) -> "Switchboard":
        """A pass that the pipeline does not hold is switched on by this."""
        if self.pipeline.find(slot) is None:
            return self._restored(self.recalled(slot.name), new)
        return replace(self, pipeline=self.pipeline.configured(slot, new))

    def _restored(self, entry: Entry, new: Entry) -> "Switchboard":
        """With `new` where `entry` once stood, or else where it belongs."""
        entries = self.pipeline.entries
        old = next((each for each in self.kept if each.entries[0] == entry), None)
        if old is None:
            return replace(self, pipeline=self.pipeline.added(new))
        followers = [later.name for later in old.entries[1:]]
        at = len(entries)
        # From the end, since a name can also stand among those that ran before it.
        for index in reversed(range(at)):
            if entries[index].name in followers:
                followers.remove(entries[index].name)
                at = index
        # Passes of a later phase may have joined meanwhile, and it must not undo them.
        phases = [other.phase for other in entries[:at]]
        # An edit of the interface may stand after them, since its tensor may be one that they make.
        stays = isinstance(new, Pass) and new.is_edit and new.before_default
        while new.phase and not stays and phases and (phases[-1] or 0) > new.phase:
            phases.pop()
        pipeline = Pipeline((*entries[: len(phases)], new, *entries[len(phases) :]))
        return Switchboard(pipeline, tuple(each for each in self.kept if each is not old))

    def forgotten(self, switch_id: str) -> "Switchboard":
        switch = self.find(switch_id)
        kept = (each for each in self.kept if switch is None or each.entries[0] is not switch.held)
        return replace(self, kept=tuple(kept))

    def replaced(self, pipeline: Pipeline) -> "Switchboard":
        """Another pipeline. The passes with options that it lacks are kept, as if switched off."""
        gone = [
            self._keepsake(index)
            for index, entry in enumerate(self.pipeline.entries)
            if isinstance(entry, Pass) and entry not in (_plain(entry.name), *pipeline.entries)
        ]
        return Switchboard(self.pipeline, (*self.kept, *gone)).edited(pipeline)

    def edited(self, pipeline: Pipeline) -> "Switchboard":
        """Another pipeline. What it brings back is no longer among the kept."""
        back = [entry for entry in pipeline.entries if entry not in self.pipeline.entries]
        kept = {k.entries[0]: k for k in self.kept if k.entries[0] not in back}
        return Switchboard(pipeline, tuple(kept.values()))

    def for_goal(self, goal: Goal) -> "Switchboard":
        """What the passes were told of the inputs still holds, and dropping it would be unsafe."""
        told = {"may-differ": self.pipeline.may_differ, "may-be-empty": self.pipeline.may_be_empty}
        options = (Option(key, "list", (), "").write(names) for key, names in told.items() if names)
        wanted = Pipeline.parse(f"{goal.name}{{{' '.join(options)}}}")
        return self.replaced(_with_edits_of(self.pipeline, wanted))

    def without_edits(self) -> "Switchboard":
        """They are switched off, and so kept."""
        board = self
        for switch in reversed(self.switches()):
            if switch.on and is_edit(switch.held):
                board = board.switched(switch.id, False)
        return board

    def _keepsake(self, index: int) -> Pipeline:
        entry, *later = self.pipeline.entries[index:]
        return Pipeline((entry, *(_plain(other.name) for other in later)))


def _with_edits_of(old: Pipeline, goal: Pipeline) -> Pipeline:
    """A goal says how to optimise. What was edited stays, on the same side of `default`."""
    if tuple(filterfalse(is_edit, old.entries)) == goal.entries:
        return old
    early = tuple(filter(is_edit, takewhile(lambda each: each.name != Default.name, old.entries)))
    late = tuple(filter(is_edit, old.entries))[len(early) :]
    # One with a later phase, such as lowering the opset, must follow all that the goal does.
    phased = [each for each in (*early, *late) if (each.phase or 0) > Default.phase]
    early, late = (tuple(e for e in part if e not in phased) for part in (early, late))
    at = 1 + next(index for index, each in enumerate(goal.entries) if isinstance(each, Default))
    pipeline = Pipeline((*early, *goal.entries[:at], *late, *goal.entries[at:]))
    return reduce(Pipeline.added, phased, pipeline)


@cache
def _plain(name: str) -> Entry:
    return Default.plain() if name == Default.name else all_passes()[name]()


def _id_of(entry: Entry) -> str:
    return entry.name if isinstance(entry, Default) else str(Pipeline((entry,)))
