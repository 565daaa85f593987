import shutil

import numpy as np
import pytest
import tokenizers

import tokenflow
from benchmarks.harness import Bench, Entry
from tests.adapting.models import EMBEDDING, HEAD, add_llama, read, weights, write
from tests.algorithms.material import counted, documents, trained
from tests.shards.corpus import contents
from tokenflow import Text, TokenflowError, Tokenizer

TEXTS = [text.replace("a", "u").replace(" <|endoftext|>", "") for text in documents(3, 20)]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} the {{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}assistant the{% endif %}"
)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    trained(counted(), vocab_size=900).export(folder)
    config = folder / "tokenizer_config.json"
    write(config, read(config) | {"chat_template": TEMPLATE})
    return folder


@pytest.fixture
def source(base, tmp_path):
    return shutil.copytree(base, tmp_path / "source")


def peer_of(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def unreachable(peer):
    added = peer.get_added_tokens_decoder()
    return {
        text
        for text, id in peer.get_vocab().items()
        if id not in added and [token.id for token in peer.model.tokenize(text)] != [id]
    }


def check(source, out, texts):
    """What holds for any adapted model, by the libraries that read it."""
    old, new, id_map = peer_of(source), peer_of(out), read(out / "id_map.json")
    ours, rows = Tokenizer.load(out), read(out / "config.json")["vocab_size"]
    assert len(id_map) == ours.vocab_size == new.get_vocab_size() <= rows
    kept = {id: was for id, was in enumerate(id_map) if was is not None}
    assert all(new.id_to_token(id) == old.id_to_token(was) for id, was in kept.items())
    for text in texts:
        ids = new.encode(text, add_special_tokens=False).ids
        assert (ids, ours.decode(ids)) == (ours.encode(text), text)
    assert unreachable(new) <= {text for text in new.get_vocab() if text.startswith("<0x")} | {
        text for text in map(old.id_to_token, kept.values()) if len(old.model.tokenize(text)) > 1
    }
    before, after = weights(source), weights(out)
    assert before.keys() == after.keys()
    for name, tensor in after.items():
        if name not in (EMBEDDING, HEAD):
            assert np.array_equal(tensor, before[name])
            continue
        assert (len(tensor), tensor.dtype) == (rows, before[name].dtype)
        assert np.array_equal(tensor[list(kept)], before[name][list(kept.values())])
        assert tensor[len(id_map) :].any(axis=1).all()
        for id in set(range(len(id_map))) - kept.keys() - new.get_added_tokens_decoder().keys():
            pieces = [token.id for token in old.model.tokenize(new.id_to_token(id))]
            assert np.allclose(tensor[id], before[name][pieces].mean(0), atol=3e-3)
    return old, new, id_map


def test_pruning_keeps_what_the_text_and_the_configs_need(cli, source, tmp_path):
    add_llama(source, sharded=True, dtype="float16")
    named = {"eos_token_id": [899, 890], "bad_words_ids": [[880, 5]], "max_length": 895}
    write(source / "generation_config.json", named)
    (source / "LICENSE").write_text("terms")
    (text := tmp_path / "text.txt").write_text("".join(TEXTS))
    untouched, out = contents(source), tmp_path / "out"
    done = cli("adapt", source, text, "-o", out, "--prune-to", 400)
    assert done.returncode == 0, done.stderr
    assert f"{2 * 8 * (900 - 448):,} or" in done.stdout + done.stderr
    assert "Train it further" in done.stdout + done.stderr
    assert contents(source) == untouched
    old, new, id_map = check(source, out, TEXTS)
    assert len(id_map) == 400
    same = [old.encode(word).ids for word in TEXTS[0].split()]
    same = [ids for ids in same if set(ids) <= set(id_map) and max(ids) > 255]
    assert len(same) > 10
    assert all([id_map[id] for id in new.encode(old.decode(ids)).ids] == ids for ids in same)
    assert read(out / "generation_config.json") == named | {
        "eos_token_id": [399, id_map.index(890)],
        "bad_words_ids": [[id_map.index(880), 5]],
    }
    assert read(out / "config.json")["eos_token_id"] == 399
    sizes = sum(tensor.nbytes for tensor in weights(out).values())
    assert read(out / "model.safetensors.index.json")["metadata"]["total_size"] == sizes
    assert (out / "LICENSE").read_text() == "terms"
    chat = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "a"}]
    was, now = (Tokenizer.load(folder).encode_chat(chat).ids for folder in (source, out))
    assert [id_map[id] for id in now] == was.tolist()
    assert "--overwrite" in cli("adapt", source, text, "-o", out, "--add", 5).stderr
    assert cli("adapt", source, "-o", out, "--add-token=xy", "--overwrite").returncode == 0
    assert len(check(source, out, ["axyb"])[2]) == 901


@pytest.mark.parametrize("prune_to", [None, 500])
def test_new_tokens_are_the_mean_of_their_pieces(source, tmp_path, prune_to):
    add_llama(source, rows=1024, tied=not prune_to)
    out = tmp_path / "out"
    ours = tokenflow.adapt(source, Text(*TEXTS), out, prune_to=prune_to, add=100, add_tokens="<b>")
    old, new, id_map = check(source, out, TEXTS)
    assert len(id_map) == (prune_to or 900) + 101
    assert read(out / "config.json")["vocab_size"] == (640 if prune_to else 1024)
    assert len(new.encode(TEXTS[0])) < len(old.encode(TEXTS[0]))
    assert ours.encode("<b>") == [len(id_map) - 1]


