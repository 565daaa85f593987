"""Adapted models in the library that runs them."""

import math
import shutil
import sysconfig
from pathlib import Path

import pytest

import tokenflow
from tests.adapting.models import add_llama, read
from tests.algorithms.material import documents
from tokenflow import Text

pytestmark = pytest.mark.torch

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SOURCES = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
HELD_OUT = SOURCES[5::15]
CHAT = [{"role": "user", "content": "Write a Python function that adds two numbers."}]


def opened(folder):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return AutoTokenizer.from_pretrained(folder), model.eval().requires_grad_(False)


def logits(model, ids):
    import torch

    return model(torch.tensor([ids])).logits[0]


def check_logits(old, new, id_map, ids):
    """On old ids that were all kept."""
    kept = [was for was in id_map if was is not None]
    before, after = logits(old, ids), logits(new, [id_map.index(id) for id in ids])
    assert after[:, : len(kept)].allclose(before[:, kept], atol=1e-3)


def bits_per_byte(tokenizer, model):
    """On passages from all over the held-out files, whose first lines are mostly prose."""
    lines = [line for path in HELD_OUT for line in path.read_text("utf-8").splitlines(True)]
    texts, nats = ["".join(lines[len(lines) * n // 24 :][:30]) for n in range(1, 24, 2)], 0
    for text in texts:
        ids = [tokenizer.bos_token_id, *tokenizer.encode(text, add_special_tokens=False)]
        nats -= logits(model, ids)[:-1].log_softmax(-1)[range(len(ids) - 1), ids[1:]].sum().item()
    return nats / math.log(2) / len("".join(texts).encode())


@pytest.fixture(scope="module")
def original(network):
    tokenizer, model = opened(SMOLLM2)
    return tokenizer, model, bits_per_byte(tokenizer, model)


@pytest.mark.parametrize(("change", "size"), [({"prune_to": 8192}, 8192), ({"add": 2000}, 51152)])
def test_smollm2_on_python_code(original, tmp_path, change, size):
    old_tokenizer, old, old_bits = original
    code = [path.read_text(encoding="utf-8") for path in SOURCES if path not in HELD_OUT]
    ours = tokenflow.adapt(SMOLLM2, Text(*code), tmp_path, **change)
    (tokenizer, model), id_map = opened(tmp_path), read(tmp_path / "id_map.json")
    assert len(tokenizer) == ours.vocab_size == size
    for text in (path.read_text(encoding="utf-8") for path in HELD_OUT):
        assert tokenizer.encode(text) == ours.encode(text)
    line = old_tokenizer.encode("def add(a, b):\n    return a + b\n")
    check_logits(old, model, id_map, line)
    prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt")
    assert len(model.generate(**prompt, max_new_tokens=4)[0]) == len(prompt["input_ids"][0]) + 4
    bits = bits_per_byte(tokenizer, model)
    print(f"{change}: {old_bits:.3f} to {bits:.3f} bits per byte")
    assert bits <= 1.1 * old_bits


@pytest.mark.parametrize(
    ("family", "layout"),
    [("mistral-7b-json", {"sharded": True}), ("smollm2", {"rows": 49280, "tied": True})],
)
def test_tiny_models_load(families, tmp_path, family, layout):
    source = add_llama(shutil.copytree(families / family, tmp_path / "source"), **layout)
    texts, out = [text.replace("<|", "") for text in documents(3, 20)], tmp_path / "out"
    ours = tokenflow.adapt(source, Text(*texts), out, prune_to=2000, add=50)
    (_, old), (tokenizer, model), id_map = opened(source), opened(out), read(out / "id_map.json")
    assert tokenizer.encode(texts[0], add_special_tokens=False) == ours.encode(texts[0])
    check_logits(old, model, id_map, id_map[1980:2000])
