"""Inputs for a run: bound from examples, read from files, or generated."""

from .batching import Batch
from .bind import bind_inputs
from .files import INPUT_SUFFIXES, read_in_turn, read_inputs
from .generate import InputSet, complete_inputs, describe_inputs, generate_inputs
from .samples import NO_SAMPLES, Samples
from .sets import input_sets

__all__ = [
    "INPUT_SUFFIXES",
    "NO_SAMPLES",
    "Batch",
    "InputSet",
    "Samples",
    "bind_inputs",
    "complete_inputs",
    "describe_inputs",
    "generate_inputs",
    "input_sets",
    "read_in_turn",
    "read_inputs",
]
