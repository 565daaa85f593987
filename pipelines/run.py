"""Both pipelines, as a YAML file says."""

import os
from typing import Any

import numpy as np

from tokenflow import storage, workspace
from tokenflow.console import results
from tokenflow.pipelines.count import find
from tokenflow.pipelines.encode import encode
from tokenflow.pipelines.train import run_training
from tokenflow.settings import EncodeSettings, Running, TrainSettings
from tokenflow.settings.config import Config
from tokenflow.shards.manifest import Manifest
from tokenflow.spectrum import Spectrum
from tokenflow.tokenizer import Tokenizer


def run(
    config: storage.Location, output: storage.Location | None = None, **settings: Any
) -> Manifest:
    """Write tokenizer/, shards/ and report.html in the output folder. Settings beat the file's."""
    plan = Config.load(os.fspath(config), settings | {"output": output and os.fspath(output)})
    folder = storage.absolute(plan.output)
    home, shards = storage.join(folder, "tokenizer"), storage.join(folder, "shards")
    with workspace.workspace(storage.join(folder, workspace.NAME)) as scratch:
        spectrum = None if plan.tokenizer else _train(plan, home, scratch, folder)
        manifest = encode(plan.encode_inputs, plan.tokenizer or home, shards, **plan.encode)
        if manifest.documents:
            _report(storage.join(folder, "report.html"), shards, spectrum)
            results.info(f"There is a report in {storage.join(plan.output, 'report.html')}.")
    return manifest


def _train(plan: Config, home: str, scratch: str, folder: str) -> Spectrum | None:
    """Train, unless an interrupted run did."""
    settings = TrainSettings.parse(plan.train)
    if EncodeSettings.parse(plan.encode).append and storage.exists(home):
        return None  # new files must get the ids of the old
    corpora = find(plan.train_inputs, settings, scratch, folder)
    recipe = settings.model_dump(exclude={"overwrite", *Running.model_fields})
    marker = storage.join(scratch, workspace.fingerprint(corpora, recipe))
    if not (storage.exists(marker) and storage.exists(home)):
        totals = run_training(plan.train_inputs, home, settings).totals
        storage.write(marker, totals.spectrum.rows.tobytes() if totals else b"")
    rows = np.frombuffer(storage.read(marker), np.int64).reshape(-1, 3)
    return Spectrum(rows) if len(rows) else None


def _report(page: str, shards: str, spectrum: Spectrum | None) -> None:
    from tokenflow.report.run import write_report

    write_report(page, shards, Tokenizer.load(shards), spectrum)