def test_bf16_rows_are_copied_or_rounded_to_the_nearest(source, tmp_path):
    def floats(stored):
        return (stored.astype("<u4") << 16).view("<f4")

    rows = np.random.default_rng(1).normal(size=(900, 8)).astype("<f4").view("<u2")[:, 1::2].copy()
    file = add_llama(source, tied=True, **{EMBEDDING: rows}) / "model.safetensors"
    # NumPy has no bf16, so the header is edited. It keeps its length by giving up a letter.
    data = file.read_bytes().replace(b'"U16"', b'"BF16"', 1).replace(b'"pt"', b'"p"', 1)
    file.write_bytes(data)
    tokenflow.adapt(source, Text(*TEXTS), out := tmp_path / "out", prune_to=500, add=50)
    old, new, after = peer_of(source), peer_of(out), weights(out)[EMBEDDING]
    assert np.array_equal(after[:500], rows[read(out / "id_map.json")[:500]])
    for id in range(500, 550):
        pieces = [token.id for token in old.model.tokenize(new.id_to_token(id))]
        mean = floats(rows[pieces]).mean(0)
        below, ours, above = (abs(floats(after[id].astype(int) + n) - mean) for n in (-1, 0, 1))
        assert not (below < ours).any()
        assert not (above < ours).any()


def test_a_model_on_the_hub_keeps_its_code_and_its_habits(source, tmp_path, monkeypatch, caplog):
    def download(model, file):
        (cache := tmp_path / "cache").mkdir(exist_ok=True)
        return shutil.copy(source / file, str(cache)) if (source / file).exists() else None

    monkeypatch.setattr("tokenflow.interchange.hub.find", download)
    config, side = add_llama(source) / "config.json", source / "tokenizer_config.json"
    write(config, read(config) | {"auto_map": {"AutoModel": "modeling.Own"}})
    (source / "modeling.py").write_text("from .layers import Layer")
    (source / "layers.py").write_text("from .modeling import Own")
    rare = Tokenizer.load(source).decode([898])
    template = f"{{% if tools %}}{rare}<|endoftext|>{{% endif %}}{TEMPLATE}"
    write(side, read(side) | {"tokenizer_class": "LlamaTokenizerFast", "chat_template": template})
    out = tmp_path / "out"
    ours = tokenflow.adapt("hf://own/model", {"a": 1}, out, prune_to=300, add_tokens="naïve")
    assert {path.name for path in out.glob("*.py")} == {"modeling.py", "layers.py"}
    assert read(out / "tokenizer_config.json")["padding_side"] == "left"
    assert len(ours.encode(rare)) == 1
    assert peer_of(out).decode(ours.encode("naïve")) != "naïve"
    assert caplog.messages[0].startswith("transformers will decode the added token 'naïve' wrongly")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_checkpoint(command, source, tmp_path):
    large = {f"model.layers.0.{name}": np.zeros(200_000_000, np.uint8) for name in "ab"}
    bench, peaks = Bench(None, tmp_path, 1, 1), []
    for more in ({}, large):
        adapt = [*command, "adapt", add_llama(source, **more), "--add-token=xy", "-o", bench.out]
        peaks.append(bench.measure(Entry("adapt", adapt)).peak_bytes)
    assert (bench.out / "model.safetensors").stat().st_size > 400_000_000
    assert peaks[1] < peaks[0] + 50_000_000


def quantized(folder):
    write(folder / "config.json", read(folder / "config.json") | {"quantization_config": {"b": 4}})


def pickled(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def cut_short(folder):
    (file := folder / "model.safetensors").write_bytes(file.read_bytes()[:-1])


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (quantized, {}, "quantized"),
        (lambda f: add_llama(f, **{HEAD: np.zeros((900, 8), "i1")}), {}, "lm_head.weight is quant"),
        (lambda f: add_llama(f, logits_bias=np.zeros((1, 900), "f4")), {}, "logits_bias"),
        (lambda f: add_llama(f, **{EMBEDDING: np.zeros((908, 8), "f4")}), {}, "shape .908, 8"),
        (None, {"add_tokens": "é"}, "'é' cannot be added"),
        (pickled, {}, "pytorch_model.bin, a pickle"),
        (cut_short, {}, "model.safetensors"),
        (lambda f: (f / "config.json").unlink(), {}, "train --extend"),
        (None, {"output": ""}, "never written to"),
        (None, {"output": "inner"}, "never written to"),
        (None, {"prune_to": 100}, "too small"),
        (None, {"prune_to": 1000}, "use --add"),
        (None, {"prune_to": None}, "Say what to change"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(source, spoil, options, message):
    add_llama(source)
    if spoil:
        spoil(source)
    options = {"output": "../out", "prune_to": 400} | options
    untouched, out = contents(source), source / options.pop("output")
    with pytest.raises(TokenflowError, match=message):
        tokenflow.adapt(source, {"the": 1}, out, **options)
    assert contents(source) == untouched
    assert not (source.parent / "out/config.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gemma3", "mistral-7b-json"])
def test_sentencepiece_style_tokenizers(families, tmp_path, family, caplog):
    source, out = add_llama(shutil.copytree(families / family, tmp_path / "m")), tmp_path / "out"
    texts = [text.replace("ß", "ᚠ𓀀") for text in TEXTS]
    tokenflow.adapt(source, Text(*texts), out, prune_to=8000, add=200, add_tokens="<tag>")
    old, new, id_map = check(source, out, texts)
    assert len(id_map) == 8201
    is_lossy = new.decode(new.encode("<tag>.").ids) != "<tag>."
    assert ("puts a space after" in caplog.text) == is_lossy
    assert len(new.encode(texts[0])) < 0.9 * len(old.encode(texts[0]))
    assert id_map[new.encode("a").ids[0]] == old.encode("a").ids[0]  # the marker in front
