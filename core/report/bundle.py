"""The code in `assets/web/` as texts that a page can hold inline."""

import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[\w\s,]+\} from "(.+)";$', re.MULTILINE)


def script(entry: str) -> str:
    """A module with all that it imports, since an inline script can import nothing.

    The files are joined into one module, so no two of them may have the same top-level name.
    """
    texts: dict[str, str] = {}

    def add(path: str) -> None:
        if path not in texts:
            text = _read(path)
            for imported in _IMPORT.findall(text):
                add(posixpath.normpath(posixpath.join(path, "..", imported)))
            texts[path] = _IMPORT.sub("", text)

    add(entry)
    return "\n".join(texts.values())


def stylesheet(folder: str) -> str:
    return _read("shared.css") + _read(f"{folder}/style.css")


def _read(path: str) -> str:
    return files("passlens.assets").joinpath("web", path).read_text(encoding="utf-8")
