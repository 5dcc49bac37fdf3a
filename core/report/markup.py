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


def document(title: str, *children: str) -> str:
    # The policy has the browser refuse any script or request, whatever the page holds.
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>{tag('body', *children)}</html>"
    )


_STYLE = """
body { max-width: 1000px; margin: 32px auto; padding: 0 20px; color: #1f2633; background: #fff;
  font: 15px/1.45 "Source Sans 3", "Segoe UI", Helvetica, Arial, sans-serif; }
h1 { margin-bottom: 4px; font-size: 26px; overflow-wrap: anywhere; }
h2 { margin: 36px 0 6px; padding-top: 16px; border-top: 1px solid #d8dde6; font-size: 20px; }
h3 { margin: 18px 0 4px; font-size: 16px; }
p { margin: 6px 0; overflow-wrap: anywhere; }
a { color: #2563eb; text-decoration: none; }
table { margin: 8px 0; border-collapse: collapse; font-size: 14px; }
th, td { padding: 3px 20px 3px 0; border-bottom: 1px solid #e8ebf0; text-align: left;
  vertical-align: top; overflow-wrap: anywhere; min-width: 56px; }
th, .muted { color: #5d6779; }
pre { margin: 4px 0; padding: 6px 10px; border-radius: 6px; background: #f3f5f8; font-size: 12.5px;
  white-space: pre-wrap; overflow-wrap: anywhere; }
summary { margin: 6px 0; color: #2563eb; cursor: pointer; }
figure { width: fit-content; max-width: 100%; margin: 8px 0; overflow: hidden;
  border: 1px solid #d8dde6; border-radius: 8px; }
figure svg { display: block; max-width: 100%; height: auto; }
.match { color: #15803d; } .differs { color: #c81e1e; } .lossy, .not-checked { color: #a85f00; }
"""
