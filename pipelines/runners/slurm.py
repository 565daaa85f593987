"""Submitting a pipeline to Slurm: a job array for each stage, and then one job that finishes."""

import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from tokenflow import storage
from tokenflow.console import Progress, log, plural, readable_size
from tokenflow.errors import TokenflowError, UsageError
from tokenflow.pipelines.runners import slurm_job
from tokenflow.pipelines.runners.base import Graph, relaying
from tokenflow.pipelines.runners.local import Local
from tokenflow.pipelines.runners.watching import ending_on_signals
from tokenflow.settings import Running
from tokenflow.storage import checked
from tokenflow.transforms.sharing import Sharing, lacking

ATTEMPTS = 3  # for each stage
_LONGEST_WAIT = 15  # seconds between questions to Slurm, whose controller serves everyone
_PROGRAM = "from tokenflow.cli.slurm_job import main; main()"
_ENDED = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE"),
    *("OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"),
}


class Slurm(Local):
    """Local only to count the stages: nothing runs here."""

    def __init__(self, running: Running) -> None:
        super().__init__(running.model_copy(update={"workers": 1, "max_memory": None}))
        self.running, self.job = running, replace(self.job, is_submitted=True)
        if not running.jobs:
            raise UsageError("--runner slurm needs --jobs N: how many jobs share each stage.")
        for word in shlex.split(running.sbatch or ""):
            if re.match("-[aM]|--(array|clusters|wrap)", word):
                raise UsageError(
                    f"--sbatch cannot hold {word}: tokenflow could not follow the jobs."
                )
            if re.match("-J|--job-name", word):
                log.warning(f"{word} has no effect: tokenflow finds its jobs by names of its own.")
        if not shutil.which("sbatch"):
            raise UsageError("There is no sbatch here. Run this on a login node, or use --part.")

    @contextmanager
    def working_in(self, folder: str | None) -> Iterator[None]:
        if folder is None:
            raise UsageError("--runner slurm is for jobs with an output. Start this one with srun.")
        with super().working_in(folder):
            yield

    def run(self, graph: Graph, label: str, total: int) -> Any:
        place, jobs = self.job.path(f"slurm-{uuid.uuid4().hex}"), self.running.jobs or 1
        slurm_job.save(place, self.job, self.running, (graph, label, total))
        with self.monitoring(label, total, sharing := Sharing(jobs)):
            graph(self.new_pipeline())
        stages = [_Stage(n, jobs, set(range(jobs))) for n in range(1, sharing.stages + 1)]
        stages.append(_Stage(slurm_job.LAST, 1, {0}))
        submission = _Submission(place, self.running, stages, self.job.path("failure"))
        with relaying(self.job), ending_on_signals():
            submission.run(f"{label} {readable_size(total)}")
        return pickle.loads(checked.read_sealed(storage.join(place, slurm_job.RESULT)))


@dataclass
class _Stage:
    number: int
    shares: int
    waiting: set[int]  # the shares that are not done
    array: str = ""  # Slurm's id

    def __str__(self) -> str:
        return "the last job" if self.number == slurm_job.LAST else f"stage {self.number}"


