"""Tiny models with random weights, and what a reader finds in their folders."""

import json

import numpy as np
import safetensors
from safetensors.numpy import save_file

from tokenflow import Tokenizer

WIDTH = 8
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
_LAYER = {
    **{f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"},
    **{f"mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")},
    **{f"{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")},
}


def add_llama(folder, rows=None, tied=False, sharded=False, dtype="float32", **more):
    """Beside the tokenizer that is there."""
    tokenizer, chance = Tokenizer.load(folder), np.random.default_rng(0)
    rows = rows or tokenizer.vocab_size
    shapes = {EMBEDDING: (rows, WIDTH), "model.norm.weight": (WIDTH,)}
    shapes |= {f"model.layers.0.{name}.weight": shape for name, shape in _LAYER.items()}
    shapes |= {} if tied else {HEAD: (rows, WIDTH)}
    tensors = {name: chance.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
    tensors |= more
    files = dict.fromkeys(tensors, "model.safetensors")
    if sharded:
        files = {
            name: f"model-0000{1 + (name != EMBEDDING)}-of-00002.safetensors" for name in files
        }
        index = {"metadata": {"total_size": 0}, "weight_map": files}
        write(folder / "model.safetensors.index.json", index)
    for file in set(files.values()):
        own = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        save_file(own, folder / file, {"format": "pt"})
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vocab_size": rows,
        "tie_word_embeddings": tied,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_id,
    }
    write(folder / "config.json", config)
    return folder


def write(path, value):
    path.write_text(json.dumps(value))


def read(path):
    return json.loads(path.read_bytes())


def weights(folder):
    """By the format's own library."""
    types = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
    return {
        name: np.frombuffer(tensor["data"], types[tensor["dtype"]]).reshape(tensor["shape"])
        for file in folder.glob("*.safetensors")
        for name, tensor in safetensors.deserialize(file.read_bytes())
    }
