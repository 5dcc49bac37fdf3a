"""RNN, GRU and LSTM: one loop over time, around a cell that is each operator's own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..registry import kernel
from ..state import allocate, check_time, reserve
from ..values import Array
from . import activations as act
from .common import check_choice, check_same_type
from .linear import matmul

Activation = Callable[[Array], Array]
State = tuple[Array, ...]  # the hidden state first
# Takes the direction's number, its activations, this step's projected input and the state.
Cell = Callable[[int, Sequence[Activation], Array, State], State]

# Each activation, with the parameters that it takes from `activation_alpha` and `activation_beta`.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[str, ...]]] = {
    "affine": (lambda x, alpha=1.0, beta=0.0: alpha * x + beta, ("alpha", "beta")),
    "elu": (act.elu, ("alpha",)),
    "hardsigmoid": (act.hard_sigmoid, ("alpha", "beta")),
    "leakyrelu": (act.leaky_relu, ("alpha",)),
    "relu": (act.relu, ()),
    "scaledtanh": (lambda x, alpha=1.0, beta=1.0: alpha * np.tanh(beta * x), ("alpha", "beta")),
    "sigmoid": (act.sigmoid, ()),
    "softplus": (act.softplus, ()),
    "softsign": (act.softsign, ()),
    "tanh": (np.tanh, ()),
    "thresholdedrelu": (act.thresholded_relu, ("alpha",)),
}


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    supplies = {"alpha": list(alphas), "beta": list(betas)}
    functions: list[Activation] = []
    for name in names:
        check_choice("an activation", name.lower(), *_ACTIVATIONS)
        function, takes = _ACTIVATIONS[name.lower()]
        functions.append(partial(function, **{p: supplies[p].pop(0) for p in takes if supplies[p]}))
    return functions


def _clipped(function: Activation, limit: float) -> Activation:
    return lambda x: function(np.clip(x, -limit, limit))


def _unroll(
    cell: Cell,
    defaults: Sequence[str],
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None,
    lengths: Array | None,
    initial: Sequence[Array | None],
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> tuple[Array, ...]:
    """All hidden states, then each part of the last state. `bias` is added to `x @ w.T`."""
    check_same_type(x, w, r, bias, *initial)
    check_choice("direction", direction, "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    if layout:
        x, initial = x.swapaxes(0, 1), [s if s is None else s.swapaxes(0, 1) for s in initial]
    steps, batch, _ = x.shape
    shape = (len(backwards), batch, r.shape[2])
    if len(w) != len(backwards) or any(s is not None and s.shape != shape for s in initial):
        raise ValueError(f"the weights or the initial state do not fit a state of {list(shape)}")
    if lengths is None:
        lengths = np.full(batch, steps)
    if lengths.shape != (batch,) or (lengths < 0).any() or (lengths > steps).any():
        raise ValueError(f"it needs {batch} sequence lengths, from 0 to {steps}")
    names = activations or [*defaults] * len(backwards)
    functions = _activations(names, activation_alpha, activation_beta)
    if clip is not None:
        # An LSTM's third activation reads the cell state, which is not clipped.
        functions = [
            f if i % len(defaults) == 2 else _clipped(f, clip) for i, f in enumerate(functions)
        ]
    y = allocate((steps, *shape), x.dtype, 0)
    final = [allocate(shape, x.dtype, 0 if state is None else state) for state in initial]
    shortest = lengths.min(initial=steps)
    for d, is_backwards in enumerate(backwards):
        reserve([y.size + steps * batch * w.shape[1]], x.dtype)
        projected = matmul(x, w[d].T)
        if bias is not None:
            projected += bias[d]
        own = functions[d * len(defaults) : (d + 1) * len(defaults)]
        state = tuple(part[d] for part in final)
        for t in reversed(range(steps)) if is_backwards else range(steps):
            check_time()
            new = cell(d, own, projected[t], state)
            if t < shortest:
                y[t, d], state = new[0], new
            else:  # a sequence that has ended keeps its state, and gives zeros
                running = (t < lengths)[:, None]
                y[t, d] = np.where(running, new[0], 0)
                state = tuple(np.where(running, *pair) for pair in zip(new, state, strict=True))
        for part, value in zip(final, state, strict=True):
            part[d] = np.where(lengths[:, None] > 0, value, 0)
    return (y.transpose(2, 0, 1, 3), *(s.swapaxes(0, 1) for s in final)) if layout else (y, *final)


def _summed(bias: Array | None) -> Array | None:
    """The input's and the recurrence's biases as one."""
    return None if bias is None else np.add(*np.split(bias, 2, axis=1))


@kernel("RNN", copies=0, widen=True)
def rnn(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    **options: Any,
) -> tuple[Array, ...]:
    def cell(d: int, functions: Sequence[Activation], projected: Array, state: State) -> State:
        return (functions[0](projected + state[0] @ r[d].T),)

    return _unroll(cell, ["Tanh"], x, w, r, _summed(bias), lengths, [hidden], **options)


@kernel("GRU", copies=0, widen=True)
def gru(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    size = r.shape[2]
    if bias is None:
        bias = np.zeros((len(r), 6 * size), x.dtype)
    input_bias, recurrent_bias = np.split(bias, 2, axis=1)
    gates, candidate = slice(2 * size), slice(2 * size, None)

    def cell(d: int, functions: Sequence[Activation], projected: Array, state: State) -> State:
        (f, g), (h,) = functions, state
        opened = f(projected[:, gates] + h @ r[d, gates].T + recurrent_bias[d, gates])
        update, reset = opened[:, :size], opened[:, size:]
        if linear_before_reset:
            memory = reset * (h @ r[d, candidate].T + recurrent_bias[d, candidate])
        else:
            memory = (reset * h) @ r[d, candidate].T + recurrent_bias[d, candidate]
        return ((1 - update) * g(projected[:, candidate] + memory) + update * h,)

    return _unroll(cell, ["Sigmoid", "Tanh"], x, w, r, input_bias, lengths, [hidden], **options)


@kernel("LSTM", copies=0, widen=True)
def lstm(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    memory: Array | None = None,
    peepholes: Array | None = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    size = r.shape[2]
    parts = [slice(i * size, (i + 1) * size) for i in range(4)]

    def cell(d: int, functions: Sequence[Activation], projected: Array, state: State) -> State:
        (gate, squash_in, squash_out), (h, c) = functions, state
        gates = projected + h @ r[d].T
        write, show, keep, candidate = (gates[:, part] for part in parts)
        if peepholes is not None:
            write, keep = write + peepholes[d, parts[0]] * c, keep + peepholes[d, parts[2]] * c
        write = gate(write)
        c = (1 - write if input_forget else gate(keep)) * c + write * squash_in(candidate)
        if peepholes is not None:
            show = show + peepholes[d, parts[1]] * c
        return gate(show) * squash_out(c), c

    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _unroll(cell, defaults, x, w, r, _summed(bias), lengths, [hidden, memory], **options)
