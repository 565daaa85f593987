"""The program that `--runner slurm` submits. It is no command for users."""

import sys

from tokenflow.cli import startup

if __name__ == "__main__":
    startup.begin()
    startup.import_beam()
    from tokenflow.pipelines.runners.slurm_job import run

    run(sys.argv[1], *map(int, sys.argv[2:]))
    startup.end()