@dataclass
class _Submission:
    place: str
    running: Running
    stages: list[_Stage]  # those that are not done
    failure: str

    def run(self, label: str) -> None:
        try:
            self._submit()
            ids = ", ".join(stage.array for stage in self.stages)
            log.info(f"{label} on Slurm, as {plural(len(self.stages), 'job array')}: {ids}.")
            while self.stages:
                self._see_through(self.stages[0])
                del self.stages[0]
        except BaseException:
            self._cancel()
            raise

    def _see_through(self, stage: _Stage) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            states = self._wait(stage)
            if not stage.waiting:
                return
            share = min(stage.waiting)
            problem = (
                f"In {stage}, {lacking(sorted(stage.waiting), stage.shares)}: "
                f"job {stage.array}_{share} ended as {states.get(share, 'unknown')}."
            )
            self._cancel()
            if attempt == ATTEMPTS:
                raise TokenflowError(
                    f"{problem}{self._last_words(stage, share)} It failed {ATTEMPTS} times. "
                    "The same command resumes, and --sbatch can ask for more time or memory."
                )
            log.warning(f"{problem} Submitting it again.")
            self._submit()

    def _wait(self, stage: _Stage) -> dict[int, str]:
        """Until each of the array's jobs has ended. Gives the states that Slurm still knows."""
        progress = Progress(
            str(stage).capitalize(), len(stage.waiting), " jobs", self.running.quiet
        )
        try:
            for look in count():
                try:
                    states = self._states(stage)
                except TokenflowError as error:  # a busy controller is no reason to give up
                    log.info(str(error))
                    states = dict.fromkeys(stage.waiting, "")
                if storage.exists(self.failure):
                    raise TokenflowError("A job reported a failure.")
                done = {share for share, state in states.items() if state == "COMPLETED"}
                done |= slurm_job.done_in(self.place, stage.number) - states.keys()  # forgotten
                progress.advance(len(stage.waiting & done))
                stage.waiting -= done
                if _ENDED.issuperset(states.values()):
                    break
                time.sleep(min(0.5 + look / 20, _LONGEST_WAIT))
            return states
        finally:
            progress.close()

    def _states(self, stage: _Stage) -> dict[int, str]:
        # By name, since asking for an id that Slurm has forgotten is an error.
        which = ["--all", "--array", "--states=all", f"--name={self._name}"]
        rows = map(str.split, _ask(["squeue", "-h", *which, "--format=%F %K %T"]).splitlines())
        return {int(r[1]): r[2] for r in rows if r[0] == stage.array and r[1].isdecimal()}

    def _submit(self) -> None:
        running, after = self.running, ""
        options = ["--output=/dev/null", "--requeue"]
        options += [f"--cpus-per-task={running.workers}"] if running.workers else []
        options += [f"--mem={-(-running.max_memory // 2**20)}M"] if running.max_memory else []
        options += shlex.split(running.sbatch or "")
        for stage in self.stages:
            ours = [f"--job-name={self._name}", f"--array={_ranges(stage.waiting)}"]
            ours += [f"--dependency=afterok:{after}"] if after else []
            answer = _ask(["sbatch", *options, *ours, "--parsable"], self._script(stage))
            stage.array = after = answer.strip().partition(";")[0]

    def _script(self, stage: _Stage) -> str:
        """One line after the first, so that no name of a folder can read as an #SBATCH line."""
        # With -m, a user's tokenize.py in the current folder would be taken for Python's own.
        program = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; {_PROGRAM}"
        words = [sys.executable, "-c", program, self.place, str(stage.number)]
        share = '"$SLURM_ARRAY_TASK_ID"'
        logged = f" >>{shlex.quote(self._log(stage))}{share} 2>&1"
        logged *= not storage.is_remote(self.place)
        return f"#!/bin/sh\nexec {shlex.join(words)} {share}{logged}\n"

    @property
    def _name(self) -> str:
        """Of all its jobs, and no others."""
        return f"tokenflow-{self.place[-12:]}"

    def _log(self, stage: _Stage) -> str:
        return storage.join(self.place, f"log-{stage.number}-")

    def _last_words(self, stage: _Stage, share: int) -> str:
        with suppress(FileNotFoundError, IndexError):
            lines = storage.read(path := f"{self._log(stage)}{share}").splitlines()
            return f" Its log, {path}, ends with: {lines[-1].decode(errors='replace')}\n"
        return f" It wrote no log. Check that the nodes can see {self.place}."

    def _cancel(self) -> None:
        """By name, since an interrupt may have come before sbatch's answer."""
        try:
            _ask(["scancel", "--quiet", f"--name={self._name}"])
        except TokenflowError as error:
            log.warning(f"Jobs named {self._name} may still be in the queue. {error}")


def _ask(command: Sequence[str], script: str = "") -> str:
    options: dict[str, Any] = {"text": True, "errors": "surrogateescape", "capture_output": True}
    # A user's own defaults, such as SQUEUE_PARTITION, could hide our jobs.
    usual = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    done = subprocess.run(command, input=script, env=usual, **options)
    if done.returncode:
        raise TokenflowError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return str(done.stdout)


def _ranges(numbers: set[int]) -> str:
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return ",".join(f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True))
