"""Figures from tables: `match` says what became of each object, and `reduce` counts."""
