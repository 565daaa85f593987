"""The tokenizer that users hold."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.console import log
from tokenflow.encoding.decoding import Decoder, ForeignStreamDecoder, Ids, StreamDecoder
from tokenflow.encoding.foreign.huggingface import HuggingFaceEngine
from tokenflow.encoding.foreign.sentencepiece import SentencePieceEngine
from tokenflow.errors import DataError, UsageError, suggest
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings import ChatSettings, Encoding, Templating, keywords
from tokenflow.settings.base import Settings
from tokenflow.settings.chatting import Chatting
from tokenflow.settings.signatures import takes
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec

if TYPE_CHECKING:
    from tokenflow.encoding.chats import Chat, ChatEncoder
    from tokenflow.encoding.foreign import ForeignEngine
    from tokenflow.encoding.marking import Marker
    from tokenflow.encoding.native import TextEncoder

AllowedSpecial = str | Collection[str]  # "none", "all", "none_raise", or the tokens themselves


@dataclass(frozen=True, eq=False, repr=False)
class Tokenizer(TokenizerSpec):
    """Turns text into ids and back. It never changes, and threads may share one."""

    @staticmethod
    def load(
        location: storage.Location | Any,
        *,
        pattern: str | None = None,
        normalize: str | None = None,
        special_tokens: Mapping[str, int | None] | Iterable[str] = (),
    ) -> Tokenizer:
        """Load a folder, a file, a Hugging Face model by name, or another library's tokenizer.

        A .tiktoken file needs `pattern`, and Qwen's also needs `normalize="nfc"`.
        """
        from tokenflow.interchange import loading

        return from_spec(loading.load(location, pattern, special_tokens, normalize))

    def export(self, location: storage.Location, to: str = "hf", *, force: bool = False) -> None:
        """Write another tool's files, which give the same ids; or refuse with the reason."""
        from tokenflow.interchange import exporting

        exporting.export(self, storage.absolute(location), to, force)

    def save(self, folder: storage.Location) -> None:
        """Write tokenflow.json, vocabulary.txt for people to read, and what the model came with."""
        from tokenflow.interchange import exporting

        exporting.save(self, storage.absolute(folder))

    @cached_property
    def fingerprint(self) -> str:
        """The checksum of its tokenflow.json, which manifests record."""
        from tokenflow.interchange import tokenflow_json

        return tokenflow_json.fingerprint(self)

    def token_bytes(self, id: int) -> bytes:
        """One token, as it is stored."""
        return self.vocabulary.spellings[self._checked([id], ignore_unknown=False)[0]].tobytes()

    def encode(
        self,
        text: str | bytes,
        allowed_special: AllowedSpecial = "none",
        *,
        add_bos: bool = False,
        add_eos: bool = False,
    ) -> list[int]:
        """Text that spells a special token is ordinary text, unless `allowed_special` names it."""
        data = as_utf8(text)
        if allowed_special == "none" and not (add_bos or add_eos):
            short = self._engine.encode_short(data)
            if short is not None:
                return short
        ids = self.encode_batch([data], allowed_special, add_bos=add_bos, add_eos=add_eos)
        return ids.flat.tolist()

    def encode_batch(
        self,
        texts: Iterable[str | bytes] | Ragged,
        allowed_special: AllowedSpecial = "none",
        *,
        add_bos: bool = False,
        add_eos: bool = False,
        noted: Counter[str] | None = None,
    ) -> Ragged:
        """A row of uint32 ids for each text. Losses are counted in `noted`, or else warned of."""
        if isinstance(texts, str | bytes):
            raise UsageError("encode_batch takes a list of texts. For one text, use encode.")
        if not isinstance(texts, Ragged):
            texts = Ragged.from_bytes(map(as_utf8, texts))
        losses: Counter[str] = Counter() if noted is None else noted
        ids = self._engine.encode(texts, self._allowed(allowed_special, texts), losses)
        ids = Ragged(ids.values.astype(np.uint32, copy=False), ids.offsets)
        if noted is None:
            for what, count in losses.items():
                log.warning("The text held %s: %d.", what, count)
        if add_bos:
            ids = _marked(ids, self.bos_id, "bos")
        return _marked(ids, self.eos_id, "eos") if add_eos else ids

    def encode_with_offsets(
        self, text: str | bytes, allowed_special: AllowedSpecial = "none"
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and each token's span in `text`. Part of a character spans all of it."""
        if self._twin:
            return self._twin.encode_with_offsets(text, allowed_special)
        ids = self.encode(text, allowed_special)
        allowed = self._allowed(allowed_special, Ragged.from_bytes([]))
        if engine := self._foreign_engine:
            return ids, engine.spans(text, allowed, ids)
        data = as_utf8(text)
        decoder, numbers = Decoder(self.vocabulary, self.splitting), np.array(ids, np.int64)
        spelled, places = cast("TextEncoder", self._engine).as_spelled(data, allowed)
        if decoder.feed(numbers, final=True) != spelled:
            raise UsageError(
                "This tokenizer loses part of the text, so its tokens have no exact spans in it. "
                "Ask for the offsets of decode(encode(text)) instead."
            )
        first, last = decoder.spans(numbers)
        places = np.append(places, [[len(data), len(data)]], axis=0)
        starts = places[first, 0]
        stops = np.where(first < last, places[last - 1, 1], starts)
        if isinstance(text, str):
            # How many characters are begun before each byte. A marker may start at the very end.
            begun = offsets_of(np.frombuffer(data + b" ", np.uint8) & 0xC0 != 0x80)
            starts, stops = begun[starts + 1] - 1, begun[stops]
        return ids, list(zip(starts.tolist(), stops.tolist(), strict=True))

    @takes(ChatSettings)
    def encode_chat(
        self, messages: Any, tools: Any = None, **settings: Unpack[keywords.ChatSettings]
    ) -> Chat:
        """The ids of a conversation as the model's template writes it, and which are trained.

        `messages` is a list of them, or a whole row in any shape that `encode --chat` reads.
        """
        parsed = ChatSettings.parse(settings)
        return chat_encoder(self, parsed, parsed.chat_template).encode_one(messages, tools)

    def decode(self, ids: Ids, *, skip_special: bool = False, ignore_unknown: bool = False) -> str:
        """The text, with U+FFFD for bytes that are not UTF-8."""
        data = self.decode_bytes(ids, skip_special=skip_special, ignore_unknown=ignore_unknown)
        return data.decode(errors="replace")

    def decode_bytes(
        self, ids: Ids, *, skip_special: bool = False, ignore_unknown: bool = False
    ) -> bytes:
        """The text's bytes as they are, whether UTF-8 or not."""
        numbers = self._checked(ids, ignore_unknown, skip_special)
        if engine := self._foreign_engine:
            return engine.decode(numbers)
        return Decoder(self.vocabulary, self.splitting).feed(numbers, final=True)

    def stream_decoder(
        self, *, skip_special: bool = False, ignore_unknown: bool = False
    ) -> StreamDecoder | ForeignStreamDecoder:
        """An object whose `feed(ids)` and `finish()` give text, and never cut a character."""
        options: dict[str, Any] = {"skip_special": skip_special, "ignore_unknown": ignore_unknown}
        if self._foreign_engine:
            return ForeignStreamDecoder(partial(self.decode, **options))
        decoder = Decoder(self.vocabulary, self.splitting)
        return StreamDecoder(decoder, partial(self._checked, **options))

    @cached_property
    def _engine(self) -> TextEncoder | ForeignEngine:
        if self._foreign_engine:
            return self._foreign_engine
        from tokenflow.encoding.foreign.twin import TwinEncoder
        from tokenflow.encoding.native import TextEncoder
        from tokenflow.encoding.sampled import TextSampler

        if twin := self._twin:
            return TwinEncoder(twin.vocabulary, twin.splitting, twin.encoder)
        if self.sampling.strength is not None:
            return TextSampler(self.vocabulary, self.splitting, self.encoder, self.sampling)
        return TextEncoder(self.vocabulary, self.splitting, self.encoder)

    @cached_property
    def _marker(self) -> Marker:
        from tokenflow.encoding.marking import Marker

        return Marker(self)

    @cached_property
    def _chat_encoders(self) -> dict[Any, ChatEncoder]:
        return {}

    @cached_property
    def _twin(self) -> Tokenizer | None:
        """The byte-level tokenizer that another library's file amounts to, if there is one."""
        if not (self.foreign and isinstance(native := self.foreign.native, TokenizerSpec)):
            return None
        if later := self.vocabulary.added[self.foreign.own_added :]:
            native = replace(native, vocabulary=native.vocabulary.with_added(later))
        return from_spec(native)

    @cached_property
    def _foreign_engine(self) -> ForeignEngine | None:
        if not self.foreign or self._twin:
            return None
        engine = SentencePieceEngine if self.encoder == "sentencepiece" else HuggingFaceEngine
        return engine(self, self.foreign)

    @cached_property
    def _in_use(self) -> Array:
        """Whether each id has a token. The last item stands for all ids out of range."""
        return np.append(self.vocabulary.spellings.lengths > 0, False)

    @cached_property
    def _is_gapless(self) -> bool:
        return bool(self._in_use[:-1].all())

    def _checked(self, ids: Ids, ignore_unknown: bool, skip_special: bool = False) -> Array:
        given = np.asarray(ids)
        if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
            raise UsageError("Token ids must be one flat sequence of integers.")
        numbers = given.astype(np.int64, copy=False)
        in_range = 0 <= given.min(initial=0) <= given.max(initial=0) < self.vocab_size
        if self._is_gapless and not skip_special and in_range:
            return numbers
        keep = self._in_use[numbers.clip(-1, self.vocab_size)]
        if not (ignore_unknown or keep.all()):
            raise UsageError(
                f"The tokenizer has no id {given[~keep][0]} (its vocab_size is {self.vocab_size}). "
                "Check that it made these ids, or pass ignore_unknown=True."
            )
        if skip_special:
            keep &= ~np.isin(numbers, list(self.special_tokens.values()))
        return numbers if keep.all() else numbers[keep]

    def _allowed(self, allowed: AllowedSpecial, texts: Ragged) -> Collection[str]:
        if allowed == "none":
            return ()
        special = self.special_tokens
        if allowed == "all":
            return special
        if allowed == "none_raise":
            finder = re.compile(b"|".join(re.escape(token.encode()) for token in special))
            if special and (
                found := next(filter(None, map(finder.search, texts.to_bytes())), None)
            ):
                raise DataError(
                    f"The text holds the special token {found[0].decode()!r}. Pass allowed_special="
                    '"all" to encode it as that token, or "none" to encode it as ordinary text.'
                )
            return ()
        if isinstance(allowed, str):
            raise UsageError(
                'allowed_special takes "none", "all", "none_raise" or a collection of tokens.'
            )
        if unknown := [token for token in allowed if token not in special]:
            token = unknown[0]
            raise UsageError(f"{token!r} is not a special token.{suggest(token, special)}")
        return allowed

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"carried": {}} | state)
        if "source" in state:  # pickled as one of the classes that compat.py stands in for
            from tokenflow.interchange import tokenflow_json

            own = vars(self)
            own["foreign"] = Foreign(*(own.pop(part.name) for part in fields(Foreign)[:4]))
            # It is read again, since the kernels may run it now.
            own["foreign"] = tokenflow_json.loads(tokenflow_json.dumps(self), "A pickle").foreign


