"""Every keyword is visible to help(), editors and mypy.

`python -m tests.test_keywords` rewrites tokenflow/settings/keywords.py from the settings.
"""

import inspect
import os
import pydoc
import re
import subprocess
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import jedi
import pytest

import tokenflow
from tokenflow import settings, transforms
from tokenflow.settings import keywords
from tokenflow.settings.adapting import AdaptSettings
from tokenflow.settings.base import Settings, as_list, parse_count, parse_size
from tokenflow.settings.comparing import CompareSettings
from tokenflow.settings.config import RunSettings

ROOT = Path(__file__).parent.parent
FILE = ROOT / "tokenflow/settings/keywords.py"
TAKEN = [RunSettings, CompareSettings, settings.TokenizerSettings, settings.ShardSettings]
TAKEN += [settings.ChatSettings, AdaptSettings]
HEAD = '''"""What may be passed for each group of settings, for type checkers and editors.

Do not edit: `python -m tests.test_keywords` writes this file from the settings.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict

Number = int | float | str  # 50304, 1e9, "50k" or "2GB"
Locations = str | PathLike[str] | Sequence[str | PathLike[str]]


class Trainer(Protocol):
    def train(self, *args: Any, **kwargs: Any) -> Any: ...
'''
# Settings whose own parsers take more than their annotations tell.
SPELLED = {
    "algorithm": "str | Callable[..., Any] | Trainer",
    "beam_options": "Mapping[str, Any] | Sequence[str]",
    "exclude_ids": "Locations",
    "join": "Locations",
    "chat_template": "str | PathLike[str] | None",
    "sample": "Number | None",
    "shuffle": "bool | Number | None",
    "source_limits": "Mapping[str, Any]",
    "vocab_size": "Number | Sequence[Number]",
    "weights": "Number | Fraction | Sequence[Number | Fraction]",
}


def passed(kind, metadata=()):
    """The type that a user may pass for a setting that is stored as `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    parsers = [getattr(item, "func", None) for item in metadata]
    if parse_count in parsers or parse_size in parsers:
        return "Number"
    if origin is Annotated:
        return passed(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return " | ".join(map(passed, parts))
    if origin is Literal:  # a variable that holds one of them is only a str
        return f"Literal{list(parts)} | str"
    if origin is tuple:
        return f"{passed(parts[0])} | " * (as_list in parsers) + f"Sequence[{passed(parts[0])}]"
    return "None" if kind is NoneType else kind.__name__


def source():
    groups = [g for taken in TAKEN for g in reversed(taken.__mro__) if Settings in g.__mro__[1:]]
    text = HEAD
    for group in dict.fromkeys(groups):
        bases = [base.__name__ for base in group.__bases__ if base is not Settings]
        lines = [
            f"{name}: {SPELLED.get(name) or passed(field.annotation, field.metadata)}"
            for name, field in group.model_fields.items()
            if not any(name in base.model_fields for base in group.__bases__)
        ]
        text += f"\nclass {group.__name__}({', '.join(bases or ['TypedDict'])}, total=False):\n"
        text += "".join(f"    {line}\n" for line in lines or ["pass"])
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", FILE]
    return subprocess.check_output(command, input=text, text=True)


def public_functions():
    for package in (tokenflow, transforms):
        for thing in (getattr(package, name) for name in package.__all__):
            if not inspect.isclass(thing):
                yield thing
                continue
            for name, method in inspect.getmembers(thing, inspect.isroutine):
                is_ours = (getattr(method, "__module__", None) or "").startswith("tokenflow.")
                if is_ours and (name == "__init__" or not name.startswith("_")):
                    yield method


def test_the_file_is_current():
    assert FILE.read_text(encoding="utf-8") == source(), "run `python -m tests.test_keywords`"


def test_no_public_function_hides_a_keyword_and_both_views_agree():
    takers = [f for f in public_functions() if f.__code__.co_flags & inspect.CO_VARKEYWORDS]
    assert {tokenflow.run, tokenflow.Tokenizer.with_encoder} < set(takers)
    for function in takers:
        written = inspect.getargs(inspect.unwrap(function).__code__)
        own, rest = written.args, written.varkw
        annotation = function.__annotations__[rest]
        group = getattr(keywords, re.fullmatch(r".*Unpack\[.*\.(\w+)\]", str(annotation))[1])
        shown = inspect.signature(function).parameters
        assert set(shown) == {*own, *group.__annotations__}, function


def test_help_shows_each_keyword_with_its_type_default_and_meaning():
    text = pydoc.render_doc(tokenflow.encode, renderer=pydoc.plaintext)
    assert "**" not in text and "Encode `inputs`" in text
    assert "eos: bool = True" in text and "max_memory: int | float | str | None = None" in text
    assert "sequence_length: write rows of this many tokens" in text
    assert inspect.signature(transforms.CountChunks).parameters["pattern"].default == "gpt4"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tokenflow.encode('a', 'b', 'c', seq", "sequence_length="),
        ("tokenflow.train('a', vocab", "vocab_size="),
        ("tokenflow.ChunkCounts.from_dict({}, patt", "pattern="),
        ("transforms.ReadDocuments('a', text_c", "text_column="),
    ],
)
def test_a_notebook_completes_keywords(typed, offered):
    editor = jedi.Interpreter(typed, [{"tokenflow": tokenflow, "transforms": transforms}])
    assert offered in [completion.name for completion in editor.complete()]


def test_run_refuses_a_misspelt_keyword(tmp_path):
    (tmp_path / "job.yaml").write_text("inputs: in\noutput: out\nvocab_size: 300\n")
    with pytest.raises(tokenflow.UsageError, match=r"vocab_sise.*vocab_size"):
        tokenflow.run(tmp_path / "job.yaml", vocab_sise=400)


PROGRAM = """
from fractions import Fraction
from typing import Any
import tokenflow
from tokenflow import compare, count, encode, run, train, transforms, verify

