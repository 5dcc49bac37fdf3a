"""Passes that prepare a model for backends."""
