"""One module for each view of the main area."""
