"""What may be passed for each group of settings, for type checkers and editors.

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


class Running(TypedDict, total=False):
    workers: Number | None
    max_memory: Number | None
    processes: bool | None
    quiet: bool
    runner: str
    beam_options: Mapping[str, Any] | Sequence[str]
    jobs: Number | None
    sbatch: str | None
    part: Any | None
    stage: Number | None


class Writing(TypedDict, total=False):
    overwrite: bool
    append: bool
    watch: bool
    settle_seconds: float


class Layout(TypedDict, total=False):
    format: (
        Literal[
            "native",
            "nanogpt",
            "llmc",
            "megatron",
            "datatrove",
            "olmo",
            "parquet",
            "hf",
            "megatron-bridge",
        ]
        | str
    )
    dtype: Literal["auto", "uint16", "uint32"] | str
    eos: bool
    bos: bool
    eos_token: str | None
    bos_token: str | None
    shard_tokens: Number | None
    min_shard_tokens: Number | None
    tokenizer_name: str | None


class Chatting(TypedDict, total=False):
    train_on: Literal["assistant", "last", "all"] | str
    max_length: Number | None
    too_long: Literal["drop", "cut"] | str
    chat_date: str | None
    allow_special: bool


class Limits(TypedDict, total=False):
    min_tokens: Number | None
    max_tokens: Number | None


class Sharding(Limits, Chatting, Layout, total=False):
    val_fraction: float
    shuffle: bool | Number | None
    sequence_length: Number | None
    packing: Literal["concatenate", "best-fit"] | str
    pad_token: str | None
    token_budget: Number | None
    source_limits: Mapping[str, Any]


class Sampling(TypedDict, total=False):
    dropout: float | None
    alpha: float | None
    seed: Number


class Encoding(Sampling, total=False):
    encoder: str | None


class Saving(TypedDict, total=False):
    overwrite: bool


class Cutoff(TypedDict, total=False):
    freq_cutoff: Number
    max_chunks: Number | None


class Selecting(Cutoff, total=False):
    weights: Number | Fraction | Sequence[Number | Fraction]


class Splitting(TypedDict, total=False):
    pattern: str
    normalize: Literal["none", "nfc", "nfd", "nfkc", "nfkd"] | str
    digits: Literal["pattern", "single", "threes"] | str
    capcode: bool
    unwrap: bool
    charset: Literal["utf-8", "utf-16", "binary"] | str


class Choosing(TypedDict, total=False):
    where: str | Sequence[str]
    join: Locations
    join_key: str | None
    join_missing: Literal["error", "drop", "keep"] | str
    join_repeated: Literal["error", "first", "last"] | str
    exclude_ids: Locations
    dedup: bool


class Inputs(Choosing, total=False):
    text_column: str
    chat: bool
    separator: str | None
    encoding: str | None
    id_column: str | None
    sample: Number | None
    max_bad_records: Number
    max_record_size: Number


class Reading(Inputs, total=False):
    keep_column: str | Sequence[str]


class CountSettings(Inputs, Splitting, Selecting, Saving, Running, total=False):
    pass


class Templating(TypedDict, total=False):
    chat_template: str | PathLike[str] | None


class EncodeSettings(Templating, Reading, Encoding, Sharding, Writing, Running, total=False):
    pass


class Extending(TypedDict, total=False):
    extend: Any
    add_tokens: str | Sequence[str]
    stop_list_shared_ids: bool


class Balancing(TypedDict, total=False):
    dev: dict
    ratios: dict


class Distilling(TypedDict, total=False):
    mode: Literal["unfiltered", "clean", "balanced", "consistent", "strict"] | str
    max_words: Number | None
    min_occurrences: Number | None
    subword_size: Number | None


class Training(TypedDict, total=False):
    vocab_size: Number | Sequence[Number]
    algorithm: str | Callable[..., Any] | Trainer
    encoder: str | None
    special_tokens: str | Sequence[str]
    bos_token: str | None
    eos_token: str | None
    stop_list_size: Number
    max_token_length: Number | None
    min_pair_count: Number | None
    batches: Literal["exact", "wide"] | str
    max_batch_size: Number | None
    cap_divisor: Number
    runs: Literal["overlapping", "disjoint"] | str
    pair_score: Literal["likelihood", "frequency"] | str
    bos_id: Number
    eos_id: Number
    verbose: bool


class TrainSettings(
    Training, Distilling, Balancing, Extending, Templating, CountSettings, total=False
):
    pass


class RunSettings(TrainSettings, EncodeSettings, total=False):
    pass


class Comparing(TypedDict, total=False):
    source_column: str | None
    language_column: str | None
    training_tokens: Number


class CompareSettings(Comparing, Inputs, Running, total=False):
    pass


class TokenizerSettings(Training, Distilling, Balancing, Extending, Splitting, Cutoff, total=False):
    pass


class ShardSettings(Encoding, Templating, Sharding, total=False):
    pass


class ChatSettings(Templating, Chatting, total=False):
    pass


class Adapting(TypedDict, total=False):
    prune_to: Number | None
    add: Number | None
    add_tokens: str | Sequence[str]


class AdaptSettings(Adapting, Inputs, Selecting, Saving, Running, total=False):
    pass
