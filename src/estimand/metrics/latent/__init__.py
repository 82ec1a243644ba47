"""Scores of a representation. Each takes rows that are already in random order."""
