"""What belongs to one run: its limits, hook and random numbers.

Kernels reach the run in progress through the functions at the end of this module.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from ..support.errors import LimitError
from ..support.limits import current_limits
from ..support.text import format_bytes
from .values import Array, buffers_of

if TYPE_CHECKING:  # slow to import
    from numpy.random import RandomState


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

_MOST_KEPT_BYTES = 256 << 20  # for each plan


class Weights:
    """A plan's constants, and what its runs have made of them and kept."""

    def __init__(self, arrays: list[Any]) -> None:
        self.arrays = arrays
        self.ids = {*map(id, arrays), id(None)}  # of what lives as long as the plan, unchanged
        self.derived: dict[Hashable, Any] = {}
        self.prepared: dict[Hashable, tuple[object, Any]] = {}  # each with what it was made from
        self._kept_bytes = 0

    def room(self) -> int:
        """How many more bytes may be kept from run to run."""
        return min(_MOST_KEPT_BYTES, current_run().max_bytes // 8) - self._kept_bytes

    def charge(self, size: int) -> None:
        self._kept_bytes += size

    def keep(self, key: Hashable, result: Any) -> None:
        """Enter it in `derived`, if there is room. Its arrays then count as constants."""
        parts = result if isinstance(result, tuple) else (result,)
        arrays = [p for p in parts if isinstance(p, np.ndarray) and id(p) not in self.ids]
        size = sum([array.nbytes for array in arrays])
        # Another thread may have been first, and then this result will not live.
        if size <= max(self.room(), 0) and self.derived.setdefault(key, result) is result:
            self.charge(size)
            for array in arrays:
                array.flags.writeable = False
                self.ids.add(id(array))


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
        self.generators: dict[str, RandomState] = {}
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
        # What the plan keeps from run to run is read-only, and has its own limit.
        live = {id(a): a for a in buffers_of(self._held) if id(a) not in given}
        in_use = sum([array.nbytes for array in live.values() if array.flags.writeable])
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
    size = copies * np.dtype(dtype).itemsize
    for length in shape:
        if length < 0:
            raise ValueError(f"the result would have the negative size {length}")
        size *= int(length)  # Python integers cannot overflow
    if size > (run := current_run()).room:
        run.reserve(size)


def allocate(shape: Iterable[int], dtype: DTypeLike, fill: Any = None) -> Array:
    """A new array within the memory limit, uninitialised unless `fill` is given."""
    sizes = tuple(shape)
    reserve(sizes, dtype)
    result = np.empty(sizes, dtype)
    if fill is not None:
        result[...] = fill
    return result


def check_time() -> None:
    """Raise LimitError once the run is out of time. Call it in any long loop."""
    current_run().check_time()


def derived(build: Callable[..., T], *arrays: Array | None, **settings: Hashable) -> T:
    """`build(*arrays, **settings)`, kept with the plan if all are weights, while there is room."""
    weights = current_run().weights
    key = (build, *map(id, arrays), *settings.values())
    result: T | None = weights.derived.get(key)
    if result is None:
        result = build(*arrays, **settings)
        if weights.ids.issuperset(map(id, arrays)):
            weights.keep(key, result)
    return result


def is_weight(array: Array | None) -> bool:
    """Whether it is the same in every run, so that `derived` can keep what is made of it."""
    return id(array) in current_run().weights.ids


def converted(array: Array, dtype: DTypeLike) -> Array:
    """The array in another type. A weight's copy is kept with the plan, while there is room."""
    if array.dtype == dtype:
        return array
    if is_weight(array):
        return derived(_copy_as, array, dtype=np.dtype(dtype))
    return _copy_as(array, dtype)


def _copy_as(array: Array, dtype: DTypeLike) -> Array:
    reserve([array.size], dtype)
    return array.astype(dtype)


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


def generator(node_id: str, seed: float | None) -> "RandomState":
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