def from_spec(spec: TokenizerSpec) -> Tokenizer:
    tokenizer = object.__new__(Tokenizer)
    vars(tokenizer).update(vars(spec))  # with all that has been checked and worked out
    return tokenizer


def as_tokenizer(given: Tokenizer | storage.Location | Any) -> Tokenizer:
    return given if isinstance(given, Tokenizer) else Tokenizer.load(given)


def configured(tokenizer: Tokenizer, settings: Settings) -> Tokenizer:
    """The tokenizer as these settings would have it encode."""
    if file := settings.only(Templating).chat_template:
        from tokenflow.interchange import chat_style, side_files

        carried = side_files.with_templates(tokenizer.carried, chat_style.read_templates(file))
        tokenizer = replace(tokenizer, carried=carried)
    given = settings.only(Encoding).model_dump(exclude_defaults=True)
    return tokenizer.with_encoder(**given) if given else tokenizer


def chat_encoder(tokenizer: Tokenizer, settings: Chatting, file: str | None = None) -> ChatEncoder:
    """With the tokenizer's own templates, or with those in a file."""
    from tokenflow.encoding.chats import ChatEncoder
    from tokenflow.interchange import chat_style

    templates = chat_style.read_templates(file) if file else {}
    key = settings, *templates.items()
    if key not in (known := tokenizer._chat_encoders):
        style = chat_style.style_of(tokenizer, settings, templates)
        strays = chat_style.stray_markers(tokenizer, style)
        known[key] = ChatEncoder(tokenizer._marker, style, settings, strays)
    return known[key]


