"""Lowering a model's opset: the pass, its engine, and what it knows of each operator."""

from ....support.discovery import import_submodules

import_submodules(__name__)  # which add their lowerings to the pass's tables
