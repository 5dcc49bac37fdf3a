"""The first public home of `definition`."""

from ..recommender import definition

__all__ = ["definition"]
