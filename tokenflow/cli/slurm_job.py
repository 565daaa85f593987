"""The program that `--runner slurm` submits. It is no command for users."""

import sys

from tokenflow.cli import startup


def main() -> None:
    startup.begin()
    startup.import_beam()
    from tokenflow.pipelines.runners.slurm_job import run

    run(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    startup.end()
