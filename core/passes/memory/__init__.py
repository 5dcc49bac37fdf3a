"""Passes that lower the memory that a run needs."""
