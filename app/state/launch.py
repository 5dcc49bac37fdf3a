"""What the `passlens` command tells the app, which runs in the same process."""

import functools
import hashlib
import ipaddress
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from passlens.core.support.limits import share_among_visitors
from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from .choices import Choices
from .library import Library, load_library
from .references import FILE, PATH, digest_of, is_own, name_of, to_file
from .uploads import DIGEST_LENGTH

if TYPE_CHECKING:
    from .sources import Sources


@dataclass
class Launch:
    """With `streamlit run`, these defaults apply."""

    choices: Choices = field(default_factory=lambda: Choices(model=DEFAULT_EXAMPLE))
    sources: "Sources | None" = None  # holds the command line's model and data for every visitor
    weights_dir: str | None = None
    shared: bool = False
    library: Library = field(default_factory=load_library)

    def first_choices(self, is_shared: bool) -> Choices:
        """A stranger's links name the command line's files by their contents, and show no path."""
        if not is_shared:
            return self.choices
        return self.choices.with_files(lambda each: self._public.get(each, each))

    def local(self, reference: str) -> str | None:
        """The file of the command line that a reference stands for, if any."""
        namesakes = self._by_name.get(Path(name_of(reference)).name, [])
        if not reference.startswith(FILE):
            return reference if reference in namesakes else None
        if digest_of(reference):
            namesakes = [each for each in namesakes if self._public[each] == reference]
        return next(iter(namesakes), None)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for each in filter(is_own, self.choices.files()):
            named.setdefault(Path(name_of(each)).name, []).append(each)
        return named

    @functools.cached_property
    def _public(self) -> dict[str, str]:
        named = self._by_name.items()
        return {each: to_file(name, digest_at(each)) for name, own in named for each in own}


settings = Launch()


def digest_at(reference: str) -> str:
    """What an upload of this file would have. For a folder or a hub name, one of the name."""
    digest, path = hashlib.sha256(os.fsencode(reference)), Path(reference.removeprefix(PATH))
    with suppress(OSError):
        if reference.startswith(PATH) and path.is_file():
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256")
    return digest.hexdigest()[:DIGEST_LENGTH]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def expect_many_visitors() -> None:
    from ..streamlit_internals import send_in_batches

    share_among_visitors()
    send_in_batches(0.04)
    # Many threads that switch as often as `serve` has them would spend a third of the time on that.
    sys.setswitchinterval(0.004)


def serve(host: str, port: int | None, open_browser: bool, meanwhile: Callable[[], None]) -> None:
    """`meanwhile` runs in a thread while the browser starts."""
    from ..streamlit_internals import run_server

    # After each file or socket call, the server waits this long for a thread that runs passes.
    sys.setswitchinterval(0.0005)
    flags = [f"--server.address={host}"]
    flags += [] if open_browser else ["--server.headless=true"]
    flags += [] if port is None else [f"--server.port={port}"]
    # Any web page can point its own name at this machine, and would then reach the path field.
    names = [] if settings.shared else ["localhost", "127.0.0.1", "::1", host]
    defaults = {"server.headless": False, "server.allowedHosts": names if is_loopback(host) else []}
    # Started sooner, it would delay the server, and leave nothing to do while the browser loads.
    thread = threading.Thread(target=meanwhile, daemon=True)
    run_server(Path(__file__).parents[1] / "main.py", flags, defaults, thread.start)
