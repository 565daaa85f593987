import os
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.samples import FORMATS, documents, jsonl, parquet, table
from tokenflow import DataError, UsageError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import File


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    """Make a folder whose files each hold their own name as text."""

    def make(*names):
        root = f"{'memory:/' * (request.param == 'bucket')}{tmp_path}/my data [v2]"
        filesystem = fsspec.filesystem("memory" if request.param == "bucket" else "file")
        for name in names:
            filesystem.makedirs(f"{root}/{name}".rpartition("/")[0], exist_ok=True)
            filesystem.pipe_file(
                f"{root}/{name}", jsonl([name]) if "jsonl" in name else name.encode()
            )
        return root

    return make


def test_what_lies_beside_a_dataset_is_passed_over_and_reported(read, folder, caplog):
    data = ["a.jsonl", "b.txt", "year=1/c.jsonl"]
    rest = [".a.jsonl.crc", "README.md", "_SUCCESS", "load.py", "logo.png", "__MACOSX/a.jsonl"]
    root = folder(*reversed(data), *rest)
    for location in root, f"{root}/", f"{root}/*", f"{root}/**":
        assert read(location).strings == data
    assert len(read(root).corpus.passed_over) == len(rest)
    assert "README.md" in caplog.text
    assert read(f"{root}/README.md").strings == ["README.md"]


def test_files_of_unknown_kinds_are_text(read, folder):
    root = folder("__init__.py", "a.md", "part-0", "b.pyc", "LICENSE")
    assert read(root).strings == ["__init__.py", "a.md", "part-0"]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.txt", ["a.txt", "b [1].txt"]),
        ("**/*.txt", ["a.txt", "b [1].txt", "x/c.txt", "x/y/d.txt"]),
        ("*/*.txt", ["x/c.txt"]),
        ("x/**/[cd].tx?", ["x/c.txt", "x/y/d.txt"]),
        ("b [1].txt", ["b [1].txt"]),
        ("b [1]*", ["b [1].txt"]),
        (".c*/*.txt", [".cache/e.txt"]),
        ("**/.f*", ["x/.f.txt"]),
        ("[x]", ["x/c.txt", "x/y/d.txt"]),
        ("*/**", ["x/c.txt", "x/y/d.txt"]),
        ("[!a]*.txt", ["b [1].txt"]),
    ],
)
def test_globs(read, folder, glob, expected):
    root = folder("a.txt", "b [1].txt", "x/c.txt", "x/y/d.txt", ".cache/e.txt", "x/.f.txt")
    assert read(f"{root}/{glob}").strings == expected


def test_only_stars_question_marks_and_brackets_are_special(read, folder):
    names = ["!a.txt", "-a.txt", "@(a|b).txt", "a\\b.txt", "{a,b}.txt", "~a.txt"]
    root = folder("a.txt", "ab.txt", *names)
    for name in names:
        assert read(f"{root}/{name[:-1]}?").strings == [name]


def test_a_glob_opens_only_folders_that_may_hold_a_match(read, save, tmp_path, monkeypatch):
    save("x/a.txt", "a"), save("x/deep/b.txt", "b"), save("y/c.txt", "c")
    opened, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: opened.append(Path(path)) or scandir(path))
    assert read(f"{tmp_path}/x*/*.txt").strings == ["a"]
    assert opened == [tmp_path, tmp_path / "x"]


def test_nothing_to_read_is_an_error_unless_files_are_arriving(read, folder, tmp_path):
    root = folder("README.md")
    problems = {"": "Passed over", "/*.txt": "No file matches", "/nowhere": "no file or folder"}
    for suffix, message in problems.items():
        with pytest.raises(DataError, match=message):
            read(root + suffix)
        assert not sources.find(root + suffix, Reading(), str(tmp_path), arriving=True).files
    with pytest.raises(UsageError):
        read("")


