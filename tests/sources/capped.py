"""Run commands under caps on memory and CPU time. Prints each one's outcome and peak memory."""

import contextlib
import io
import json
import re
import resource
import sys
import time
from pathlib import Path

MEMORY, SECONDS = 4 << 30, 120  # address space counts, used or not; compiling kernels takes time


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    from tokenflow.cli.main import main as command

    outcomes = {}
    for name, words in json.load(sys.stdin).items():
        deadline = int(time.process_time()) + SECONDS
        resource.setrlimit(resource.RLIMIT_CPU, (deadline, resource.RLIM_INFINITY))
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(said):
            status = command(words)
        peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        outcomes[name] = status, said.getvalue(), int(peak) * 1024
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
