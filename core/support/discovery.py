"""Finding the modules that register passes, operators, kernels and rules."""

import importlib
import importlib.metadata
import pkgutil

from .errors import PipelineError


def import_submodules(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


def import_plugins(group: str) -> None:
    """Import what installed packages name under an entry-point group."""
    for entry in importlib.metadata.entry_points(group=group):
        try:
            entry.load()
        except Exception as error:
            raise PipelineError(f"The plug-in '{entry.name}' failed to load: {error}") from error
