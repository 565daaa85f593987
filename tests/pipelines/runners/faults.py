"""Run jobs under seeded faults, and check that each ends with the bytes of an undisturbed run.

    python -m tests.pipelines.runners.faults FOLDER disk|s3 FIRST_SEED STOP_SEED

A script, so that it can fork: it imports Beam and loads the kernels once, for all its children.
A seed chooses the job and its faults. How the job's threads interleave is left to chance.
"""

import functools
import gc
import itertools
import logging
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.shards.corpus import TOKENIZER, some_texts, write_jsonl
from tokenflow import storage
from tokenflow.cli.main import main
from tokenflow.pipelines import count
from tokenflow.shards import packing, shuffle
from tokenflow.storage import checked
from tokenflow.transforms import read

# A few kilobytes then take the paths that terabytes take.
read.TASK_BYTES = count._LEAST_TASK = 12_000
shuffle.BLOCK_TOKENS = packing.BLOCK_TOKENS = 6000
checked.BLOCK = 2048

JOBS = {
    "count": "count -o {out}/counts.parquet",
    "train": "train -o {out} --vocab-size 300",
    "plain": "encode -o {out} -t {tokenizer} --val-fraction 0.2",
    "shuffled": "encode -o {out} -t {tokenizer} --shuffle 1",
    "packed": "encode -o {out} -t {tokenizer} --sequence-length 64 --packing best-fit",
    "megatron": "encode -o {out} -t {tokenizer} --format megatron --shard-tokens 4000",
}
WORK = ".tokenflow-work"
# What the job, the bucket and this script share. An event is a rename, a removal or a request.
EVENTS, PID, KILL_AT, REFUSE_FROM, REFUSE_UNTIL, REFUSED, VERSION = range(7)
state = multiprocessing.RawArray("q", 7)


def serve_bucket():
    """moto in a process of its own, which kills the job or refuses its requests when told to."""
    import boto3
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def application(request, respond):
        if pid := state[PID]:
            event = state[EVENTS] = state[EVENTS] + 1
            if event == state[KILL_AT]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if state[REFUSE_FROM] <= event < state[REFUSE_UNTIL]:
                state[REFUSED] += 1
                status = ("429 Too Many Requests", "503 Slow Down")[event % 2]
                respond(status, [("Retry-After", "0"), ("Content-Type", "application/xml")])
                return [b"<Error><Code>SlowDown</Code><Message>Slow down</Message></Error>"]
        return moto(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = make_server("127.0.0.1", 0, application)  # one request at a time, in order
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        os.environ[f"AWS_{name}"] = "test"
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"):
        os.environ[f"AWS_{name}"] = os.devnull
    os.environ["AWS_EC2_METADATA_DISABLED"], os.environ["AWS_DEFAULT_REGION"] = "true", "us-east-1"
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.port}"
    boto3.client("s3").create_bucket(Bucket="bucket")
    return "s3://bucket"


