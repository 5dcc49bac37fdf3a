"""Passes for the sparse lookups and one-hot encodings of recommenders. `definition` is public."""

from .definitions import definition

__all__ = ["definition"]
