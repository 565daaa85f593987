"""Planning 10 TB in a million files, from a made-up listing. The corpus is not read.

`PLANNING_SCALE=0.01` plans a hundredth of it.
"""

import json
import os
import shutil
from collections import Counter

from benchmarks.harness import Bench, Entry, call
from tokenflow.console import readable_size

ROUNDS = 1
FILES, SIZE, SHARES = 1_000_000, 10**13, 64
_COUNTS = {"steps": "Steps done", "ranges_read": "Ranges read", "records_read": "Records read"}
_SIZES = {"shipped": "Tasks, pickled", "largest": "Largest element", "manifest": "Manifest"}


def run(bench: Bench) -> None:
    scale = float(os.environ.get("PLANNING_SCALE", "1"))
    output, report = bench.scratch / "planned", bench.scratch / "figures.json"
    listing = {"files": round(FILES * scale), "size": round(SIZE * scale), "output": str(output)}
    count, encode = {"command": "count"}, {"command": "encode"}
    shuffled, part = encode | {"shuffle": 0}, {"part": f"0/{SHARES}"}
    jobs = {  # a part finds the work folder of the job above it, with every step done
        "count": count | {"shares": SHARES},
        "count, one part": count | part,
        "encode": encode,
        "shuffled encode, one machine": shuffled,
        "shuffled encode, many machines": shuffled | {"shares": SHARES},
        "shuffled encode, one part of the last stage": shuffled | part | {"stage": 5},
    }
    print(f"\n### Planning {readable_size(listing['size'])} in {listing['files']:,} files\n")
    heads = ["", "CPU", "Peak memory", *_COUNTS.values(), *_SIZES.values(), "Shards"]
    print(f"| {' | '.join(heads)} |\n|---|{'--:|' * len(heads[1:])}")
    for name, own in jobs.items():
        if "part" not in own:
            shutil.rmtree(output, ignore_errors=True)
        command = call("benchmarks.rehearsal:main", json.dumps(listing | own), report)
        peak = bench.measure(Entry(name, command)).peak_bytes
        figures = Counter(json.loads(report.read_text()))
        cells = [name, f"{figures['seconds']:,.1f} s", readable_size(int(peak))]
        cells += [f"{figures[key]:,}" for key in _COUNTS]
        cells += [readable_size(figures[key]) if figures[key] else "" for key in _SIZES]
        print(f"| {' | '.join(cells)} | {figures['shards'] or ''} |", flush=True)
