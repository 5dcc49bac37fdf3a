"""Lowering a model's opset: the pass, its engine, and what it knows of each operator."""
