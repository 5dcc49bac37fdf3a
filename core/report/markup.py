"""The few pieces of HTML that a report is made of. Plain strings always stay text."""

from collections.abc import Iterable, Sequence
from html import escape


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, *children: str, **attributes: str) -> Html:
    """`class_` stands for `class`."""
    inside = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{inside}</{name}>")


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    """Nothing, when there are no rows."""
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    titles = tag("tr", *(tag("th", title) for title in head)) if head else Html()
    return tag("table", titles, *body) if body else Html()


def folded(title: str, *children: str, is_open: bool = False) -> Html:
    return tag("details", tag("summary", title), *children, **({"open": ""} if is_open else {}))
