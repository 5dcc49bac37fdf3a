"""Lessons: steps that each set up a screen, and may first ask for a prediction of it."""
