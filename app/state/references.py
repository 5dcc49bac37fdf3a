"""How the choices, and so a link, name a file.

    file:NAME@DIGEST   an upload, or on a shared server a file of its command line
    path:PATH          on this machine; for data, also a folder or a pattern
    hub:NAME           a model, a tokenizer or a preprocessor of the Hugging Face Hub

Links of release 0.1.0 have `file:NAME` with no digest. A model with no prefix is of the library.
"""

import os
import re
from pathlib import PurePath

from passlens.core.model.companions import is_hub_name
from passlens.core.model.hub import HUB
from passlens.core.support.files import PathLike

FILE, PATH = "file:", "path:"
_FILE = re.compile(r"file:(.*?)(?:@([0-9a-f]{16}))?", re.DOTALL)


def to_file(name: str, digest: str) -> str:
    return f"{FILE}{name}@{digest}"


def to_path(path: PathLike) -> str:
    """The same file for a server that was started in another folder."""
    # Path's own methods raise for an unknown ~user and for a NUL; the loader words those errors.
    return PATH + os.path.join(os.getcwd(), os.path.expanduser(path))  # noqa: PTH109, PTH111, PTH118


def to_place(place: str) -> str:
    """For what may be a path or a hub name."""
    return HUB + place.removeprefix(HUB) if is_hub_name(place) else to_path(place)


def is_own(reference: str) -> bool:
    """Whether it is no model of the library, and not the typed one."""
    return reference.startswith((FILE, PATH, HUB))


def name_of(reference: str) -> str:
    """What the page calls it."""
    if parts := _FILE.fullmatch(reference):
        return parts[1]
    if reference.startswith(PATH):
        return PurePath(reference.removeprefix(PATH)).name
    return reference.removeprefix(HUB)


def digest_of(reference: str) -> str:
    parts = _FILE.fullmatch(reference)
    return (parts and parts[2]) or ""
