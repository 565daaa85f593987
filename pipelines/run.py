"""Both pipelines, as a YAML file says."""

import os
from typing import Any

from tokenflow import storage, workspace
from tokenflow.pipelines.count import find
from tokenflow.pipelines.encode import encode
from tokenflow.pipelines.train import run_training
from tokenflow.settings import EncodeSettings, Running, TrainSettings
from tokenflow.settings.config import Config
from tokenflow.shards.manifest import Manifest


def run(
    config: storage.Location, output: storage.Location | None = None, **settings: Any
) -> Manifest:
    """Write `tokenizer/` and `shards/` in the output folder. Settings override the file's."""
    plan = Config.load(os.fspath(config), settings | {"output": output and os.fspath(output)})
    folder = storage.absolute(plan.output)
    with workspace.workspace(storage.join(folder, workspace.NAME)) as scratch:
        tokenizer = plan.tokenizer or _train(plan, folder, scratch)
        return encode(plan.encode_inputs, tokenizer, storage.join(folder, "shards"), **plan.encode)


def _train(plan: Config, folder: str, scratch: str) -> str:
    """Train, unless an interrupted run did. Returns the tokenizer's folder."""
    settings, home = TrainSettings.parse(plan.train), storage.join(folder, "tokenizer")
    if EncodeSettings.parse(plan.encode).append and storage.exists(home):
        return home  # new files must get the ids of the old
    corpora = find(plan.train_inputs, settings, scratch, folder)
    recipe = settings.model_dump(exclude={"overwrite", *Running.model_fields})
    marker = storage.join(scratch, workspace.fingerprint(corpora, recipe))
    if not (storage.exists(marker) and storage.exists(home)):
        run_training(plan.train_inputs, home, settings)
        storage.write(marker, b"")
    return home
