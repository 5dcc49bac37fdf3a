"""A pipeline: which passes run, in what order, with what options. Its string is its whole state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, NamedTuple, Self

from ..support.errors import PipelineError, suggestion
from .default import DEFAULT_PASSES
from .goals import GOALS
from .options import Option, Written, options_of, parse_options, write_options
from .registry import Pass, Phase, all_passes, find_pass
from .syntax import split_pipeline

# In place of an entry's number, for a pass that the pipeline does not hold.
UNUSED = -1


@dataclass(frozen=True)
class Default:
    """The `default` entry, whose passes repeat in rounds until a round changes nothing."""

    name: ClassVar[str] = "default"
    phase: ClassVar[Phase] = Phase.SIMPLIFY

    members: tuple[Pass, ...]
    without: frozenset[str] = frozenset()

    @classmethod
    def plain(cls) -> "Default":
        return cls(tuple(make_pass(name, {}) for name in DEFAULT_PASSES))

    def __str__(self) -> str:
        names = tuple(member.name for member in self.members)
        options = [f"order={','.join(names)}"] if names != DEFAULT_PASSES else []
        if self.without:
            options.append(f"without={','.join(name for name in names if name in self.without)}")
        setters = defaultdict(list)
        for member in self.members:
            for written in write_options(member):
                setters[written].append(member.name)
        for written, setting in setters.items():
            is_shared = len(setting) > 1 and {*setting} == {
                *_members_with(written.partition("=")[0])
            }
            options += [written] if is_shared else [f"{name}.{written}" for name in setting]
        return _entry_text("default", options)


Entry = Pass | Default


def is_edit(entry: Entry) -> bool:
    return isinstance(entry, Pass) and entry.is_edit


class Slot(NamedTuple):
    """One pass at its place in a pipeline. A pass may stand in several entries."""

    entry: int
    name: str


@dataclass(frozen=True)
class Pipeline:
    entries: tuple[Entry, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(_parse(text))

    def __str__(self) -> str:
        written = (
            str(entry)
            if isinstance(entry, Default)
            else _entry_text(entry.name, write_options(entry))
            for entry in self.entries
        )
        return ",".join(written) or "none"

    def slots(self) -> Iterator[tuple[Slot, Pass, bool]]:
        """Each pass in order, and whether it runs: `default` keeps the place of one left out."""
        for index, entry in enumerate(self.entries):
            if isinstance(entry, Default):
                for member in entry.members:
                    yield Slot(index, member.name), member, member.name not in entry.without
            else:
                yield Slot(index, entry.name), entry, True

    @property
    def may_differ(self) -> tuple[str, ...]:
        """What one pass is told of the inputs holds for all, or another would undo its care."""
        return tuple(sorted({name for _, held, _ in self.slots() for name in held.may_differ}))

    @property
    def new_symbols(self) -> tuple[str, ...]:
        return tuple(name for _, held, on in self.slots() if on for name in held.new_symbols())

    def aliases(self, names: Iterable[str]) -> tuple[str, ...]:
        """These names of tensors or axes, with those that they have before or after a rename."""
        found = set(names)
        renames = [set(held.renames()) for _, held, _ in self.slots()] if found else []
        for pair in (*reversed(renames), *renames):
            found |= pair if pair & found else set()
        return tuple(sorted(found))

    @property
    def may_be_empty(self) -> tuple[str, ...]:
        told = (getattr(held, "may_be_empty", ()) for _, held, _ in self.slots())
        return tuple(sorted({name for names in told for name in names}))

    def nearest(self, slot: Slot) -> Slot | None:
        """Where a pass stands now, after entries before it may have come or gone."""
        twins = (other for other, _, _ in self.slots() if other.name == slot.name)
        return min(twins, key=lambda other: abs(other.entry - slot.entry), default=None)

    def find(self, slot: Slot) -> Pass | None:
        return next((held for place, held, _ in self.slots() if place == slot), None)

    def name_of(self, slot: Slot) -> str:
        """A pass's name, with `#2` if this is its second place in the pipeline."""
        twins = [other for other, _, _ in self.slots() if other.name == slot.name]
        return f"{slot.name}#{twins.index(slot) + 1}" if slot in twins[1:] else slot.name

    def added(self, new: Entry, first: bool = False) -> "Pipeline":
        """With one more entry, where it belongs."""
        ranks, own = [_rank(entry) for entry in self.entries], _rank(new)
        later = (index for index, rank in enumerate(ranks) if own and rank and rank > own)
        at = 0 if first else next(later, len(ranks))
        return Pipeline((*self.entries[:at], new, *self.entries[at:]))

    def toggled(self, slot: Slot) -> "Pipeline":
        entry = self.entries[slot.entry]
        if isinstance(entry, Default):
            return self._with(slot.entry, replace(entry, without=entry.without ^ {slot.name}))
        return self.without(slot.entry)

    def without(self, index: int) -> "Pipeline":
        return self._with(index)

    def configured(self, slot: Slot, new: Pass) -> "Pipeline":
        entry = self.entries[slot.entry]
        if isinstance(entry, Default):
            members = tuple(new if old.name == slot.name else old for old in entry.members)
            return self._with(slot.entry, replace(entry, members=members))
        return self._with(slot.entry, new)

    def moved(self, slot: Slot, to: Slot) -> "Pipeline":
        """Put a pass in another's place. The passes of `default` move only among themselves."""
        entry = self.entries[slot.entry]
        if not isinstance(entry, Default) or slot.name == entry.name:
            entries = list(self.entries)
            entries.insert(to.entry, entries.pop(slot.entry))
            return Pipeline(tuple(entries))
        if to.entry != slot.entry or to.name == entry.name:
            return self
        members = list(entry.members)
        names = [member.name for member in members]
        members.insert(names.index(to.name), members.pop(names.index(slot.name)))
        return self._with(slot.entry, replace(entry, members=tuple(members)))

    def shifted(self, slot: Slot, by: int) -> "Pipeline":
        """Move a pass one place earlier (-1) or later (1), if there is one."""
        entry = self.entries[slot.entry]
        places = [Slot(index, other.name) for index, other in enumerate(self.entries)]
        if isinstance(entry, Default) and slot.name != entry.name:
            places = [Slot(slot.entry, member.name) for member in entry.members]
        to = places.index(slot) + by
        return self.moved(slot, places[to]) if 0 <= to < len(places) else self

    def _with(self, index: int, *new: Entry) -> "Pipeline":
        return Pipeline((*self.entries[:index], *new, *self.entries[index + 1 :]))


