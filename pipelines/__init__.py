"""Whole jobs: each plans its work, runs Beam pipelines and reports."""
