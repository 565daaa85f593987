"""Where pipelines run. Each way is a module of this package, with a subclass of `base.Runner`."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from tokenflow.pipelines.runners.base import Runner
from tokenflow.settings import Running
from tokenflow.transforms.forks import fork_guard

# By the name in the settings, in lower case. Beam knows every other name, or no one does.
RUNNERS = {"directrunner": "local.Local", "direct": "local.Local", "slurm": "slurm.Slurm"}
_BEAMS = "cluster.Cluster"


@contextmanager
def running_job(running: Running, folder: str | None) -> Iterator[Runner]:
    """A Runner that holds the work folder `folder`, or else a temporary one."""
    chosen = "part.Part" if running.part else RUNNERS.get(running.runner.lower(), _BEAMS)
    module, _, name = chosen.partition(".")
    runner = getattr(import_module(f"{__name__}.{module}"), name)(running)
    with fork_guard(), runner.working_in(folder):
        yield runner
