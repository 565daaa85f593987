"""Adding up what became of a source's records."""

from collections import Counter
from dataclasses import asdict, dataclass, field

from tokenflow import sources
from tokenflow.console import log
from tokenflow.shards.history import essentials
from tokenflow.shards.manifest import Account, Manifest
from tokenflow.shards.mixing import Source
from tokenflow.sources.part import Ledger


@dataclass
class SourceTotals:
    source: Source
    ledger: Ledger = field(default_factory=Ledger)
    tokens: int = 0
    passes: float = 1.0
    repeats: int = 0

    def add(self, ledger: Ledger, tokens: int) -> None:
        self.ledger += ledger
        self.tokens += tokens

    def judge(self) -> None:
        """Refuse too many bad records, and warn of whatever else was odd or lost."""
        sources.account(self.ledger, self.source.reading)
        for note, count in self.ledger.noted.items():
            if not note.isidentifier():  # a reader's notes are names; a tokenizer's are phrases
                log.warning(f"The text held {note}: {count:,}.")

    def adjust(self, documents: int, tokens: int) -> None:
        """A mix takes so many more than there are, or fewer."""
        self.tokens += tokens
        if documents >= 0:
            self.repeats += documents
        else:
            self.ledger.documents += documents
            self.ledger.skipped["not_in_mix"] -= documents

    def account(self, base: Manifest | None) -> Account:
        """These totals, added to the same source's in `base`."""
        ledger, tokens = self.ledger, self.tokens
        bad_records = tuple(map(asdict, ledger.bad_records))
        for old in base.sources if base else ():
            if old.name == self.source.name:
                counts = Counter(old.skipped), Counter(old.noted)
                ledger += Ledger(old.records, old.documents, old.text_bytes, *counts)
                tokens += old.tokens
                bad_records = old.bad_records + bad_records
        return Account(
            name=self.source.name,
            reading=essentials(self.source.reading),
            weight=self.source.weight,
            records=ledger.records,
            documents=ledger.documents,
            text_bytes=ledger.text_bytes,
            skipped=dict(sorted((+ledger.skipped).items())),
            noted=dict(sorted((+ledger.noted).items())),
            bad_records=bad_records,
            tokens=tokens,
            passes=self.passes,
            repeats=self.repeats,
        )