class Bench:
    def __init__(self, folder, home):
        self.inputs, self.out, self.log = f"{home}/in", f"{home}/out", folder / "log"
        self.tokenizer, self.is_local = folder / "tokenizer", not storage.is_remote(home)
        TOKENIZER.save(self.tokenizer)
        a, b = (write_jsonl(folder / f"{n}.jsonl", some_texts(120, n)).read_bytes() for n in (0, 1))
        storage.write(f"{self.inputs}/a.jsonl", a)
        self.versions = b, b.replace(b"a", b"c")  # of the same size
        self.seen = Counter()

    def set_input(self, version):
        storage.write(path := f"{self.inputs}/b.jsonl", self.versions[version])
        if self.is_local:
            os.utime(path, (10**9 + version,) * 2)
        state[VERSION] = version

    def files(self):
        if self.is_local:
            return sorted(str(path) for path in Path(self.out).rglob("*") if path.is_file())
        return [f"s3://{path}" for path in storage.filesystem(self.out).find(self.out)]

    def contents(self):
        return {path: storage.read(path) for path in self.files()}

    def command(self, job):
        words = JOBS[job].format(out=self.out, tokenizer=self.tokenizer).split()
        return [*words, self.inputs, "--quiet", "--workers", "2"]

    @functools.cache  # noqa: B019
    def clean(self, job, version):
        """The files of an undisturbed run, and its number of events."""
        storage.remove(self.out)
        self.set_input(version)
        assert self.run(job) == 0, self.log.read_text()
        return self.contents(), state[EVENTS]

    def run(self, job, kill_at=0, refusing=(0, 0), meddle=(0, None)):
        """One attempt's exit status. `meddle` is an event, and what happens just before it."""
        state[EVENTS], state[KILL_AT] = 0, kill_at
        state[REFUSE_FROM], state[REFUSE_UNTIL] = refusing
        if not (child := os.fork()):
            try:
                os.dup2(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
                signal.alarm(900)  # a job that hangs fails the case
                state[PID] = os.getpid()
                self.watch_events(*meddle)
                os._exit(main(self.command(job)))
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(99)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        state[PID] = 0
        return status

    def watch_events(self, meddle_at, meddle):
        events, waiting = itertools.count(1), [meddle] if meddle else []

        def hook(name, arguments):
            if name not in ("os.rename", "os.remove"):  # a bucket's drafts are removed too
                return
            if self.is_local:
                state[EVENTS] = event = next(events)
                if event == state[KILL_AT]:
                    os.kill(os.getpid(), signal.SIGKILL)
            if waiting and state[EVENTS] >= meddle_at:
                with suppress(IndexError, OSError):  # the job is moving files meanwhile
                    waiting.pop()()

        sys.addaudithook(hook)

    def damage(self, chance, paths):
        for path in chance.sample(paths, min(len(paths), chance.choice([1, 1, 2, 4, 1000]))):
            data, how = storage.read(path), chance.choice(["torn", "zeroed", "flipped", "deleted"])
            at = chance.randrange(len(data) or 1)
            self.seen[f"files {how}"] += 1
            if how == "deleted":
                storage.remove(path)
            elif how == "torn":
                storage.write(path, data[:at])
            else:
                bad = (
                    bytes(len(data[at:][:4096]))
                    if how == "zeroed"
                    else bytes(b ^ 1 for b in data[at:][:1])
                )
                storage.write(path, data[:at] + bad + data[at + len(bad) :])

    def damage_finished_steps(self, chance):
        """In mid-job; but a file that is being written or moved has no one left to check it."""
        if f"{self.out}/{WORK}/manifest.json" not in (paths := self.files()):
            own = [p for p in paths if ("/steps/" in p or "/tables/" in p) and p[-4:] != ".tmp"]
            self.damage(chance, own)

    def expect(self, outputs):
        found = self.contents()
        wrong = sorted({path for path, _ in found.items() ^ outputs[-1].items()})
        assert found in outputs, f"wrong bytes in {wrong}"

    def in_the_way(self):
        return re.search("tokenflow: (.*) is in the way", self.log.read_text())

    def case(self, seed):
        chance, job = random.Random(seed), list(JOBS)[seed % len(JOBS)]
        changes = chance.random() < 0.25
        right = [self.clean(job, version)[0] for version in range(1 + changes)]
        events = self.clean(job, 0)[1]
        storage.remove(self.out)
        self.set_input(0)
        for attempt in range(chance.choice([1, 1, 2])):
            at, before = chance.randint(1, events), state[VERSION]
            faults = {"kill_at": chance.randint(1, events) if chance.random() < 0.85 else 0}
            if not self.is_local:
                faults["refusing"] = at, at + chance.choice([0, 1, 3, 8])
            if changes and not attempt and chance.random() < 0.5:
                faults["meddle"] = chance.randint(1, events // 2), lambda: self.set_input(1)
            elif self.is_local and chance.random() < 0.25:
                faults["meddle"] = at, lambda: self.damage_finished_steps(chance)
            status = self.run(job, **faults)
            self.seen[{0: "early finishes", -signal.SIGKILL: "kills"}.get(status, "stops")] += 1
            may_stop = status in (1, 2) and (changes or "meddle" in faults)
            assert may_stop or status in (0, -signal.SIGKILL), f"status {status}"
            if status == 0:
                self.expect(right[before : state[VERSION] + 1])
                return
            if chance.random() < 0.8:
                self.damage(chance, [p for p in self.files() if WORK in p and ".lock" not in p])
            if changes:
                self.set_input(1)
        # If the list of half-moved shards was lost, those of the old input look like a user's.
        while (status := self.run(job)) and changes and (named := self.in_the_way()):
            assert f"{self.out}/manifest.json" not in self.files(), "a published file was disowned"
            self.seen["old input's files to move"] += 1
            storage.remove(named[1])
        if status == 0:
            self.expect(right[-1:])
        else:  # the job had finished before its input changed
            assert changes and "--overwrite" in self.log.read_text(), "the last run failed"
            kept = {path: data for path, data in self.contents().items() if WORK not in path}
            assert kept.items() <= right[0].items(), "a refusal changed the output"
            self.seen["refusals of a changed input"] += 1


if __name__ == "__main__":
    folder, place, seeds = Path(sys.argv[1]).resolve(), sys.argv[2], range(*map(int, sys.argv[3:]))
    (folder / "tmp").mkdir(parents=True)
    tempfile.tempdir = str(folder / "tmp")  # for what killed jobs leave there
    bench = Bench(folder, serve_bucket() if place == "s3" else str(folder))
    bench.set_input(0)
    for warming in ("train", "count", "plain"):
        assert main(bench.command(warming)) == 0
        storage.remove(bench.out)
    gc.freeze()
    gc.disable()
    for seed in seeds:
        try:
            bench.case(seed)
            bench.seen["cases passed"] += 1
        except AssertionError as error:
            bench.seen["cases failed"] += 1
            print(f"Seed {seed} failed: {error}\n{bench.log.read_text()}", flush=True)
        gc.collect()
        if seed % 25 == 24 or seed == seeds[-1]:
            print(dict(bench.seen, **{"requests refused": state[REFUSED]}), flush=True)
    sys.exit(bench.seen["cases failed"] > 0)
