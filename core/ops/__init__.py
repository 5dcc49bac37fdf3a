"""What each operator is."""
