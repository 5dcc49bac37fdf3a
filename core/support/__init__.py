"""What every layer needs: errors, limits, caches, whole-file writes and wording."""
