"""A tokenizer's model and splitting in a few words, even where it is stored as another's file."""

import json

from tokenflow.encoding.foreign import sentencepiece
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Json
from tokenflow.vocabulary.spec import TokenizerSpec


def model_and_splitting(spec: TokenizerSpec) -> tuple[str, Json]:
    if spec.foreign and isinstance(spec.foreign.native, TokenizerSpec):
        return model_and_splitting(spec.foreign.native)
    if not spec.foreign:
        splitting = spec.splitting.to_saved() | {"pattern": spec.splitting.pattern}
        return f"byte-level {spec.algorithm}, encoder {spec.encoder}", splitting
    if spec.encoder == "sentencepiece":
        model = sentencepiece.load(spec.foreign.source)
        return spec.algorithm, {"dummy_prefix": model.normalize("a").startswith("▁")}
    document = json.loads(spec.foreign.source)
    return spec.algorithm + " with byte fallback" * bool(document["model"].get("byte_fallback")), {
        key: " + ".join(step["type"] for step in steps_of(document.get(key))) or "none"
        for key in ("normalizer", "pre_tokenizer")
    }
