"""Whole jobs: each plans its work, runs Beam pipelines and reports."""

import tokenflow.transforms  # noqa: F401 - it quiets Beam's import, so it must come first
