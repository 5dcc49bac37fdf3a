"""What belongs to one run: its limits, hook and random numbers.

Kernels reach the run in progress through the functions at the end of this module.
"""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import Any, ParamSpec, TypeVar

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from ..support.errors import LimitError
from ..support.limits import current_limits
from ..support.text import format_bytes
from .values import Array, buffers_of


@dataclass(slots=True)
class NodeRun:
    """One node that has just run. A hook may replace the items of `outputs`."""

    node: ir.Node
    inputs: list[Any]  # aligned with node.inputs; None where one is omitted
    outputs: list[Any]  # aligned with node.outputs
    seconds: float  # includes the nodes of its bodies, but not the hook
    depth: int  # 0 in the main graph


Hook = Callable[[NodeRun], object]
P = ParamSpec("P")
T = TypeVar("T")

_MOST_CONVERTED_BYTES = 256 << 20  # for each plan


class Weights:
    """A plan's constants, and the copies of them in other types that kernels have asked for."""

    def __init__(self, arrays: list[Any]) -> None:
        self.arrays = arrays
        self._ids = set(map(id, arrays))
        self._copies: dict[tuple[int, np.dtype[Any]], Array] = {}
        self._bytes = 0
        self.prepared: dict[Hashable, tuple[object, Any]] = {}  # each with what it was made from

    def converted(self, array: Array, dtype: np.dtype[Any]) -> Array:
        key = id(array), dtype
        if (copy := self._copies.get(key)) is not None:
            return copy
        reserve(array.shape, dtype)
        copy = array.astype(dtype)
        budget = min(_MOST_CONVERTED_BYTES, current_run().max_bytes // 8)
        if id(array) in self._ids and self._bytes + copy.nbytes <= budget:
            copy.flags.writeable = False
            self._copies[key] = copy
            self._bytes += copy.nbytes
        return copy


# glibc hands freed memory back to the system at once, so that every large result would be paged in
# anew, which can double a kernel's time. It keeps blocks up to the largest size that it has seen
# freed, if under 32 MiB (M_MMAP_THRESHOLD in `man mallopt`). This one is never touched.
np.empty(31 << 20, np.uint8)


class Run:
    def __init__(
        self,
        inputs: list[Any],
        weights: Weights,
        hook: Hook | None = None,
        seed: int = 0,
        seconds: float | None = None,
    ) -> None:
        limits = current_limits()
        self.weights = weights
        self.hook = hook
        self.hook_error: BaseException | None = None
        self.hook_seconds = 0.0
        self.seed = seed
        self.generators: dict[str, np.random.RandomState] = {}
        self.seconds = limits.run_seconds if seconds is None else seconds
        self.deadline = perf_counter() + self.seconds
        self.max_bytes = limits.run_bytes
        # Counting live bytes exactly is slow. So `room` only shrinks as nodes make values,
        # and is counted afresh when it seems to have run out.
        self.room = self.max_bytes
        self.frame: list[Any] = []  # the values of the program now running, by cell
        self._held: list[list[Any]] = []  # every list that holds live values
        self._given = [inputs, weights.arrays]  # which the run did not allocate

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            # Overflow and NaN are results in ONNX, not faults.
            with np.errstate(all="ignore"):
                # With a smaller buffer NumPy broadcasts along long rows without copying them.
                # Leaving `errstate` restores it.
                np.setbufsize(1024)
                yield
        finally:
            _current.reset(token)

    @contextmanager
    def holding(self, values: list[Any]) -> Iterator[None]:
        """Count the values in this list as live, whatever is put in it meanwhile."""
        self._held.append(values)
        try:
            yield
        finally:
            self._held.pop()

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """The hook does not see the nodes that run meanwhile."""
        hook, self.hook = self.hook, None
        try:
            yield
        finally:
            self.hook = hook

    def reserve(self, size: int) -> None:
        if size <= self.room:
            return
        given = set(map(id, buffers_of(self._given)))
        live = {id(a): a.nbytes for a in buffers_of(self._held) if id(a) not in given}
        in_use = sum(live.values())
        self.room = self.max_bytes - in_use
        if size > self.room:
            wanted = f"needs {format_bytes(size)} more, with" if size else "has"
            raise LimitError(
                f"The run {wanted} {format_bytes(in_use)} in use; the memory limit is "
                f"{format_bytes(self.max_bytes)} (PASSLENS_RUN_BYTES)."
            )

    def check_time(self) -> None:
        if perf_counter() > self.deadline:
            raise LimitError(
                f"The run passed its time limit of {self.seconds:g} s (PASSLENS_RUN_SECONDS)."
            )


_current: ContextVar[Run] = ContextVar("run")
current_run = _current.get


def reserve(shape: Iterable[int], dtype: DTypeLike, copies: int = 1) -> None:
    """Raise LimitError unless `copies` arrays of this shape fit. Call it before allocating."""
    sizes = list(map(int, shape))  # Python integers cannot overflow
    if sizes and min(sizes) < 0:
        raise ValueError(f"the result would have the negative size {min(sizes)}")
    current_run().reserve(math.prod(sizes) * np.dtype(dtype).itemsize * copies)


def allocate(shape: Iterable[int], dtype: DTypeLike, fill: Any = None) -> Array:
    """A new array within the memory limit, uninitialised unless `fill` is given."""
    sizes = tuple(shape)
    reserve(sizes, dtype)
    return np.empty(sizes, dtype) if fill is None else np.full(sizes, fill, dtype)


def check_time() -> None:
    """Raise LimitError once the run is out of time. Call it in any long loop."""
    current_run().check_time()


def converted(array: Array, dtype: DTypeLike) -> Array:
    """The array in another type. A weight's copy is kept with the plan, while there is room."""
    if array.dtype == dtype:
        return array
    return current_run().weights.converted(array, np.dtype(dtype))


def prepared(build: Callable[P, T], *attributes: P.args, **named: P.kwargs) -> T:
    """A table that `build` makes of a node's attributes, once for each plan.

    Arguments are told apart by identity. So pass attributes as the kernel got them, or constants.
    """
    run, start = current_run(), perf_counter()
    tables, key = run.weights.prepared, (build, *named, *map(id, (*attributes, *named.values())))
    if key not in tables:
        tables[key] = (attributes, named), build(*attributes, **named)
        run.hook_seconds += perf_counter() - start  # like a hook's, it is no part of a node's time
    table: T = tables[key][1]
    return table


def generator(node_id: str, seed: float | None) -> np.random.RandomState:
    """A node's own stream of random numbers, from its `seed` attribute or else from its id.

    The stream goes on where it stopped when the node runs again, as in a Loop. RandomState is the
    generator whose numbers NumPy promises never to change.
    """
    run = current_run()
    if node_id not in run.generators:
        if seed is not None and float(seed).is_integer():
            run.generators[node_id] = np.random.RandomState(int(seed) % 2**32)
        else:
            key = f"{run.seed}/{node_id}" if seed is None else str(seed)
            digest = hashlib.sha256(key.encode()).digest()
            run.generators[node_id] = np.random.RandomState(np.frombuffer(digest, "<u4"))
    return run.generators[node_id]
