"""Passes that remove work which changes no output."""
