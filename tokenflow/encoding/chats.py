"""From rows that hold conversations to ids and masks."""

import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tokenflow.chats import notes, workers
from tokenflow.chats.exchange import Style
from tokenflow.chats.messages import BadChatError
from tokenflow.chats.rows import dumps
from tokenflow.console import listed, log
from tokenflow.encoding.marking import UNSURE, Marker, Masked
from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings.chatting import Chatting


@dataclass(frozen=True, eq=False)
class Chat:
    """A conversation's ids, and for each whether it is trained."""

    ids: Array
    mask: Array


class Chats(NamedTuple):
    """Some rows. Each good one gave a conversation, or two if it is a pair."""

    ids: Masked
    texts: Ragged  # as the template wrote them
    rows: Array  # that each is from
    bad: dict[int, BadChatError]


class ChatEncoder:
    """Threads may share one."""

    def __init__(self, marker: Marker, style: Style, settings: Chatting, strays: set[str]) -> None:
        """`strays` are the markers of the template for which the tokenizer has no token."""
        self._marker, self._style = marker, pickle.dumps(style)
        self._longest, self._cuts = settings.longest_chat, settings.too_long == "cut"
        self._told: set[str] = set()
        self._strays = strays

    def encode(self, rows: Sequence[bytes], noted: Counter[str], cores: int = 1) -> Chats:
        done = workers.render(self._style, rows, cores)
        if written := {own for own in self._strays if own.encode() in done.text}:
            self._strays = self._strays - written
            log.warning(notes.STRAY_MARKERS.format(listed(sorted(written))))
        texts = Ragged(np.frombuffer(done.text, np.uint8), [0, *done.ends])
        marks = np.repeat(np.arange(len(done.pieces), dtype=np.uint8) % 2, done.pieces)
        ids = self._marker.encode(Masked(texts, marks), done.typed, noted)
        origins, bad, odd = np.array(done.rows, np.int64), done.bad, done.notes
        lengths, longest = ids.rows.lengths, self._longest or np.inf
        for text in np.flatnonzero(lengths > longest).tolist():
            if self._cuts:
                odd.setdefault(done.rows[text], set()).add("chat_cut")
            else:
                reason = f"it has {lengths[text]:,} tokens, and the limit is {longest:,}."
                bad.setdefault(done.rows[text], BadChatError("too_long", reason))
        if self._cuts and (lengths > longest).any():
            kept = np.arange(len(ids.mask)) - np.repeat(offsets_of(lengths)[:-1], lengths) < longest
            cut = Ragged.from_lengths(ids.rows.flat[kept], np.minimum(lengths, int(longest)))
            ids = Masked(cut, ids.mask[kept])
        largest = _largest_in_rows(ids)
        for text in np.flatnonzero(largest == UNSURE).tolist():
            reason = "the tokenizer loses some of its characters, so no mask for it is sure."
            bad.setdefault(done.rows[text], BadChatError("unmaskable", reason))
        for text in np.flatnonzero(largest == 0).tolist():
            reason = "no reply in it is trained."
            if lengths[text] > longest:
                reason = f"no reply begins in its first {longest:,} tokens."
            bad.setdefault(done.rows[text], BadChatError("nothing_trained", reason))
        noted.update(note for row, own in odd.items() if row not in bad for note in own)
        if len(good := np.flatnonzero(~np.isin(origins, list(bad)))) < len(origins):
            return Chats(ids.take(good), texts.take(good), origins[good], bad)
        return Chats(ids, texts, origins, bad)

    def encode_one(self, messages: Any, tools: Any) -> Chat:
        row = dict(messages) if isinstance(messages, Mapping) else {"messages": messages}
        noted: Counter[str] = Counter()
        chats = self.encode([dumps(row | {"tools": tools} if tools else row)], noted)
        if chats.bad:
            raise DataError(f"This chat cannot be used: {chats.bad[0]}")
        if len(chats.rows) > 1:
            raise UsageError("A preference pair is two chats. Give the messages of one at a time.")
        for note in sorted(noted.keys() - self._told):  # once, since this is called in loops
            self._told.add(note)
            warning = notes.WARNINGS.get(note, f"With {note.replace('_', ' ')}: {{}}.")
            log.warning(warning.format("this chat"))
        return Chat(chats.ids.rows.flat.copy(), chats.ids.mask.astype(bool))


def _largest_in_rows(ids: Masked) -> Array:
    lengths, padded = ids.rows.lengths, np.append(ids.mask, np.uint8(0))
    return np.maximum.reduceat(padded, offsets_of(lengths))[:-1] * (lengths > 0)
