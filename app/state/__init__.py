"""What a visitor has chosen and holds, and how a click changes it."""
