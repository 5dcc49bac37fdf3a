"""Values as a person types them into an option."""

import json
import re
from contextlib import suppress
from typing import Any

_WORD = re.compile(r"[^\s,\[\]]+")


def read_numbers(text: str) -> Any:
    """A number, `true` or `false`, or lists of them: `1,2` is `[1,2]`. None if it is neither."""
    try:
        items = json.loads(f"[{_WORD.sub(lambda word: _as_json(word[0]), text)}]")
    except (ValueError, RecursionError):
        return None
    return items[0] if len(items) == 1 else items or None


def _as_json(word: str) -> str:
    word = word.lower().replace("−", "-")
    with suppress(ValueError):
        return str(int(word))
    return word if word in ("true", "false") else json.dumps(float(word))


def read_texts(text: str) -> Any:
    """A JSON list, or else the text itself."""
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.lstrip().startswith("[") else text
    return text
