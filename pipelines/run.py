"""Both pipelines, as a YAML file says."""

import os
import uuid
from dataclasses import replace
from typing import Any

import numpy as np
from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.console import results
from tokenflow.counts.histogram import CountHistogram
from tokenflow.errors import UsageError
from tokenflow.interchange import tokenflow_json
from tokenflow.interchange.chat_style import read_templates
from tokenflow.pipelines.encode import check_growing, encode
from tokenflow.pipelines.train import find_text, run_training
from tokenflow.settings import EncodeSettings, TokenizerSettings, TrainSettings, keywords
from tokenflow.settings.config import Config, RunSettings
from tokenflow.settings.signatures import takes
from tokenflow.shards import mixing
from tokenflow.shards.layout import check_format
from tokenflow.shards.manifest import Manifest
from tokenflow.sources import places
from tokenflow.sources.trying import try_out
from tokenflow.storage import work
from tokenflow.tokenizer import as_tokenizer
from tokenflow.training.checks import checked
from tokenflow.training.languages import with_dev_read


@takes(RunSettings)
def run(
    config: storage.Location,
    output: storage.Location | None = None,
    *,
    inputs: Any = None,
    **settings: Unpack[keywords.RunSettings],
) -> Manifest:
    """Write tokenizer/, shards/ and report.html in the output folder. Settings beat the file's."""
    given = {**settings} if inputs is None else {**settings, "inputs": inputs}
    plan = Config.load(os.fspath(config), given | {"output": output and os.fspath(output)})
    plan = sorted_out(plan, os.fspath(config))
    if plan.encode.get("part") or plan.train.get("part"):
        raise UsageError("`run` is two jobs. Give --part to `train` and to `encode`, in turn.")
    folder = storage.absolute(plan.output)
    storage.check_output_folder(plan.output)
    home, shards = storage.join(plan.output, "tokenizer"), storage.join(plan.output, "shards")
    with work.holding(storage.join(folder, work.NAME)) as work_folder:
        if not plan.tokenizer:
            _try_encoding(plan, work_folder, folder)
        histogram = None if plan.tokenizer else _train(plan, home, work_folder, folder)
        manifest = encode(plan.encode_inputs, plan.tokenizer or home, shards, **plan.encode)
        if manifest.documents:
            from tokenflow.report.run import write_report

            write_report(storage.join(folder, "report.html"), shards, histogram)
            results.info(f"There is a report in {storage.join(plan.output, 'report.html')}.")
    return manifest


def _try_encoding(plan: Config, work_folder: str, folder: str) -> None:
    """Find now what would stop the encode stage, and not after hours of training."""
    settings = EncodeSettings.parse(plan.encode)
    check_format(settings)
    named = mixing.parse_sources(plan.encode_inputs, settings)
    check_growing(settings, named)
    for source in named:
        if not settings.watch:  # or else its files are yet to come
            try_out(source.inputs, source.reading, work_folder, folder)


def sorted_out(plan: Config, path: str) -> Config:
    """With training checked, and without what only training has a use for among the rest."""
    if plan.tokenizer:
        return plan
    checked(TrainSettings.parse(plan.train), path)
    named = mixing.parse_sources(plan.encode_inputs, EncodeSettings.parse(plan.encode))
    are_chats = [source.reading.chat for source in named]
    idle = ["chat_template"] * (not any(are_chats)) + ["bos_token", "eos_token"] * all(are_chats)
    used = {k: v for k, v in plan.encode.items() if k not in idle or plan.train.get(k) != v}
    return replace(plan, encode=used)


def _train(plan: Config, home: str, work_folder: str, folder: str) -> CountHistogram | None:
    """Train, unless an interrupted run did."""
    settings = TrainSettings.parse(plan.train)
    saved = storage.join(storage.absolute(home), tokenflow_json.NAME)
    if EncodeSettings.parse(plan.encode).append and storage.exists(saved):
        return None  # new files must get the ids of the old
    corpora = find_text(plan.train_inputs, settings, work_folder, folder)
    for file in (file for corpus in corpora for file in corpus.files):
        is_pipe = file.path.startswith(work_folder) and not places.is_url(file.name)
        if is_pipe and plan.train_inputs == plan.encode_inputs:
            raise UsageError(f"`run` reads its inputs twice, and {file.name} is a pipe. Save it.")
    is_named = isinstance(settings.algorithm, str)
    recipe = settings.given(TokenizerSettings) | {
        "weights": list(map(str, settings.weights)),
        "extend": settings.extend and as_tokenizer(settings.extend).fingerprint,
        "dev": {name: texts.checksum for name, texts in with_dev_read(settings).dev.items()},
        "chat_template": settings.chat_template and read_templates(settings.chat_template),
        "algorithm": settings.algorithm if is_named else uuid.uuid4().hex,
    }

    def train(stem: str) -> tuple[str, list[list[int]]]:
        trained = run_training(plan.train_inputs, home, settings, corpora)
        return storage.checksum(saved), trained.histogram.rows.tolist() if trained.histogram else []

    read = [(c.files, c.reading.without_limits(), c.counts, c.name, c.share) for c in corpora]
    facts = "training", read, sorted(recipe.items())
    checksum, rows = work.once(work_folder, facts, tuple[str, list[list[int]]], train)
    if not storage.exists(saved) or storage.checksum(saved) != checksum:
        _, rows = train("")  # a run with other settings has replaced it since
    return CountHistogram(np.array(rows, np.int64)) if rows else None