def encode_narrow(
    tokenizer: Tokenizer, texts: Ragged, noted: Counter[str], allow_special: bool = False
) -> Ragged:
    """Like `encode_batch`, but ids that were kept in 16 bits are not widened."""
    if not allow_special and (count := tokenizer._marker.finder.rows_with_any(texts)):
        noted["special_as_text"] += count
    return tokenizer._engine.encode(texts, tokenizer.special_tokens if allow_special else (), noted)


def as_utf8(text: str | bytes) -> bytes:
    if isinstance(text, bytes | bytearray):
        return bytes(text)
    if not isinstance(text, str):
        raise TypeError(f"Text must be str or bytes, not {type(text).__name__}.")
    try:
        return text.encode()
    except UnicodeEncodeError:
        log.warning("The text holds a surrogate, which UTF-8 cannot; it is encoded as U+FFFD.")
        return re.sub("[\ud800-\udfff]", "\ufffd", text).encode()


def _marked(ids: Ragged, marker: int | None, which: str) -> Ragged:
    if marker is None:
        raise UsageError(f"The tokenizer has no {which} token, so add_{which} has nothing to add.")
    places = ids.offsets[:-1] if which == "bos" else ids.offsets[1:]
    values = np.insert(ids.flat, places - ids.offsets[0], marker)
    return Ragged.from_lengths(values, ids.lengths + 1)
