"""Example models and pictures."""