class Mine:
    def train(self, counts: tokenflow.ChunkCounts, size: int) -> list[bytes]: return []

options: dict[str, Any] = {"quiet": True, "pattern": "gpt2"}
sizes, layout = [300, 400], "llmc"
train("a", vocab_size=50304, special_tokens="<s>", algorithm="unigram")
train("a", vocab_size="32k", special_tokens=["<s>"], algorithm=Mine())
train("a", vocab_size=sizes, max_memory="2GB", algorithm=lambda counts, size: [])
train("a", vocab_size=(300, "1k"), algorithm=Mine, beam_options={"job_name": "a"}, **options)
count(["a", "b"], weights=[1, 0.5, Fraction(1, 3)], sample="10%", workers=None)
encode("a", "b", "c", format=layout, token_budget=1e9, dropout=0.1, shuffle=1)
run("a.yaml", inputs="b", vocab_size=300, eos=False)
verify("a", workers=2)
compare("a", ["b"], source_column="c")
tokenflow.ChunkCounts.from_dict({"a": 1}, capcode=True)
tokenflow.Tokenizer.load("a").with_encoder(dropout=0.1, seed=1)
transforms.TrainTokenizer(vocab_size="1k", freq_cutoff=2)
train("a", vocab_sise=300)  # wrong
train("a", vocab_size=None)  # wrong
train("a", algorithm=3)  # wrong
count("a", vocab_size=300)  # wrong
encode("a", "b", "c", eos="<s>")  # wrong
run("a.yaml", shufle=1)  # wrong
verify("a", workers=[2])  # wrong
compare("a", ["b"], source_column=1)  # wrong
tokenflow.ChunkCounts.from_dict({"a": 1}, patern="gpt2")  # wrong
tokenflow.Tokenizer.load("a").with_encoder(drop_out=0.1)  # wrong
transforms.ReadDocuments("a", text_colum="b")  # wrong
transforms.TrainTokenizer(vocab_size=300, weights=[1])  # wrong
"""


@pytest.mark.slow
def test_mypy_flags_the_wrong_calls_and_no_others(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"MYPYPATH": ROOT}, capture_output=True, text=True
    )
    flagged = set(map(int, re.findall(r"program.py:(\d+): error", done.stdout)))
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, done.stdout + done.stderr


if __name__ == "__main__":
    FILE.write_text(source(), encoding="utf-8")
