"""--part, as any scheduler would use it."""

import shutil
import subprocess

import pytest

import tokenflow
from tests.pipelines.runners.conftest import contents
from tokenflow import DataError, TokenflowError, UsageError, machine
from tokenflow.storage import work

pytestmark = pytest.mark.usefixtures("small_tasks")


def steps_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("steps/*.json")}


@pytest.mark.slow
def test_parts_share_every_stage_and_leave_only_the_end(
    cli, corpus, tokenizer, tmp_path, monkeypatch
):
    monkeypatch.setattr("tokenflow.shards.shuffle.BLOCK_TOKENS", 40_000)
    command = ["encode", corpus, "-t", tokenizer, "--dedup", "--shuffle=3", "--shard-tokens=50k"]
    command += ["-o"]
    assert cli(*command, tmp_path / "alone").returncode == 0
    out, made, said = tmp_path / "out", [0, 0], ""
    while "Every stage is done" not in said:
        for share in (1, 0):
            before = steps_in(out)
            done = cli(*command, out, f"--part={share}/2", f"--workers={1 + share}")
            assert (done.returncode, done.stderr) == (0, "")
            assert steps_in(out).items() >= before.items()
            made[share] += len(steps_in(out)) - len(before)
            said = done.stdout
    assert min(made) > sum(made) / 3
    assert not (out / "manifest.json").exists()
    assert cli(*command, out).stderr == ""  # no share is missing
    assert contents(out) == contents(tmp_path / "alone")
    assert "nothing" in cli(*command, out, "--part=0/2", "--stage=2", "--overwrite").stdout
    assert "nothing" in cli(*command, out, "--part=0/2").stdout
    assert contents(out) == contents(tmp_path / "alone")


def test_a_missing_share_is_named_and_done_by_the_last_run(corpus, tokenizer, tmp_path, caplog):
    for share in (0, 2, 2):
        assert tokenflow.train(corpus, tmp_path, vocab_size=600, part=f"{share}/3") is None
    tokenflow.train(corpus, tmp_path, vocab_size=600)
    assert "share 1 of 3 is missing" in caplog.text
    assert tokenflow.train(corpus, tmp_path, vocab_size=600, part="1/3") is None
    assert contents(tmp_path) == contents(tokenizer)


def test_a_pinned_part_waits_for_its_stage_and_damage_is_mended(corpus, tokenizer, tmp_path):
    def encode(name="out", **running):
        return tokenflow.encode(corpus, tokenizer, tmp_path / name, shard_tokens=50_000, **running)

    encode("alone")
    assert encode("alone", part="0/2", stage=2) is None
    with pytest.raises(TokenflowError, match="No share of stage 1"):
        encode(part="0/2", stage=2)
    encode(part="0/2", stage=1)
    with pytest.raises(TokenflowError, match="stage 1 of 2, share 1 of 2 is missing"):
        encode(part="0/2", stage=2)
    encode(part="1/2", stage=1)
    done = steps_in(tmp_path)
    encode(part="1/2", stage=1)
    assert steps_in(tmp_path) == done
    piece = min((tmp_path / "out" / work.NAME).glob("steps/*.tokens"))
    piece.write_bytes(bytes(piece.stat().st_size))
    with pytest.raises(DataError, match="damaged"):
        encode()
    encode()
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


@pytest.mark.slow
def test_processes_at_once_and_one_twice(command, cli, corpus, tmp_path):
    big = shutil.copytree(corpus, tmp_path / "big")
    (big / "more.jsonl").write_bytes(200 * (corpus / "part-0.jsonl").read_bytes())
    count = ["count", str(big), "-o", str(tmp_path / "out/counts.parquet")]
    parts = [subprocess.Popen([*command, *count, f"--part={n}/2"]) for n in (0, 1, 1)]
    assert [part.wait() for part in parts] == [0, 0, 0]
    done = subprocess.run([*command, *count], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert cli("count", big, "-o", tmp_path / "alone/counts.parquet").returncode == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")


@pytest.mark.parametrize(
    ("running", "message"),
    [
        ({"part": "2/2"}, "I from 0"),
        ({"part": "1"}, "I/N"),
        ({"stage": 1}, "with --part"),
        ({"jobs": 2}, "--runner slurm"),
        ({"runner": "slurm"}, "--jobs N"),
        ({"runner": "slurm", "jobs": 2, "sbatch": "--comment='a"}, "closing quotation"),
        ({"runner": "slurm", "jobs": 2, "sbatch": "-p cpu --array=1-9"}, "hold --array"),
        ({"runner": "FlinkRunner", "part": "0/2"}, "Leave out"),
        ({"part": "0/2"}, "an output"),
    ],
)
def test_wrong_uses_are_refused(corpus, running, message):
    with pytest.raises(UsageError, match=message):
        tokenflow.count(corpus, **running)


def test_a_batch_job_keeps_to_what_it_was_given(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "700")
    assert (machine.cores(), machine.memory()) == (1, 700 << 20)
