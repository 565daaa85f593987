import subprocess
import sys

import pytest

import tokenflow
from tests import corpora
from tokenflow.cli.main import COMMANDS
from tokenflow.settings import TrainSettings

TEXTS = corpora.documents(7, count=30)
TRAIN = "train in -o out --vocab-size 300"


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpora.write(tmp_path / "in", TEXTS, "parquet")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("train gone.txt -o out --vocab-size 300", 1, "gone.txt"),
        ("train in/*.jsonl -o out --vocab-size 300", 1, "in/*.jsonl"),
        (f"{TRAIN} --text-column body", 1, "text"),
        ("train in -o out --vocab-size 256", 2, "at least 257"),
        ("train in -o out --vocab-size many", 2, "50k"),
        ("train in -o out", 2, "vocab_size"),
        ("train -o out --vocab-size 300", 2, "Name the text"),
        ("train in -o in/part-0.parquet --vocab-size 300", 2, "is a file"),
        (f"{TRAIN} --freq-cutof 2", 2, "Did you mean --freq-cutoff?"),
        (f"{TRAIN} --freq-cutoff 9999", 1, "Lower --freq-cutoff"),
        (f"{TRAIN} --pattern gtp2", 2, "Did you mean gpt2?"),
        (f"{TRAIN} --pattern (", 2, "not a valid regex"),
        (f"{TRAIN} --special-token a --no-special-tokens", 2, "not allowed"),
        ("count in -o counts.json", 2, ".parquet or .csv"),
        ("run gone.yaml", 1, "gone.yaml"),
        ("trian", 2, "train"),
    ],
)
def test_a_mistake_gets_a_short_error(cli, line, status, words):
    done = cli(*line.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("vocab_sise: 300", "Did you mean vocab_size?"),
        ("vocab_size: 300\nencode: {freq_cutoff: 2}", "under encode"),
        ("vocab_size: 300\nformat: nano", "nanogpt"),
        ("vocab_size: [300, 400]", "one vocab_size"),
        ("vocab_size: 300\ntokenizer: byte", "Remove vocab_size"),
    ],
)
def test_a_config_is_checked_before_any_work(cli, tmp_path, lines, words):
    (tmp_path / "job.yaml").write_text(f"inputs: in\noutput: out\n{lines}")
    done = cli("run", "job.yaml")
    assert done.returncode == 2 and "job.yaml" in done.stderr and words in done.stderr
    assert not (tmp_path / "out").exists()


def test_run_trains_and_encodes(cli, tmp_path):
    config = "inputs: in\noutput: unused\nvocab_size: 1k\ntrain: {inputs: in/part-0.parquet}"
    (tmp_path / "job.yaml").write_text(config)
    done = cli("run", "job.yaml", "-o", "out", "--vocab-size", "400", "--no-eos")
    assert (
        done.returncode == 0 and "30 documents" in done.stdout and "bytes per token" in done.stdout
    )
    tok = tokenflow.Tokenizer.load("out/tokenizer")
    assert tok.fingerprint == tokenflow.train("in/part-0.parquet", vocab_size=400).fingerprint
    assert list(map(tok.decode, tokenflow.open_shards("out/shards"))) == TEXTS


def test_beams_flags_pass_through_and_quiet_is_quiet(cli):
    done = cli("train", "--job_name", "x", *TRAIN.split()[1:], "--runner=DirectRunner", "--quiet")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("spelling", [50304, "50304", "50_304", "50,304", "50.304k", " 50304 "])
def test_numbers_as_people_write_them(spelling):
    assert TrainSettings.parse({"vocab_size": spelling}).vocab_size == (50304,)


def test_help_imports_nothing_heavy():
    code = f"""
import contextlib, sys, tokenflow
from tokenflow.cli.main import main
for command in {[[], *([name] for name in COMMANDS)]}:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
sys.exit(str({{"apache_beam", "datasets", "numba", "pyarrow"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr == "set()\n" and done.stdout.count("usage:") == len(COMMANDS) + 1
