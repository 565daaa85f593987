"""Today's model tokenizers beside gigatoken and tokenizers 1.0, and a pattern of one's own."""

from pathlib import Path

from benchmarks import get_tokenizers, peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, Result, call, tokenflow
from benchmarks.published import FAMILIES
from tokenflow import Tokenizer
from tokenflow.settings.patterns import as_regex

ROUNDS = 1
USUAL = (
    *("llama3", "qwen3", "qwen3.5", "gpt-oss", "deepseek-v3", "tekken"),
    *("gemma3", "mistral-7b-json", "t5", "bert"),
)
NOT_IN_GIGATOKEN = ("t5", "xlm-r", "bert")
LOADED_TWICE = ("qwen3", "gemma3")
# The default, but with pairs of digits, underscores and marks in words, and no contractions.
NEVER_SEEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}_]+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Underscores make far more distinct chunks of code. This cuts as the default does, and so shows
# the cost of the automaton alone.
RESPELLED = f"(?:{as_regex('gpt4')})"


def run(bench: Bench) -> None:
    folder = bench.tokenizers or get_tokenizers.fetch()
    python = peers.install_tokenizers_1(bench.scratch)
    names, share = bench.families or USUAL, bench.corpus.share(1)
    print(f"\n### Text → tokens on disk (median of {bench.rounds})\n")
    print(
        "| | tokenflow | gigatoken | Speed, gigatoken = 1 "
        f"| tokenizers 1.0 (scaled from {share:.0%}) | Speed, tokenizers = 1 |\n|---{'|--:' * 5}|"
    )
    for name in names:
        print(f"| {name} | {' | '.join(_row(bench, name, folder, python))} |", flush=True)
    for name in filter(LOADED_TWICE.__contains__, names):
        place = folder / FAMILIES[name].place
        theirs = call("benchmarks.peers:load_tokenizers_1", place / "tokenizer.json", python=python)
        bench.race(
            f"Loading {name} again and encoding a line, in a new process",
            Entry("tokenflow", call(f"{__name__}:load", place)),
            Entry("tokenizers 1.0", theirs),
        )
    if not bench.families:
        _race_patterns(bench)


def load(place: str) -> None:
    Tokenizer.load(place).encode("Hello world")


def _row(bench: Bench, name: str, folder: Path, python: Path) -> list[str]:
    files, share = bench.corpus.files(), bench.corpus.share(1)
    rest = ["--separator", SEPARATOR, "-o", bench.out, *FAMILIES[name].flags(folder)]
    bench.measure(Entry(name, tokenflow("encode", files[0], *rest)))  # to fill tokenflow's caches
    file = _tokenizer_json(name, folder, bench.scratch)
    sliced = call("benchmarks.peers:encode_tokenizers_1", file, share, files[0], python=python)
    entries = [
        Entry("tokenflow", tokenflow("encode", *files, *rest)),
        Entry("tokenizers", sliced, share, times_itself=True),
    ]
    if name not in NOT_IN_GIGATOKEN:
        whole = call("benchmarks.peers:encode_gigatoken", file, bench.out, *files)
        entries.append(Entry("gigatoken", whole))
    results = bench.medians(entries)
    cells = [_cell(ours := results["tokenflow"])]
    for peer in map(results.get, ("gigatoken", "tokenizers")):
        cells += [_cell(peer), f"{peer.seconds / ours.seconds:.2f}"] if peer else ["", ""]
    return cells


def _cell(result: Result) -> str:
    return f"{result.seconds:.1f} s, {result.peak_bytes / 1e9:.2f} GB"


def _tokenizer_json(name: str, folder: Path, work: Path) -> Path:
    """The file that both peers read: the model's own, or else tokenflow's export.

    gigatoken has a reader of rank files, but it fails on Llama 3's.
    """
    if (own := folder / FAMILIES[name].place / "tokenizer.json").is_file():
        return own
    FAMILIES[name].load(folder).export(work / name)
    return work / name / "tokenizer.json"


def _race_patterns(bench: Bench) -> None:
    files, training, encoding = bench.corpus.files(), [], []
    text = ["--separator", SEPARATOR, "-o", bench.out]
    for name, flags in {
        "the default": [],
        "the default, respelled": ["--pattern", RESPELLED],
        "never seen": ["--pattern", NEVER_SEEN],
    }.items():
        options = [*text, "--vocab-size", 50_304, *flags]
        bench.measure(Entry(name, tokenflow("train", files[0], *options)))
        trained = bench.out.rename(bench.scratch / name)
        bench.measure(Entry(name, tokenflow("encode", files[0], *text, "-t", trained)))
        training.append(Entry(name, tokenflow("train", *files, *options)))
        encoding.append(Entry(name, tokenflow("encode", *files, *text, "-t", trained)))
    bench.race("Text → a vocabulary of 50,304, by pattern", *training, warm_up=False)
    bench.race("Text → tokens on disk, by pattern", *encoding, warm_up=False)