def _rank(entry: Entry) -> tuple[int, int] | None:
    """Its place in the order in which passes help, and do not undo, each other."""
    if entry.phase is None:
        return None
    order = (*DEFAULT_PASSES, Default.name)
    if entry.name in order:
        return entry.phase, order.index(entry.name)
    return (0, 0) if getattr(entry, "before_default", False) else (entry.phase, len(order))


@lru_cache(maxsize=256)  # every click reads its pipeline and each goal's, several times
def _parse(text: str) -> tuple[Entry, ...]:
    written = split_pipeline(text)
    return tuple(entry for name, options in written for entry in _entries(name, options))


def _entries(name: str, options: dict[str, Written]) -> list[Entry]:
    if name == Default.name:
        return [_parse_default(options)]
    if name not in GOALS:
        return [] if name == "none" else [make_pass(name, options)]
    return [
        entry
        for part, own in split_pipeline(GOALS[name].passes)
        for entry in _entries(part, own | options if part in GOALS else own)
    ]


def _entry_text(name: str, options: list[str]) -> str:
    return f"{name}{{{' '.join(options)}}}" if options else name


def make_pass(name: str, options: Mapping[str, Written]) -> Pass:
    if (pass_type := find_pass(name)) is None:
        raise PipelineError(
            f"There is no pass '{name}'.{suggestion(name, [*all_passes(), *GOALS])} "
            "`passlens passes` lists them."
        )
    try:
        return pass_type(**parse_options(pass_type, options))
    except PipelineError as error:
        raise PipelineError(f"In the pass {name}: {error}") from error


def _parse_default(options: dict[str, Written]) -> Default:
    without = _member_names("without", options.pop("without", ""))
    order = _member_names("order", options.pop("order", ""))
    # Passes that `order` does not name follow in their usual order.
    member_options: dict[str, dict[str, Written]] = {name: {} for name in order + DEFAULT_PASSES}
    for key, written in options.items():
        member, _, option_name = key.rpartition(".")
        for name in _member_names(key, [member]) if member else _members_with(option_name):
            member_options[name][option_name] = written
    members = tuple(make_pass(name, given) for name, given in member_options.items())
    return Default(members, frozenset(without))


def _member_names(key: str, written: Written) -> tuple[str, ...]:
    names: tuple[str, ...] = Option(key, "list", (), "").parse(written)
    for name in names:
        if name not in DEFAULT_PASSES:
            raise PipelineError(f"default has no pass '{name}'.{suggestion(name, DEFAULT_PASSES)}")
    return names


def _members_with(option_name: str) -> tuple[str, ...]:
    """An option without a pass's name goes to every pass of `default` that has it."""
    options = {member.name: options_of(type(member)) for member in Default.plain().members}
    if owners := tuple(name for name in options if option_name in options[name]):
        return owners
    known = {"without", "order"}.union(*options.values())
    raise PipelineError(
        f"default has no option '{option_name}'.{suggestion(option_name, sorted(known))}"
    )
