"""Taking out of a pipeline what names a part of one model, for when that part is gone."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from .blocklist import known_types
from .pipeline import Default, Entry
from .registry import Pass

_NODE_FIELDS = ("skip", "only", "blocklist")
_NAMING_FIELDS = (*_NODE_FIELDS, "may_differ")


def names_in(entries: Iterable[Entry]) -> set[str]:
    """The nodes, operator types and axes that these entries name."""
    members = (member for entry in entries for member in getattr(entry, "members", [entry]))
    lists = (getattr(member, field, ()) for member in members for field in _NAMING_FIELDS)
    return {name.strip() for names in lists for name in names}


def without_name(entry: Entry, stale: str) -> Entry:
    return _keeping(entry, lambda _, name: name.strip() != stale.strip())


def without_nodes(entry: Entry) -> Entry:
    """For another model, in which the same id or position would be some other node."""

    def is_general(field: str, name: str) -> bool:
        return field not in _NODE_FIELDS or (field == "blocklist" and name.strip() in known_types())

    return _keeping(entry, is_general)


def _keeping(entry: Entry, keeps: Callable[[str, str], bool]) -> Entry:
    def kept(member: Pass) -> Pass:
        for field in _NAMING_FIELDS:
            if names := getattr(member, field, ()):
                member = replace(member, **{field: tuple(n for n in names if keeps(field, n))})
        return member

    if isinstance(entry, Default):
        return replace(entry, members=tuple(map(kept, entry.members)))
    return kept(entry)
