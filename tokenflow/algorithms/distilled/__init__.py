"""Tokens distilled from all frequent substrings. `distill` is the algorithm."""
