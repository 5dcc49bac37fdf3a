"""The words on a tab's screen, outside the sidebar's controls and the lesson's own text."""

import html
import json
import re

import pyarrow


def screen_text(tab):
    has_inspector = any(each.id.endswith("-inspector") for each in tab.find("bidi_component"))
    parts = [_inline(tab.component("inspector")["blocks"])] if has_inspector else []
    for element in tab.find("html"):
        if not re.match(r'<style|<div class="lesson', element.body):
            parts.append(html.unescape(re.sub(r"<[^>]+>", " ", element.body)))
    parts += [element.body for element in tab.find("markdown")]
    parts += [element.label for element in tab.find("button")]
    for pane in json.loads(tab.component("canvas")["json"])["picture"]["panes"]:
        for card in pane["cards"]:
            parts.append(_inline([card["title"], card.get("rows", []), card.get("label", "")], " "))
    for table in tab.find("dataframe"):
        rows = pyarrow.ipc.open_stream(table.arrow_data.data).read_all().to_pylist()
        parts += [" ".join(map(str, row.values())) for row in rows]
    return " ".join(" | ".join(parts).split())


def alerts(tab):
    return " ".join(alert.body for alert in tab.find("alert")).replace("\\", "")


def _inline(part, separator=""):
    if isinstance(part, str):
        return part
    if isinstance(part, list):
        return separator.join(_inline(each, separator) for each in part)
    if not isinstance(part, dict):
        return ""
    rows = [" ".join(map(_inline, row)) for row in part.get("rows", ())]
    keys = ("title", "text", "note", "parts", "links", "blocks", "caption")
    words = [_inline(part[key]) for key in keys if key in part]
    return " ".join(words + rows) + (" | " if "type" in part else "")
