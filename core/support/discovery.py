"""Finding the modules that register passes, operators, kernels and rules."""

import functools
import importlib
import importlib.metadata
import pkgutil
import re
from pathlib import Path

from .errors import PipelineError

_NAME_LINE = re.compile(rb'\n    name = "([a-z0-9-]+)"')


def import_submodules(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


@functools.cache
def modules_by_name(package: str) -> dict[str, str]:
    """For each class with a line `name = "..."`, the module that holds it. None is imported."""
    found = {}
    for folder in map(Path, importlib.import_module(package).__path__):
        for file in folder.rglob("*.py"):
            for name in _NAME_LINE.findall(file.read_bytes()):
                parts = file.relative_to(folder).with_suffix("").parts
                found[name.decode()] = ".".join([package, *parts])
    return found


def import_plugins(group: str) -> None:
    """Import what installed packages name under an entry-point group."""
    if failure := _first_failure(group):
        entry, error = failure
        raise PipelineError(
            f"The plug-in '{entry.name}' failed to load: {str(error).rstrip('.')} "
            f"({type(error).__name__} in {entry.value}). Mend or uninstall its package."
        ) from error


@functools.cache
def _first_failure(group: str) -> tuple[importlib.metadata.EntryPoint, Exception] | None:
    """Kept, since a second import would stumble over what the first had registered."""
    for entry in importlib.metadata.entry_points(group=group):
        try:
            entry.load()
        except Exception as error:
            return entry, error
    return None
