"""Putting off the import of sympy, which takes longer than NumPy, onnx and onnx-ir together.

onnx-ir imports it for arithmetic on symbolic dimensions, and Passlens does its own.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_IMPORTER = "onnx_ir._core"
_DEFERRED = ("sympy", "onnx_ir._symbolic_shapes")


def defer_sympy() -> None:
    """If onnx-ir is imported later, it imports sympy only once it uses it."""
    if _IMPORTER not in sys.modules:
        sys.meta_path.insert(0, _Finder())


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # the import system is only looking
            raise AttributeError(name)
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """Only this module keeps the stand-ins. Any other import gets the real thing."""
        stand_ins = [_StandIn(name) for name in _DEFERRED]
        for each in stand_ins:
            sys.modules.setdefault(each.__name__, each)
        try:
            super().exec_module(module)
        finally:
            for each in stand_ins:
                each.withdraw()


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _IMPORTER else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec
