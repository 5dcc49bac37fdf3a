"""Inputs for a run: bound from examples, read from files, or generated."""

from .bind import bind_inputs
from .files import INPUT_SUFFIXES, load_inputs, read_in_turn, read_inputs
from .generate import InputSet, complete_inputs, describe_inputs, generate_inputs
from .sets import input_sets

__all__ = [
    "INPUT_SUFFIXES",
    "InputSet",
    "bind_inputs",
    "complete_inputs",
    "describe_inputs",
    "generate_inputs",
    "input_sets",
    "load_inputs",
    "read_in_turn",
    "read_inputs",
]
