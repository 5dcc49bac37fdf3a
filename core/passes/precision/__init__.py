"""Passes that lower precision, or tidy a model whose precision is lowered."""
