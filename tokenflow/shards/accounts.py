"""Adding up what became of a source's records."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from itertools import chain

from tokenflow import sources
from tokenflow.console import log, plural
from tokenflow.errors import DataError
from tokenflow.shards.history import essentials
from tokenflow.shards.manifest import Account, Manifest, Portion, Split
from tokenflow.shards.mixing import Source, count_passes
from tokenflow.sources.part import Ledger


@dataclass
class SourceTotals:
    source: Source
    ledger: Ledger = field(default_factory=Ledger)
    documents: Counter[Split] = field(default_factory=Counter)  # before any mix
    tokens: Counter[Split] = field(default_factory=Counter)
    passes: float = 1.0  # how often a mix takes the training documents
    gained: Counter[Split] = field(default_factory=Counter)  # documents, by a mix; or lost

    def judge(self) -> None:
        """Refuse too many bad records, and warn of whatever else was odd or lost."""
        sources.account(self.ledger, self.source.reading)
        for note, count in self.ledger.noted.items():
            if not note.isidentifier():  # a reader's notes are names; a tokenizer's are phrases
                log.warning(f"The text held {note}: {count:,}.")

    def take(self, split: Split, documents: int, tokens: int) -> None:
        """A mix holds so many, which may be more than there are."""
        self.gained[split], self.tokens[split] = documents - self.documents[split], tokens

    def account(self, everyone: Collection["SourceTotals"], base: Manifest | None) -> Account:
        """These totals, added to the same source's in `base`."""
        left_out, tokens = (-self.gained).total(), self.tokens.total()
        ledger = self.ledger + Ledger(documents=-left_out, skipped=Counter(not_in_mix=left_out))
        bad_records = tuple(map(asdict, chain(ledger.bad_records, *ledger.bad_chats.values())))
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
            repeats=(+self.gained).total(),
            splits=self.portions(everyone) if self.source.weight else None,
        )

    def portions(self, everyone: Collection["SourceTotals"]) -> dict[Split, Portion]:
        return {
            split: Portion(
                documents=self.documents[split] + self.gained[split],
                tokens=self.tokens[split],
                share=self.tokens[split] / max(1, sum(own.tokens[split] for own in everyone)),
                repeats=max(0, self.gained[split]),
                not_in_mix=max(0, -self.gained[split]),
            )
            for split in sorted(self.documents)
        }


Totals = Mapping[str | None, SourceTotals]


def passes_in(totals: Totals, split: Split, budget: int | None = None) -> dict[str | None, float]:
    """How often a mix takes each source that has documents in a split."""
    weights = {name: own.source.weight or 0 for name, own in totals.items()}
    return count_passes(weights, {name: own.tokens[split] for name, own in totals.items()}, budget)


def settle_passes(totals: Totals, budget: int | None) -> None:
    if empty := [name for name, own in totals.items() if not own.tokens["train"]]:
        raise DataError(f"Source {empty[0]} has no training documents to mix.")
    for name, passes in passes_in(totals, "train", budget).items():
        totals[name].passes = passes


def warn_of_shortfalls(found: Totals, mixed: Totals) -> None:
    for name, own in found.items():
        if (tokens := mixed[name].tokens["train"]) < 0.9 * (
            due := own.passes * own.tokens["train"]
        ):
            log.warning(
                f"Source {name} has {plural(tokens, 'token')} in the mix, not {due:,.0f}: "
                "only whole documents are taken, and they are long for its share."
            )
    if passes := passes_in(found, "val"):
        for name, own in found.items():
            if mixed[name].tokens["val"] <= 0.9 * passes.get(name, 0) * own.tokens["val"]:
                log.warning(
                    f"Source {name} has too few validation documents to make up its share. "
                    "Raise --val-fraction."
                )


def nothing_left(totals: Collection[SourceTotals]) -> DataError:
    skipped = sum((own.ledger.skipped for own in totals), Counter[str]())
    reasons = ", ".join(f"{n:,} as {why.replace('_', ' ')}" for why, n in skipped.most_common())
    detail = f" ({reasons})" * bool(reasons)
    return DataError(f"The inputs hold no documents: every record is empty or was skipped{detail}.")
