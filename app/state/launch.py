"""What the `passlens` command tells the app, which runs in the same process."""

import ipaddress
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from passlens.core.rewrite import PassData
from passlens.core.rewrite.registry import NO_DATA
from passlens.core.workspace.workspace import Workspace

from .choices import Choices
from .library import Library, load_library


@dataclass
class Launch:
    """With `streamlit run`, these defaults apply."""

    choices: Choices = field(default_factory=Choices)
    workspace: Workspace | None = None  # of the model named on the command line
    data: PassData = NO_DATA
    weights_dir: str | None = None
    shared: bool = False
    library: Library = field(default_factory=load_library)


settings = Launch()


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def serve(host: str, port: int | None, open_browser: bool, meanwhile: Callable[[], None]) -> None:
    """`meanwhile` runs in a thread while the server and the browser start."""
    from ..streamlit_internals import run_server

    # After each file or socket call, the server waits this long for a thread that runs passes.
    sys.setswitchinterval(0.0005)
    threading.Thread(target=meanwhile, daemon=True).start()
    flags = [f"--server.address={host}"]
    flags += [] if open_browser else ["--server.headless=true"]
    flags += [] if port is None else [f"--server.port={port}"]
    # Any web page can point its own name at this machine, and would then reach the path field.
    names = [] if settings.shared else ["localhost", "127.0.0.1", "::1", host]
    defaults = {"server.headless": False, "server.allowedHosts": names if is_loopback(host) else []}
    run_server(Path(__file__).parents[1] / "main.py", flags, defaults)
