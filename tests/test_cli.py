import errno
import os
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
        (f"{TRAIN} --weights 0.0000006", 2, "0.000001 or more"),
        (f"{TRAIN} --pattern (", 2, "not a valid regex"),
        (f"{TRAIN} --special-token a --no-special-tokens", 2, "not allowed"),
        ("count in -o counts.json", 2, ".parquet or .csv"),
        ("run gone.yaml", 1, "gone.yaml"),
        ("show -t byte -t byte --pattern gpt2 hi", 2, "none is named"),
        ("trian", 2, "train"),
    ],
)
def test_a_mistake_gets_a_short_error(cli, line, status, words):
    done = cli(*line.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert "?." not in done.stderr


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


@pytest.mark.parametrize("job", ["count", "train --vocab-size 300", "encode -t byte"])
def test_an_empty_output_is_not_the_working_directory(cli, tmp_path, job):
    done = cli(*job.split(), "in", "-o", "")
    assert done.returncode == 2 and "is empty" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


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


def test_what_start_up_leaves_out_of_beam_can_still_be_imported():
    code = """
import sys
from tokenflow.cli import startup
startup.import_beam()
print(sorted({"apache_beam", "beartype", "httplib2", "pandas", "pymongo"} & set(sys.modules)))
import pandas
from apache_beam.io.mongodbio import ReadFromMongoDB
from apache_beam.internal.http_client import get_new_http
get_new_http().close()
from apache_beam.typehints.typehints import is_consistent_with
assert is_consistent_with(bool, int) and not is_consistent_with(str, int)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("['apache_beam']\n", "")


def test_several_sizes_are_listed_as_in_a_sentence(cli):
    result = cli("train", "in", "-o", "sizes", "--vocab-size", "260,270,280")
    assert "Trained 260, 270 and 280 tokens" in result.stdout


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


@pytest.mark.parametrize("name", ["in/part-0.parquet", "table.csv"])
def test_overwrite_replaces_counts_and_nothing_else(cli, tmp_path, name):
    (tmp_path / "table.csv").write_text("text\nmine\n")
    before = (tmp_path / name).read_bytes()
    done = cli("count", name, "-o", name, "--overwrite")
    assert done.returncode == 2 and (tmp_path / name).read_bytes() == before
    counts = tmp_path / f"counts.{name.rpartition('.')[2]}"
    tokenflow.ChunkCounts.from_dict({"old": 1}).save(counts)
    assert cli("count", "table.csv", "-o", str(counts), "--overwrite").returncode == 0
    assert tokenflow.ChunkCounts.load(counts).to_dict() == {"mine": 1}


def test_counts_among_text_and_in_a_sample_are_remarked_on(cli):
    tokenflow.ChunkCounts.from_dict({"old": 1}).save("in/counts.parquet")
    done = cli("count", "in", "-o", "all.parquet", "--sample", "0.5")
    assert "Counts lie among the text" in done.stderr and "taken whole" in done.stderr


def test_run_in_the_folder_of_its_text_never_reads_its_report(cli, tmp_path):
    (tmp_path / "books").mkdir()
    (tmp_path / "books" / "a.txt").write_text(" ".join(TEXTS))
    (tmp_path / "job.yaml").write_text("inputs: books\noutput: books\nvocab_size: 270")
    assert cli("run", "job.yaml").returncode == 0
    again = cli("run", "job.yaml")
    assert again.returncode == 0 and "up to date" in again.stderr
    assert again.stderr.count("Passed over") == 2  # once for each job


def test_run_resumes_only_with_the_tokenizer_that_it_trained(cli, tmp_path):
    config = "inputs: later\noutput: out\noverwrite: true\ntrain: {inputs: in}"
    (tmp_path / "job.yaml").write_text(config)
    for size in ("270", "280"):
        assert cli("run", "job.yaml", "--vocab-size", size).returncode == 1
    corpora.write(tmp_path / "later", TEXTS, "parquet")
    assert cli("run", "job.yaml", "--vocab-size", "270").returncode == 0
    assert tokenflow.Tokenizer.load("out/shards").vocab_size == 270


@pytest.mark.parametrize("section", ["", "encode: {inputs: in}"])
def test_run_reads_a_pipe_once_or_refuses_it(cli, tmp_path, section):
    reader, writer = os.pipe()
    os.write(writer, b"abab abab")
    os.close(writer)
    config = f"inputs: /dev/fd/{reader}\noutput: out\nvocab_size: 258\n{section}"
    (tmp_path / "job.yaml").write_text(config)
    done = cli("run", "job.yaml")
    os.close(reader)
    if section:
        assert tokenflow.Tokenizer.load("out/tokenizer").merges == [(b"a", b"b")]
    else:
        assert done.returncode == 2 and "is a pipe" in done.stderr


@pytest.mark.parametrize(("output", "words"), [("2025", "quotes"), ("job.yaml", "is a file")])
def test_run_explains_a_wrong_output(cli, tmp_path, output, words):
    (tmp_path / "job.yaml").write_text(f"inputs: in\noutput: {output}\nvocab_size: 270")
    assert words in cli("run", "job.yaml").stderr


@pytest.mark.parametrize("name", ["vocabulary.txt", "tokenizer.json", "tokenizer_config.json"])
def test_train_keeps_files_that_only_have_its_names(cli, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    done = cli(*TRAIN.split())
    assert done.returncode == 2 and name in done.stderr
    assert (tmp_path / "out" / name).read_text() == "mine"


@pytest.mark.parametrize("replacing", [False, True])
def test_a_disk_that_fills_while_saving_harms_nothing(cli, tmp_path, monkeypatch, replacing):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.glob("out/[!.]*")}

    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    if replacing:
        cli("train", "in", "-o", "out", "--vocab-size", "260")
    before, line = files(), TRAIN.split() + ["--overwrite"] * replacing
    with monkeypatch.context() as patch:
        patch.setattr("tokenflow.interchange.tokenflow_json.save", full)
        assert cli(*line).returncode == 1 and files() == before
    assert cli(*line).returncode == 0 and len(files()) == 4
    assert tokenflow.Tokenizer.load("out").vocab_size == 300


DROPPING = """
import signal, sys, threading, weakref
from tokenflow.cli import show
from tokenflow.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

class Finalized:
    __del__ = interrupt

class Faulty:
    def __del__(self):
        raise ValueError("a faulty finalizer")

def run(args):
    exec(sys.argv[1])
    exec(sys.argv[2])

show.run = run
sys.exit(main(["show", "-t", "byte", "text"]))
"""


def run_in_a_command(*statements):
    command = [sys.executable, "-c", DROPPING, *statements]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "place", ["Finalized()", "a = set(); b = weakref.ref(a, interrupt); del a"]
)
@pytest.mark.parametrize("then", ["threading.Event().wait(20); print('went on')", "pass"])
def test_an_interrupt_counts_even_where_python_would_drop_it(place, then):
    done = run_in_a_command(place, then)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "tokenflow: Interrupted.\n")


def test_other_errors_in_finalizers_are_still_shown():
    done = run_in_a_command("Faulty()", "pass")
    assert done.returncode == 0 and "a faulty finalizer" in done.stderr
