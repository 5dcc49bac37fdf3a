"""The graph query language: parsing a query, finding its matches, and printing a graph as one."""

from .pattern import Query, parse_query
from .printing import print_query
from .search import Match, find_matches
from .slips import likely_slips
from .syntax import QueryError

__all__ = [
    "Match",
    "Query",
    "QueryError",
    "find_matches",
    "likely_slips",
    "parse_query",
    "print_query",
]
