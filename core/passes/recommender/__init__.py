"""Passes for the sparse lookups and one-hot encodings of recommenders."""
