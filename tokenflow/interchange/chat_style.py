"""What a model's files say about its conversations."""

import json
import re
from contextlib import suppress
from datetime import date
from functools import partial

from tokenflow import storage
from tokenflow.chats.exchange import Style
from tokenflow.errors import DataError, UsageError
from tokenflow.interchange import side_files
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import find_in, reading
from tokenflow.interchange.markers import processor_of
from tokenflow.interchange.tokenizer_json import config_of
from tokenflow.settings.chatting import USUAL_DATE, Chatting
from tokenflow.vocabulary.spec import TokenizerSpec

_LARGEST = 10_000_000  # bytes of a file; a template takes a few thousand
# DeepSeek does not call these special, though each begins a turn.
_ROLE = re.compile(r"<[|｜](system|user|assistant|im_start|im_end)[|｜]>", re.IGNORECASE)
_MARKER = re.compile(r"<[|｜][\w▁-]+[|｜]>")


def style_of(
    spec: TokenizerSpec, settings: Chatting, templates: dict[str, str] | None = None
) -> Style:
    markers = {
        key: side_files.text_of(value)
        for key, value in spec.carried.items()
        if key.endswith("_token") and value and isinstance(value, str | dict)
    }
    for key, id in (("bos_token", spec.bos_id), ("eos_token", spec.eos_id)):
        if id is not None:
            markers[key] = spec.vocabulary.spellings[id].tobytes().decode(errors="replace")
    opening = "".join(
        step["single"][0].get("SpecialToken", {}).get("id", "")
        for step in steps_of(processor_of(spec))
        if step.get("single")
    )
    special = [t.text for t in spec.vocabulary.added if t.special or _ROLE.fullmatch(t.text)]
    return Style(
        templates or side_files.chat_templates(spec.carried),
        dict(sorted(markers.items())),
        tuple(sorted(special)),
        (opening, markers.get("eos_token", "")),
        date.fromisoformat(settings.chat_date or USUAL_DATE),
        settings.train_on,
        settings.allow_special,
    )


def stray_markers(spec: TokenizerSpec, style: Style) -> set[str]:
    """What looks like a special token in the templates, but would be encoded as text."""
    found = {own for template in style.templates.values() for own in _MARKER.findall(template)}
    return found - {token.text for token in spec.vocabulary.added}


def saved_config(spec: TokenizerSpec) -> bytes:
    """A tokenizer_config.json with all that `style_of` reads, to keep beside shards."""
    return side_files.dumps(config_of(spec) | {side_files.PROCESSOR: processor_of(spec)})


def with_saved(spec: TokenizerSpec, folder: str) -> TokenizerSpec:
    return side_files.carrying(spec, partial(find_in, folder))


def read_templates(location: str) -> dict[str, str]:
    """From a file of Jinja, or from a JSON config that holds some."""
    if "{%" in location or "{{" in location:
        raise UsageError("chat_template names a file. Save the template in one.")
    try:
        if storage.size(path := storage.absolute(location)) > _LARGEST:
            raise DataError(f"{location} is too large to be a chat template.")
        data = storage.read(path)
    except (FileNotFoundError, IsADirectoryError):
        raise UsageError(
            f"There is no file {location}. --chat-template names a Jinja file."
        ) from None
    with reading(location):
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        config = {side_files.CHAT: text.replace("\r\n", "\n")}
        with suppress(json.JSONDecodeError):
            config = json.loads(text)
        if templates := side_files.chat_templates(config):
            return templates
    raise DataError(f"{location} holds no chat template.")
