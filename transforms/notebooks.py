"""Lets Beam build pipelines under IPython. Importing this module is all that it takes.

There, each `|` makes Beam load its interactive part, in order to number the step by its cell.
That part cannot be imported with pandas 3, and warns of missing extras with pandas 2. So Beam is
left to load it only for a pipeline of the user's own, and only where it can.
"""

import functools
import sys
from importlib import import_module
from typing import Any

from apache_beam import pipeline
from apache_beam.utils import interactive_utils

_INTERACTIVE = "apache_beam.runners.interactive.interactive_environment"


def _is_interactive() -> bool:
    # Only to ask, Beam would import IPython wherever it is installed, which slows every job.
    if "IPython" not in sys.modules or not interactive_utils.is_in_ipython():
        return False
    # Beam numbers the steps of just those pipelines that the notebook's variables hold.
    variables = list(vars(sys.modules["__main__"]).values())
    has_pipeline = any(isinstance(value, pipeline.Pipeline) for value in variables)
    return _INTERACTIVE in sys.modules or (has_pipeline and _can_load())


@functools.cache
def _can_load() -> bool:
    try:
        import_module(_INTERACTIVE)
    except (AttributeError, ImportError):
        return False
    return True


def _number_step(transform: Any, inputs: Any) -> None:
    if _is_interactive():
        interactive_utils.alter_label_if_ipython(transform, inputs)


pipeline.alter_label_if_ipython = _number_step
pipeline.is_in_ipython = _is_interactive  # or it leaves a temporary folder for that part to remove
