"""The data of a page. assets/web/page/pieces.js reads it."""

import base64
import gzip

from ..drawing.canvas_data import to_json


class Pieces:
    """Numbered JSON values, each stored once: most of one stage is also in the next."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def add(self, value: object) -> int:
        return self._numbers.setdefault(to_json(value), len(self._numbers))

    def packed(self, contents: object) -> str:
        """A line for each, and `contents` last. As base64, no name in it can end a tag."""
        text = "\n".join([*self._numbers, to_json(contents)])
        return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
