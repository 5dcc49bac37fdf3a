"""The graph query language: parsing a query, finding its matches, and printing a graph as one."""

from .pattern import Query, parse_query
from .printing import print_query
from .search import Match, find_matches, unknown_operators
from .syntax import QueryError

__all__ = [
    "Match",
    "Query",
    "QueryError",
    "find_matches",
    "parse_query",
    "print_query",
    "unknown_operators",
]
