"""Text as token ids, by the `tokenizers` package."""

import json
from typing import Any, NamedTuple

from ..support.errors import InputError, install_command, root_cause
from ..support.files import DataFile
from .formats import naming, read_file, read_json


class Tokens(NamedTuple):
    ids: list[int]
    types: list[int]


class Tokenizer:
    """It cuts a text to `longest` tokens, or fewer if its file says so, and never pads."""

    def __init__(self, file: DataFile, longest: int) -> None:
        try:
            import tokenizers
        except ImportError as error:
            raise InputError(f"Reading text needs an extra: {install_command('text')}") from error
        self.name, contents = file.name, read_file(file)
        with naming([file.name]):
            settings = read_json(contents)
            if not (isinstance(settings, dict) and "model" in settings):
                raise InputError("It is no tokenizer.json: it has no 'model'.")
            try:
                self.pad_id = _pad_id(settings)
                own_limit = (settings.get("truncation") or {}).get("max_length", longest)
                self._longest = min(longest, own_limit)
                # Releases 0.x and 1.x set these through different calls, and read the same JSON.
                cut = {"max_length": self._longest, "strategy": "LongestFirst", "stride": 0}
                settings |= {"padding": None, "truncation": {"direction": "Right", **cut}}
                loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(settings))
                self._encoder = loaded.compile() if hasattr(loaded, "compile") else loaded
            except Exception as error:  # 0.x raises plain Exception
                raise InputError(f"The tokenizer cannot be read: {root_cause(error)}.") from error

    def encode(self, text: str) -> Tokens:
        try:
            encoding = self._encoder.encode(text)
        except Exception as error:
            raise InputError(f"{self.name} cannot encode it: {root_cause(error)}.") from error
        # The special tokens alone can be more than the limit.
        return Tokens(encoding.ids[: self._longest], encoding.type_ids[: self._longest])


def _pad_id(settings: dict[str, Any]) -> int:
    """Some models find the padding, and count positions, by this id."""
    if padding := settings.get("padding"):
        return int(padding["pad_id"])
    added = settings.get("added_tokens") or ()
    return next((int(t["id"]) for t in added if t["content"].strip("<|[]>").lower() == "pad"), 0)
