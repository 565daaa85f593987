"""What shuffling costs, and datatrove's own tokenizing step."""

import sys
from pathlib import Path

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow


def run(bench: Bench) -> None:
    gpt2, parquet = peers.gpt2_file(), bench.corpus.files("parquet")
    text, options = bench.corpus.files(), ["-t", gpt2, "-o", bench.out]
    plain = Entry("tokenflow", tokenflow("encode", *text, "--separator", SEPARATOR, *options))
    bench.race(
        "Text → shuffled shards", plain, Entry("--shuffle", [*plain.command, "--shuffle", 0])
    )

    packages = peers.install_datatrove(bench.scratch)
    files = min(bench.cores, len(parquet))  # it gives each core whole files
    theirs = call(f"{__name__}:encode_datatrove", packages, gpt2, bench.out, *parquet[:files])
    bench.race(
        "Parquet → datatrove shards",
        Entry("tokenflow", tokenflow("encode", *parquet, *options, "--format", "datatrove")),
        Entry("datatrove", theirs, bench.corpus.share(files)),
        rounds=1,
        warm_up=False,
    )


def encode_datatrove(packages: str, tokenizer_file: str, out: str, *files: str) -> None:
    """Without its default shuffle, and without the merging step that its examples add."""
    sys.path.append(packages)
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    listing = Path(out, "files.txt")
    listing.parent.mkdir()
    listing.write_text("".join(f"{Path(file).name}\n" for file in files))
    steps = [
        ParquetReader(str(Path(files[0]).parent), paths_file=str(listing), read_metadata=False),
        DocumentTokenizer(out, tokenizer_file, eos_token=SEPARATOR, shuffle_documents=False),
    ]
    LocalPipelineExecutor(steps, len(files), logging_dir=f"{out}/logs", start_method="fork").run()
