"""A run of a pipeline as one self-contained HTML page."""
