"""Putting off work that other libraries do at import time, and that is seldom needed."""

import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_IMPORTER = "onnx_ir._core"
_DEFERRED = ("sympy", "onnx_ir._symbolic_shapes")


def defer_dataclass_methods() -> None:
    """From now on a dataclass's `__eq__`, `__repr__` and the like are compiled at their first call.

    Before Python 3.13 each is compiled with its class, which is a tenth of a short command's time.
    This holds for the whole process, so it is only for a process of our own.
    """
    if (create := getattr(dataclasses, "_create_fn", None)) is not None:
        vars(dataclasses)["_create_fn"] = functools.partial(_deferred_method, create)


def _deferred_method(create: Callable[..., Any], name: str, *source: Any, **options: Any) -> Any:
    if name == "__init__":  # whose signature is read
        return create(name, *source, **options)
    compiled = functools.cache(lambda: create(name, *source, **options))

    def method(self: object, *arguments: Any) -> Any:
        for owner in type(self).__mro__:
            if vars(owner).get(name) is method:
                setattr(owner, name, compiled())
        return compiled()(self, *arguments)

    method.__name__ = name
    return method


def defer_sympy() -> None:
    """If onnx-ir is imported later, it imports sympy only once it uses it.

    That takes longer than NumPy, onnx and onnx-ir together, and is for arithmetic on symbolic
    dimensions, which Passlens does itself.
    """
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
