"""A model's folder: opening it, changing its vocabulary, and writing it again."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from tokenflow import storage
from tokenflow.adapting import configs, grow, prune
from tokenflow.adapting.bpe_file import BpeFile
from tokenflow.adapting.checkpoint import Checkpoint, Renumbering
from tokenflow.algorithms.merging import token_counts
from tokenflow.chats.rows import dumps
from tokenflow.console import log
from tokenflow.counts import ChunkCounts
from tokenflow.errors import DataError, TokenflowError, UsageError
from tokenflow.interchange import loading, side_files
from tokenflow.interchange.common import Json, read_json, reading
from tokenflow.interchange.side_files import PROCESSOR
from tokenflow.ragged import Ragged
from tokenflow.settings import ChatSettings
from tokenflow.settings.adapting import Adapting
from tokenflow.tokenizer import Tokenizer, chat_encoder
from tokenflow.vocabulary.alphabet import spell

ID_MAP = "id_map.json"
_ROW_MULTIPLE = 64  # which GPUs multiply fastest
# Files that say nothing of ids, and that the model needs or its licence asks for.
_COPIED = ("preprocessor_config.json", "processor_config.json", "LICENSE", "NOTICE")
_ALSO_COPIED = re.compile(r"(LICEN[CS]E|NOTICE|USE_POLICY).*|.*\.py|.*processor_config\.json")
_PAD_LEFT = ("Llama", "CodeLlama", "Gemma", "Cohere")  # tokenizers' classes in transformers


@dataclass(frozen=True)
class Adapted:
    tokenizer: Tokenizer
    file: BpeFile
    renumbering: Renumbering


class Model:
    """Opening one refuses all that would go wrong later."""

    def __init__(self, name: str) -> None:
        self.name = name
        path, self._beside = loading.locate(name)
        if not (config := self._beside(configs.MAIN)) or name.endswith(path.rpartition("/")[2]):
            raise UsageError(
                f"{name} is not a model's folder with a {configs.MAIN}. "
                "To extend a tokenizer alone, use `tokenflow train --extend`."
            )
        self.folder = config.rpartition("/")[0]
        found = ((file, self._beside(file)) for file in configs.NAMES)
        self._configs = {file: read_json(path) for file, path in found if path}
        main = self._configs[configs.MAIN]
        if any(
            own.get("quantization_config") or own.get("quantization")
            for own in configs.sections(main)
        ):
            raise UsageError(f"The weights of {name} are quantized. Adapt the original model.")
        if not isinstance(rows := configs.rows_of(main), int):
            raise DataError(f"{config} states no vocab_size, so this is no language model.")
        self.tokenizer = Tokenizer.load(name)
        self.file = BpeFile.of(self.tokenizer, name)
        self.checkpoint = Checkpoint(name, self._beside, rows, configs.other_sizes(main))
        self._named = self._ids_in_configs()

    def check(self, settings: Adapting) -> None:
        if (settings.prune_to or 0) > len(self.file.ids):
            raise UsageError(
                f"--prune-to {settings.prune_to} is more than the {len(self.file.ids):,} tokens "
                f"of {self.name}. To grow it, use --add."
            )
        with_them = self.tokenizer.with_tokens(settings.add_tokens)
        for text in settings.add_tokens:
            self._check_added(text, with_them)

    def _check_added(self, text: str, tokenizer: Tokenizer) -> None:
        """Hugging Face's library mistreats some added tokens, and the new model will use it."""
        remedy = "Tokens that --add learns have no such fault."
        if not self.file.is_byte_level:
            if tokenizer.decode(tokenizer.encode(f"{text}.")).endswith(f"{text} ."):
                log.warning(f"This tokenizer puts a space after an added {text!r}. {remedy}")
        elif not text.isascii() and set(text) <= set(spell(bytes(range(256)))):
            if text in self.file.ids:
                raise UsageError(f"{text!r} cannot be added: tokenizer.json spells a token so.")
            log.warning(f"transformers will decode the added token {text!r} wrongly. {remedy}")

    def adapted(self, counts: ChunkCounts, settings: Adapting) -> Adapted:
        old, new = self.tokenizer, Ragged.from_bytes([])
        file, kept = self.file, list(range(old.vocab_size))
        if settings.prune_to:
            used = token_counts(file.encode(counts.chunks), counts.counts, old.vocab_size)
            named = {*self._named, *self._ids_in_tokenizer()}
            file = file.only(kept := prune.kept_ids(file, used, settings.prune_to, named))
        if settings.add:
            file, new = grow.grown(file, counts, settings.add)
            if len(new) < settings.add:
                log.warning(f"The text gave only {len(new):,} new tokens. Give it more text.")
        new_id = dict(zip(kept, range(len(kept)), strict=True)).get
        processor = configs.renumbered_processor(file.document.get(PROCESSOR), new_id)
        tokenizer = replace(
            file.tokenizer(post_processor=processor),
            bos_token=old.bos_token,
            eos_token=old.eos_token,
            carried=self._class_defaults()
            | old.carried
            | ({PROCESSOR: processor} if processor else {}),
        ).with_tokens(settings.add_tokens)
        asked = [t.text.encode() for t in tokenizer.vocabulary.added if t.id >= len(file.texts)]
        pieces = self.file.encode(Ragged.from_bytes([*new.to_bytes(), *asked]))
        rows = -(-tokenizer.vocab_size // _ROW_MULTIPLE) * _ROW_MULTIPLE
        rows = rows if settings.prune_to else max(rows, self.checkpoint.rows)
        return Adapted(tokenizer, file, Renumbering(kept, pieces, rows))

    def write(self, adapted: Adapted, folder: str) -> None:
        kept, pieces = adapted.renumbering.kept, adapted.renumbering.pieces
        numbers = {old: new for new, old in enumerate(kept)}
        if lacking := sorted(self._named - numbers.keys()):
            log.warning(f"The configs name the id {lacking[0]}, which is no token. It is null now.")
        adapted.tokenizer.export(folder)
        self.checkpoint.write(folder, adapted.renumbering)
        # A token that was pruned and then learned again has its old row.
        again = [own.item() if len(own) == 1 and own[0] not in numbers else None for own in pieces]
        files = {ID_MAP: json.dumps([*kept, *again]).encode() + b"\n"}
        for file, config in self._configs.items():
            changed = configs.renumbered(config, numbers.get, adapted.renumbering.rows)
            files[file] = side_files.dumps(changed)
        for file, data in (self._copied() | files).items():
            storage.write(storage.join(folder, file), data)

    def _copied(self) -> dict[str, bytes]:
        """A model on the Hub is not listed, so its code is found by what imports it."""
        classes = json.dumps(self._configs[configs.MAIN].get("auto_map"))
        names = [f"{module}.py" for module in re.findall(r'"(\w+)\.\w+"', classes)]
        names += [*_COPIED, *filter(_ALSO_COPIED.fullmatch, storage.names_in(self.folder))]
        files = {}
        for name in names:
            if name not in files and (path := self._beside(name)) and not storage.is_folder(path):
                files[name] = data = storage.read(path)
                names += [f"{own.decode()}.py" for own in re.findall(rb"from \.(\w+) import", data)]
        return files

    def _class_defaults(self) -> Json:
        """What the old tokenizer's class supplied, and the new one's plain class would not."""
        named = str(read_json(self._beside(side_files.CONFIG)).get("tokenizer_class"))
        side = {"padding_side": "left"} if named.startswith(_PAD_LEFT) else {}
        # Or transformers 4 adds token_type_ids, which `generate` refuses.
        return side | {"model_input_names": ["input_ids", "attention_mask"]}

    def _ids_in_configs(self) -> set[int]:
        ids: set[int] = set()
        for file, config in self._configs.items():
            with reading(storage.join(self.folder, file)):
                configs.renumbered(config, ids.add)
        return ids

    def _ids_in_tokenizer(self) -> Iterator[int]:
        """Those that its files name, and those that its chat template writes."""
        tokenizer, document, ids = self.tokenizer, self.file.document, [self.tokenizer.eos_id]
        configs.renumbered_processor(document.get(PROCESSOR), ids.append)
        names = [*side_files.named_tokens(tokenizer.carried), document["model"].get("unk_token")]
        with suppress(TokenflowError):  # there may be no template, or none that can be run
            encoder = chat_encoder(tokenizer, ChatSettings())
            ids += encoder.encode(list(map(dumps, _SOME_CHATS)), Counter()).ids.rows.flat.tolist()
        return (id for id in (*ids, *map(self.file.ids.get, names)) if id is not None)


_ROUND = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "a"}]
_TOOL = {"name": "a", "description": "a", "parameters": {"type": "object", "properties": {}}}
_TOOLS = [{"type": "function", "function": _TOOL}]
_CALL = {"id": "a" * 9, "type": "function", "function": {"name": "a", "arguments": {}}}
_USE = [
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "name": "a", "tool_call_id": _CALL["id"], "content": "a"},
]
_SOME_CHATS: list[Json] = [  # a template may refuse any of them
    {"messages": _ROUND * 2},
    {"messages": [{"role": "system", "content": "a"}, *_ROUND]},
    {"messages": _ROUND, "tools": _TOOLS},
    {"messages": [_ROUND[0], *_USE, _ROUND[1]], "tools": _TOOLS},
]
