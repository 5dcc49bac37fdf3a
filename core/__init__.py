"""The Python API of Passlens."""
