"""TRL's real trainers take steps on our tables, and the manual's page runs as it is written."""

import math
from itertools import pairwise

import pytest

import tokenflow
from tests.shards.chats import (
    TEMPLATE,
    labelled,
    some_chats,
    some_pairs,
    write_chats,
    write_pairs,
)
from tests.shards.corpus import EOS, PAD, TOKENIZER, ids_of, some_texts, write_jsonl
from tests.test_docs import NEEDS_TRL, run_examples

pytestmark = pytest.mark.torch

CHATS = some_chats(40)
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the page's. A folder of that name comes first
QUICK = {
    "max_steps": 3,
    "per_device_train_batch_size": 4,
    "per_device_eval_batch_size": 100,
    "max_length": None,
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
    "report_to": [],
}


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A tiny Llama with random weights, large enough that a token's context changes its loss."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    import datasets
    import transformers

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    TOKENIZER.export(NAME)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, pad_token="<pad>")
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(NAME)
    transformers.set_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=TOKENIZER.vocab_size,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.5,
        eos_token_id=EOS,
        pad_token_id=PAD,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(NAME)
    return NAME


def load(inputs, folder, format, **settings):
    import datasets

    tokenflow.encode(inputs, NAME, folder, format=format, shard_tokens=1500, workers=1, **settings)
    return (datasets.load_from_disk if format == "hf" else datasets.load_dataset)(folder)


def collated(trainer):
    """The ids and labels of each sequence that an epoch gives the model."""
    found = []
    for batch in trainer.get_train_dataloader():
        for row, ids in enumerate(batch["input_ids"].tolist()):
            labels, size = batch["labels"][row].tolist(), len(ids) - ids.count(PAD)
            assert set(labels[size:]) <= {-100}
            places = batch["position_ids"][row].tolist() if "position_ids" in batch else [0]
            starts = [n for n, place in enumerate(places[:size]) if place == 0]
            found += [(ids[a:b], labels[a:b]) for a, b in pairwise([*starts, size])]
    return sorted(found)


def take_steps(trainer):
    result = trainer.train()
    assert result.global_step == 3 and 0 < result.training_loss < math.inf


def test_sft_trains_on_our_labels_packed_and_not(model, tmp_path):
    from trl import SFTConfig, SFTTrainer

    chats, losses = write_chats(tmp_path / "chats.jsonl", CHATS), []
    for format, length in [("parquet", None), ("parquet", 200), ("hf", 200)]:
        data = load(chats, f"{format}-{length}", format, chat=True, sequence_length=length)["train"]
        assert (len(data) < len(CHATS)) == bool(length)
        trainer = SFTTrainer(model, SFTConfig(**QUICK), train_dataset=data, eval_dataset=data)
        assert collated(trainer) == sorted(map(labelled, CHATS))
        losses.append(trainer.evaluate()["eval_loss"])
        take_steps(trainer)
    # They would differ if the chats of a packed row could see each other.
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-5)


@pytest.mark.parametrize("format", ["parquet", "hf"])
def test_sft_takes_plain_text_with_both_splits(model, tmp_path, format):
    from trl import SFTConfig, SFTTrainer

    texts = some_texts(60)
    data = load(write_jsonl(tmp_path / "a.jsonl", texts), "data", format, val_fraction=0.2)
    train, val = (list(data[split]["input_ids"]) for split in ("train", "validation"))
    assert sorted(train + val) == sorted(map(ids_of, texts)) and len(data) == 2
    trainer = SFTTrainer(model, SFTConfig(**QUICK), train_dataset=data["train"])
    assert collated(trainer) == sorted((ids, ids) for ids in train)


def test_a_reward_model_trains_on_our_pairs(model, tmp_path):
    from trl import RewardConfig, RewardTrainer

    pairs = some_pairs(20)
    data = load(write_pairs(tmp_path / "a.jsonl", pairs), "data", "parquet", chat=True)["train"]
    trainer = RewardTrainer(model, RewardConfig(**QUICK), train_dataset=data)
    batch = trainer.data_collator(list(trainer.train_dataset))["input_ids"].tolist()
    expected = [labelled(pair[side])[0] for side in (0, 1) for pair in pairs]
    assert [[id for id in row if id != PAD] for row in batch] == expected
    take_steps(trainer)


def test_the_page_on_fine_tuning_runs(model, tmp_path, cli):
    write_chats(tmp_path / "chats.jsonl", some_chats(100))
    write_pairs(tmp_path / "pairs.jsonl", some_pairs(10))
    write_jsonl(tmp_path / "articles.jsonl", some_texts(100))
    trainer = run_examples(NEEDS_TRL, tmp_path, cli)["trainer"]
    assert trainer.state.global_step > 0
    assert (tmp_path / "tuned/model.safetensors").exists()
