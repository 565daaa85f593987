"""Stop real `encode`, `count` or `run` jobs with signals, and run each again until it ends.

A script, so that it can fork: it imports Beam and loads the kernels once, for all its children.
Arguments: a folder for the outputs, how many, and the command without its output.
"""

import os
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import tokenflow
from tests.shards.corpus import TOKENIZER
from tokenflow.cli.main import main
from tokenflow.pipelines import count
from tokenflow.shards import shuffle
from tokenflow.transforms import read

read.TASK_BYTES, shuffle.BLOCK_TOKENS = 100_000, 200_000
count._LEAST_TASK = 100_000


def start(arguments, largest_file=None):
    if not (child := os.fork()):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(300)  # a job that hangs fails the test
        if largest_file:  # the system then refuses writes, as on a full disk
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        os._exit(main(arguments))
    return child


def stop(child, out, files, number):
    """Signal once `files` more files have appeared: by progress, since the clock would vary."""

    def names():
        return {(folder, name) for folder, _, names in os.walk(out) for name in names}

    seen = names()
    files += len(seen)
    while len(seen) < files:
        if (ended := os.waitpid(child, os.WNOHANG))[0]:
            return os.waitstatus_to_exitcode(ended[1])
        seen |= {entry for entry in names() if not entry[1].endswith(".tmp")}
        time.sleep(0.002)
    os.kill(child, number)
    return wait(child)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    root, trials, job, *rest = sys.argv[1:]
    generator = random.Random(0)

    def command(name):
        output = f"{root}/{name}/counts.parquet" if job == "count" else f"{root}/{name}"
        return [job, *rest, "-o", output, "--quiet", "--workers", "2"]

    tokenflow.encode(tokenflow.Text("a b"), TOKENIZER, tempfile.mkdtemp(), quiet=True)
    assert wait(start(command("whole"))) == 0
    files = 8 if job != "encode" else len(list(tokenflow.Manifest.load(f"{root}/whole").files()))
    for trial in range(int(trials)):
        out = Path(root, str(trial))
        statuses = [wait(start(command(trial), 20_000))] if trial == 0 else []
        for number in (signal.SIGKILL, signal.SIGINT if trial % 2 else signal.SIGKILL):
            statuses.append(
                stop(start(command(trial)), out, generator.randint(1, 2 * files), number)
            )
            if (out / "manifest.json").exists():
                assert wait(start(["verify", str(out), "--quiet"])) == 0
        assert wait(start(command(trial))) == 0
        print("statuses", *statuses, flush=True)
