import argparse
import compileall
import os
import pkgutil
import platform
import tempfile
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path

from benchmarks import published, suites
from benchmarks.corpus import FORMS, SEPARATOR, Corpus, Prose
from benchmarks.harness import Bench
from tokenflow import machine
from tokenflow.errors import TokenflowError

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
PACKAGES = (
    "apache-beam",
    "numba",
    "pyarrow",
    "gigabpe",
    "gigatoken",
    "rustbpe",
    "tiktoken",
    "tokenizers",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="tokenflow beside its peers"
    )
    parser.add_argument(
        "corpus", help="a folder from make_corpus, or any input that tokenflow reads"
    )
    parser.add_argument(
        "suites",
        nargs="*",
        default=[],
        metavar="SUITE",
        help=f"{', '.join(SUITES)} (default: main)",
    )
    parser.add_argument("--rounds", type=int, help="(default: 5, and 1 for families)")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--prose", type=Prose.within, help="a folder from make_prose")
    parser.add_argument("--counts", type=Path, help="a counts file to train from")
    parser.add_argument("--tokenizers", type=Path, help="a folder from get_tokenizers")
    parser.add_argument(
        "--families", type=published.names, default=(), help=",".join(published.FAMILIES)
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    if (args.rounds is not None and args.rounds < 1) or not 1 <= args.cores <= machine.cores():
        parser.error(f"--rounds is 1 or more, and --cores is from 1 to {machine.cores()}")
    for file in (*(args.prose or ()), args.counts):
        if file and not file.is_file():
            parser.error(f"there is no file {file}")
    if args.tokenizers and not args.tokenizers.is_dir():
        parser.error(f"there is no folder {args.tokenizers}")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])

    # As an installed package would be, even where PYTHONDONTWRITEBYTECODE is set.
    for package in ("tokenflow", "pipelines", "transforms", "benchmarks"):
        compileall.compile_dir(package, quiet=1)

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES)
    print(
        f"{args.cores} cores, {platform.machine()}, Python {platform.python_version()}, {versions}"
    )
    with tempfile.TemporaryDirectory(prefix="tokenflow-bench-") as scratch:
        corpus = Corpus(Path(args.corpus))
        if not all((corpus.folder / form).is_dir() for form in FORMS):
            try:
                corpus = Corpus.write(Path(scratch, "corpus"), _rows(args.corpus, scratch))
            except TokenflowError as error:
                parser.error(str(error))
        given = args.cores, args.prose, args.counts, args.tokenizers, args.families
        for name in args.suites or ["main"]:
            suite = import_module(f"benchmarks.suites.{name}")
            rounds = args.rounds or getattr(suite, "ROUNDS", 5)
            suite.run(Bench(corpus, Path(scratch), rounds, *given))


def _rows(location: str, scratch: str) -> Iterator[dict[str, str]]:
    """Any corpus, to be written again in the forms that every peer can read."""
    from tokenflow import sources
    from tokenflow.settings import Reading
    from tokenflow.sources.part import Ledger, Part

    found = sources.find(location, Reading(separator=SEPARATOR), scratch)
    for file in found.files:
        for batch in sources.read(Part(file, 0, file.size), found.reading, Ledger()):
            yield from ({"text": text.decode(errors="replace")} for text in batch.texts.to_bytes())


main()
