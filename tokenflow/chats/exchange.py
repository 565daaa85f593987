"""What a job and the processes that render for it send each other. Only those load Jinja."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from tokenflow.chats.messages import BadChatError


@dataclass(frozen=True)
class Style:
    """All that decides how a conversation is written, and what of it is trained."""

    templates: Mapping[str, str]  # by name
    markers: Mapping[str, str]  # bos_token and the like, as variables
    special: Sequence[str]  # the tokens that only the template writes
    around_bare: tuple[str, str]  # the markers of a prompt and completion that take no template
    today: date
    train_on: str
    allow_special: bool = False  # whether a message may write them too


@dataclass
class Rendered:
    """Some rows. Each gave one text, or two if it is a pair, or none if it is bad."""

    text: bytearray = field(default_factory=bytearray)
    # The lengths of the pieces of `text`, of which every second one is trained.
    pieces: "array[int]" = field(default_factory=partial(array, "q"))
    ends: list[int] = field(default_factory=list)  # of each text
    rows: list[int] = field(default_factory=list)  # that each text is from
    typed: dict[int, list[int]] = field(default_factory=dict)  # by text: where such markers begin
    bad: dict[int, BadChatError] = field(default_factory=dict)  # by row
    notes: dict[int, set[str]] = field(default_factory=dict)  # by row

    def add(self, row: int, sides: list[tuple[list[bytes], list[int]]], notes: set[str]) -> None:
        for pieces, markers in sides:
            if markers:
                self.typed[len(self.rows)] = markers
            self.text += b"".join(pieces)
            self.pieces.extend(map(len, pieces))
            self.ends.append(len(self.text))
            self.rows.append(row)
        if notes:
            self.notes[row] = notes

    def extend(self, other: "Rendered", first_row: int) -> None:
        self.typed |= {len(self.rows) + text: own for text, own in other.typed.items()}
        self.bad |= {first_row + row: own for row, own in other.bad.items()}
        self.notes |= {first_row + row: own for row, own in other.notes.items()}
        self.rows += [first_row + row for row in other.rows]
        self.ends += [len(self.text) + end for end in other.ends]
        self.text += other.text
        self.pieces += other.pieces
