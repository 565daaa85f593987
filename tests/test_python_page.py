"""docs/python.md says what the docstrings say. `python -m tests.test_python_page` rewrites it."""

import inspect
from pathlib import Path

import tokenflow
from tests.test_settings_page import row
from tokenflow.shards.reader import Shards

PAGE = Path(__file__).parent.parent / "docs" / "python.md"
MARK = "## Functions\n"
FUNCTIONS = "count train encode run verify open_shards compare adapt"
# Each class, and the members that programs may rely on.
CLASSES = {
    tokenflow.Tokenizer: "load encode encode_batch encode_with_offsets encode_chat decode"
    " decode_bytes stream_decoder with_special_tokens with_tokens with_encoder shrunk token_bytes"
    " token_id vocab_size special_tokens bos_id eos_id merges engine fingerprint save export",
    Shards: "tokens tokenizer decode origin columns mask read read_mask windows",
    tokenflow.Loader: "__init__ set_epoch state_dict load_state_dict",
    tokenflow.ChunkCounts: "load save from_dict to_dict",
    tokenflow.Manifest: "",
    tokenflow.Text: "",
    tokenflow.Ragged: "",
    tokenflow.TokenflowError: "",
    tokenflow.DataError: "",
    tokenflow.UsageError: "",
}


def call(name, function):
    """Without types, and with one `**settings` for all that the page of settings lists."""
    function = inspect.unwrap(function)
    written = inspect.getargs(function.__code__)
    signature = inspect.signature(function)
    shown = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name in written.args and parameter.name not in ("self", "cls")
    ]
    if written.varkw:
        shown.append(inspect.Parameter(written.varkw, inspect.Parameter.VAR_KEYWORD))
    return f"{name}{inspect.Signature(shown)}"


def meaning(thing):
    text = (inspect.getdoc(thing) or "").partition("Settings:\n")[0].strip()
    assert text, f"{thing} needs a docstring"
    return text


def entry(owner, name):
    member = getattr(owner, name)
    if name == "__init__":
        return row(f"`{call(owner.__name__, member)}`", "Makes one.")
    shown = call(name, member) if callable(member) else name
    return row(f"`{shown}`", " ".join(meaning(member).split()).replace("<", "&lt;"))


def sections():
    text = MARK + "\n| Function | Does |\n|---|---|\n"
    text += "".join(entry(tokenflow, name) for name in FUNCTIONS.split())
    for kind, members in CLASSES.items():
        text += f"\n## {kind.__name__}\n\n{meaning(kind).splitlines()[0]}\n"
        if members:
            text += "\n| Member | Meaning |\n|---|---|\n"
            text += "".join(entry(kind, name) for name in members.split())
    return text


def test_the_page_is_current():
    assert MARK + PAGE.read_text(encoding="utf-8").partition(MARK)[2] == sections()


def test_it_has_every_public_name():
    assert set(tokenflow.__all__) <= {*FUNCTIONS.split(), *(kind.__name__ for kind in CLASSES)}


if __name__ == "__main__":
    PAGE.write_text(
        PAGE.read_text(encoding="utf-8").partition(MARK)[0] + sections(), encoding="utf-8"
    )
