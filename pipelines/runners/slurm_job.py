"""What each of Slurm's jobs does: it runs the pipeline that the driver saved, on its share."""

import io
import pickle
from contextlib import suppress
from dataclasses import replace
from typing import Any

from apache_beam.internal.cloudpickle import cloudpickle

from tokenflow import storage
from tokenflow.errors import PartDone
from tokenflow.pipelines.runners.base import Graph
from tokenflow.pipelines.runners.local import Local
from tokenflow.pipelines.runners.part import Part
from tokenflow.settings import Running
from tokenflow.storage import checked
from tokenflow.transforms.job import Job

LAST = 0  # in place of a stage's number: the job that finishes
RESULT, _PIPELINE = "result", "pipeline"


def save(place: str, job: Job, running: Running, pipeline: tuple[Graph, str, int]) -> None:
    """The graph is saved without its Job, since only a node knows its own cores and memory."""

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return "job" if value is job else None

    pickle.dump((job, running.only(Running)), file := io.BytesIO())
    Pickler(file).dump(pipeline)
    checked.write_sealed(storage.join(place, _PIPELINE), file.getvalue())


def run(place: str, stage: int, share: int) -> None:
    if share in done_in(place, stage):  # Slurm started this job twice
        return
    job, running = pickle.load(file := io.BytesIO(checked.read_sealed(f"{place}/{_PIPELINE}")))
    mine = {"part": (share, running.jobs), "stage": stage}
    runner = Local(running) if stage == LAST else Part(running.model_copy(update=mine))
    job = replace(job, threads=runner.job.threads, max_memory=runner.job.max_memory)
    runner.folder, runner.job = job.folder, job

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _: Any) -> Job:
            return job

    with suppress(PartDone):
        result = runner.run(*Unpickler(file).load())
        checked.write_sealed(storage.join(place, RESULT), pickle.dumps(result))
    storage.write(storage.join(place, f"done-{stage}", str(share)), b"")


def done_in(place: str, stage: int) -> set[int]:
    names = storage.names_in(storage.join(place, f"done-{stage}"))
    return set(map(int, filter(str.isdecimal, names)))
