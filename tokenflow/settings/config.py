"""A YAML file for `tokenflow run`: what to read, where to write, and the settings of both jobs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tokenflow.errors import UsageError, suggest
from tokenflow.settings import EncodeSettings, TrainSettings, yaml_file
from tokenflow.settings.base import Settings


class RunSettings(TrainSettings, EncodeSettings):  # type: ignore[misc]
    """Every flag of `run`."""


@dataclass(frozen=True)
class Config:
    output: str
    tokenizer: str | None  # an existing one; nothing is then trained
    train_inputs: Any
    train: dict[str, Any]
    encode_inputs: Any
    encode: dict[str, Any]

    @staticmethod
    def load(path: str, overrides: Mapping[str, Any], writes: bool = True) -> "Config":
        """A key goes to each job that takes it, unless it stands under `train` or `encode`."""
        top = yaml_file.load(path)
        known = ["inputs", "output", *RunSettings.model_fields]
        _check_keys(top, [*known, "tokenizer", "train", "encode"], path)
        _check_keys(overrides, known, "run")
        train = _for_job(top, "train", overrides, TrainSettings, path)
        encode = _for_job(top, "encode", overrides, EncodeSettings, path)
        output, tokenizer = overrides.get("output") or top.get("output"), top.get("tokenizer")
        output = "" if output is None else output
        if writes and output == "":
            raise UsageError(f"{path} names no output folder. Add `output:`, or pass -o.")
        if not isinstance(output, str):
            raise UsageError(f"{path}: `output` must be one folder's name. Put it in quotes.")
        if not encode.get("inputs"):
            raise UsageError(f"{path} names no inputs. Add `inputs:` with a file, folder or glob.")
        train_inputs, encode_inputs = train.pop("inputs", encode["inputs"]), encode.pop("inputs")
        if not tokenizer:
            if len(TrainSettings.parse(train, path).vocab_size) > 1:
                raise UsageError(f"{path}: `run` encodes with one tokenizer. Give one vocab_size.")
        elif idle := sorted(set(train) - set(EncodeSettings.model_fields)):
            raise UsageError(f"{path} names a tokenizer, so none is trained. Remove {idle[0]}.")
        EncodeSettings.parse(encode, path)
        return Config(
            output, tokenizer and str(tokenizer), train_inputs, train, encode_inputs, encode
        )


def _for_job(
    top: dict[str, Any], job: str, overrides: Mapping[str, Any], group: type[Settings], path: str
) -> dict[str, Any]:
    known, section = ["inputs", *group.model_fields], top.get(job) or {}
    if not isinstance(section, dict):
        raise UsageError(f"{path}: `{job}` must hold settings, one to a line as `key: value`.")
    _check_keys(section, known, f"{path}, under {job}")
    return {key: value for key, value in {**top, **section, **overrides}.items() if key in known}


def _check_keys(keys: Collection[Any], known: Collection[str], place: str) -> None:
    if unknown := [key for key in keys if key not in known]:
        hint = suggest(str(unknown[0]), known)
        raise UsageError(f"{place}: Unknown setting {unknown[0]!r}.{hint}")