def test_outputs_are_never_inputs(read, folder):
    root = folder("a.txt", "out/b.txt", "old/.tokenflow-work/c", "old/d.txt", "tok/tokenflow.json")
    assert read(root, output=f"{root}/out").strings == ["a.txt"]
    assert read(f"{root}/*.txt", output=root).strings == ["a.txt"]


def test_inputs_keep_their_order_and_relative_names(read, save, tmp_path, monkeypatch):
    save("b.txt", "b"), save("x/a.txt", "a")
    monkeypatch.chdir(tmp_path)
    result = read([Path("x"), {"chunk": 1}, sources.Text("c"), "*.txt"])
    assert result.strings == ["a", "c", "b"]
    assert [file.name for file in result.corpus.files][::2] == ["x/a.txt", "b.txt"]
    assert (result.corpus.file_inputs, result.corpus.counts) == ([0, 2, 3], [{"chunk": 1}])
    with pytest.raises(DataError, match=r"Did you mean b\.txt"):
        read("b.text")


def test_links_are_followed_but_not_in_circles(read, save, tmp_path):
    save("elsewhere/b.txt", "b"), save("in/a.txt", "a")
    (tmp_path / "in/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert read(tmp_path / "in").strings == ["a", "b"]
    (tmp_path / "in/gone.txt").symlink_to(tmp_path / "nowhere")
    with pytest.raises(DataError, match=r"gone\.txt is a link"):
        read(tmp_path / "in")


def test_a_pipe_is_read_to_its_end(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "a.jsonl")
    threading.Thread(target=pipe.write_bytes, args=[jsonl(documents())], daemon=True).start()
    assert read(pipe, 1000).strings == documents()


def test_counts_are_told_from_text_without_opening_every_file(read, save, tmp_path, monkeypatch):
    counts = parquet(table(["a"]).replace_schema_metadata({"tokenflow.counts": "1"}))
    save("1.parquet", FORMATS["a.parquet"](["a"])), save("2.parquet", counts)
    assert read(tmp_path).corpus.counts == [str(tmp_path / "2.parquet")]
    monkeypatch.setattr("tokenflow.sources.recognizing.MOST_FILES_OPENED", 1)
    with pytest.raises(DataError, match=r"2\.parquet holds counts"):
        read(tmp_path)


@given(st.lists(st.tuples(st.integers(0, 10**7), st.booleans())), st.integers(10**5, 10**7))
def test_a_plan_covers_each_file_in_order(kinds, task_bytes):
    files = [File(str(i), "", "text", size, "", packed) for i, (size, packed) in enumerate(kinds)]
    tasks = sources.plan(files, task_bytes)
    parts = iter([part for task in tasks for part in task])
    for file in files:
        part = next(parts)
        assert (part.file, part.start) == (file, 0)
        assert part.stop == file.size or not file.compressed
        while part.stop < file.size:
            stop, part = part.stop, next(parts)
            assert (part.file, part.start) == (file, stop)
    assert next(parts, None) is None
    for task in tasks:
        assert sum(part.size for part in task if not part.file.compressed) <= 2 * task_bytes


def test_planning_loads_no_reader(save):
    code = (
        "import sys; from tokenflow import settings, sources;"
        "corpus = sources.find(sys.argv[1:], settings.Reading(), '');"
        "from tokenflow.sources.part import File;"
        "sources.plan([*corpus.files, File('', '', 'parquet', 9, '')], 1);"
        "print(*{'numba', 'pyarrow', 'wcmatch', 'charset_normalizer'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, save("a/b.txt", "a").parent, save("c.jsonl", "{}")]
    assert subprocess.check_output(command, text=True).split() == []


def test_tiny_files_share_tasks():
    files = [File(str(i), "", "text", 100, "") for i in range(20_000)]
    sizes = list(map(len, sources.plan(files, 16 << 20)))
    assert len(sizes) < 10 and max(sizes) - min(sizes) <= 1
