"""A model and a corpus in; a model with a vocabulary for that corpus out."""

import os
import time
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.adapting import configs
from tokenflow.adapting.model import ID_MAP, Adapted, Model
from tokenflow.console import results
from tokenflow.counts import ChunkCounts
from tokenflow.errors import UsageError
from tokenflow.pipelines.count import Counting, find, report
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.part import or_a_part
from tokenflow.settings import CountSettings, keywords
from tokenflow.settings.adapting import AdaptSettings
from tokenflow.settings.signatures import takes
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer

# Whatever a library might load in place of the new files.
_STALE = (".safetensors", ".safetensors.index.json", ".model", ".jinja")
_STALE_NAMES = (
    *("pytorch_model.bin", "tokenflow.json", "vocabulary.txt", "tekken.json", "vocab.json"),
    *("merges.txt", "added_tokens.json", "special_tokens_map.json", *configs.NAMES),
)


@takes(AdaptSettings)
@or_a_part
def adapt(
    model: storage.Location,
    inputs: Any,
    output: storage.Location,
    **settings: Unpack[keywords.AdaptSettings],
) -> Tokenizer:
    """Write a copy of a Hugging Face model with a pruned or larger vocabulary, and return that.

    `model` is its folder or name. The new model needs further training.
    """
    started, folder = time.monotonic(), storage.absolute(output)
    parsed = AdaptSettings.parse(settings)
    has_inputs = not (isinstance(inputs, list | tuple) and not inputs)
    if has_inputs != bool(parsed.prune_to or parsed.add):
        raise UsageError(
            "--add-token reads no text. Leave out the inputs, or give --prune-to or --add."
            if has_inputs
            else "Name the text that the new vocabulary is for."
        )
    if parsed.part and not has_inputs:
        raise UsageError("--add-token reads no text, so it has no parts.")
    old = Model(os.fspath(model))
    old.check(parsed)
    _check_output(folder, old, parsed.overwrite)
    counting = CountSettings.parse(parsed.given(CountSettings) | old.file.splitting.model_dump())
    with running_job(parsed, storage.join(folder, work.NAME)) as runner:
        counts, total = ChunkCounts.from_dict({}), None
        if has_inputs:
            total = Counting(runner, find(inputs, counting, runner.folder, folder), counting).run()
            counts = total.load(total.histogram.cutoff_for(counting))
        new, draft = old.adapted(counts, parsed), runner.job.path("model")
        storage.remove(draft)
        old.write(new, draft)
        _publish(draft, folder)
    results.info(f"The model is in {output}. It took {time.monotonic() - started:.1f} s.")
    if total:
        report(total.ledger, None, 1)
    _report(old, new, counts)
    return new.tokenizer


def _check_output(folder: str, model: Model, overwrite: bool) -> None:
    source, target = (
        p if storage.is_remote(p) else Path(p).resolve() for p in (model.folder, folder)
    )
    if f"{target}/".startswith(f"{source}/"):
        raise UsageError(f"{model.name} is never written to. Name a folder outside it.")
    storage.check_output_folder(folder)
    names = [name for name in storage.names_in(folder) if not name.startswith(".")]
    # A run that stopped while it published has left its map, and no config yet.
    is_unfinished = ID_MAP in names and configs.MAIN not in names
    if names and not (overwrite or is_unfinished):
        raise UsageError(f"{folder} is not empty. To replace the model in it, add --overwrite.")


def _publish(draft: str, folder: str) -> None:
    """Without its config nothing loads a model, so that goes first and comes last."""
    storage.remove(storage.join(folder, configs.MAIN))
    for name in storage.names_in(folder):
        if name in _STALE_NAMES or name.endswith(_STALE):
            storage.remove(storage.join(folder, name))
    for name in sorted(storage.names_in(draft), key=lambda n: (n != ID_MAP, n == configs.MAIN)):
        storage.move(storage.join(draft, name), storage.join(folder, name))


def _report(old: Model, new: Adapted, counts: ChunkCounts) -> None:
    checkpoint, renumbering = old.checkpoint, new.renumbering
    results.info(
        f"  Vocabulary: {_change(old.tokenizer.vocab_size, new.tokenizer.vocab_size)}; "
        f"{len(renumbering.kept):,} kept and {len(renumbering.pieces):,} new, "
        f"in {renumbering.rows:,} rows"
    )
    more = (renumbering.rows - checkpoint.rows) * checkpoint.parameters_per_row
    results.info(f"  Parameters: {_change(checkpoint.parameters, checkpoint.parameters + more)}")
    sizes = [int(f.encode(counts.chunks).lengths @ counts.counts) for f in (old.file, new.file)]
    if sizes[0]:
        results.info(f"  Tokens in the text's chunks: {_change(*sizes)}")
    results.info("The model has not seen this vocabulary. Train it further before you rely on it.")


def _change(before: int, after: int) -> str:
    by, which = abs(after - before), "more" if after > before else "fewer"
    return f"{before:,} to {after:,} ({by:,} or {by / before:.1%} {which})"
