"""Passes that simplify how sizes are computed and how data is moved."""
