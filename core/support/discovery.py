"""Finding the modules that register passes, operators, kernels and rules."""

import functools
import importlib
import importlib.metadata
import pkgutil
from collections.abc import Callable

from .errors import PipelineError


def import_submodules(package: str, until: Callable[[], bool] = lambda: False) -> None:
    for name in _submodules(package):
        if until():
            return
        importlib.import_module(name)


@functools.cache
def _submodules(package: str) -> list[str]:
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    return [module.name for module in found]


@functools.cache
def plugins(group: str) -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points(group=group)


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
    for entry in plugins(group):
        try:
            entry.load()
        except Exception as error:
            return entry, error
    return None
