"""What became of each source, as tables for a plan, a summary and a report alike."""

from collections.abc import Mapping, Sequence

from tokenflow.report.terminal import aligned
from tokenflow.shards.manifest import Account, Manifest, Portion

Table = list[list[str]]  # its first row holds the headings
Splits = Mapping[str, Mapping[str | None, Portion]]  # by split, and then by source

_TITLES = {"train": "Training", "val": "Validation", "both": "Both splits"}


def of_manifest(manifest: Manifest) -> list[Table]:
    accounts = manifest.sources
    if any(account.splits for account in accounts):
        return of_accounts(accounts)
    counts: dict[str, dict[str | None, tuple[int, int]]] = {}
    if any(account.weight for account in accounts):  # an older mix, which tells only its totals
        counts["both"] = {own.name: (own.documents + own.repeats, own.tokens) for own in accounts}
    else:
        for shard in manifest.shards:
            documents, tokens = counts.setdefault(shard.split, {}).get(shard.source, (0, 0))
            counts[shard.split][shard.source] = (
                documents + shard.documents,
                tokens + shard.tokens - shard.padding,
            )
    splits = {split: _portions(own, manifest.ids.together) for split, own in counts.items()}
    return _tables(accounts, splits)


def of_accounts(accounts: Sequence[Account]) -> list[Table]:
    """Of accounts that have their `splits`."""
    splits: dict[str, dict[str | None, Portion]] = {}
    for account in accounts:
        for split, portion in (account.splits or {}).items():
            splits.setdefault(split, {})[account.name] = portion
    return _tables(accounts, splits)


def as_text(tables: Sequence[Table]) -> str:
    return "\n\n".join(map(aligned, tables))


def _portions(
    counts: Mapping[str | None, tuple[int, int]], together: int
) -> dict[str | None, Portion]:
    total = max(1, sum(tokens for _, tokens in counts.values()))
    return {
        name: Portion(documents=documents // together, tokens=tokens, share=tokens / total)
        for name, (documents, tokens) in counts.items()
    }


def _tables(accounts: Sequence[Account], splits: Splits) -> list[Table]:
    return [_records(accounts), *(_split(name, accounts, splits[name]) for name in sorted(splits))]


def _records(accounts: Sequence[Account]) -> Table:
    """Each row adds up: what was read was written, or skipped for one reason."""
    columns = {
        "Read": [own.records for own in accounts],
        "Written": [own.documents for own in accounts],
    }
    for reason in sorted({reason for own in accounts for reason in own.skipped}):
        columns[f"Skipped: {reason}" if len(columns) == 2 else reason] = [
            own.skipped.get(reason, 0) for own in accounts
        ]
    return _table("Records", accounts, {name: _counts(own) for name, own in columns.items()})


def _split(split: str, accounts: Sequence[Account], found: Mapping[str | None, Portion]) -> Table:
    portions = [found.get(own.name, Portion(documents=0, tokens=0, share=0)) for own in accounts]
    columns = {
        "Documents": _counts([own.documents for own in portions]),
        "Tokens": _counts([own.tokens for own in portions]),
        "Share": _shares([own.share for own in portions]),
    }
    if whole := sum(own.weight or 0 for own in accounts):
        columns["Weight"] = _shares([(own.weight or 0) / whole for own in accounts])
        if split != "val":
            columns["Passes"] = [*(f"{own.passes:#.3g}".rstrip(".") for own in accounts), ""]
        if split == "train":
            columns["Repeats"] = _counts([own.repeats for own in portions])
        if split != "both":
            columns["Not in mix"] = _counts([own.not_in_mix for own in portions])
    return _table(_TITLES[split], accounts, columns)


def _counts(values: Sequence[int]) -> list[str]:
    return [f"{value:,}" for value in (*values, sum(values))]


def _shares(values: Sequence[float]) -> list[str]:
    return [*(f"{value:.1%}" for value in values), ""]


def _table(title: str, accounts: Sequence[Account], columns: Mapping[str, list[str]]) -> Table:
    """Each column has a cell for each source, and then its total."""
    names = [*(account.name or "input" for account in accounts), "Total"]
    rows = [list(row) for row in zip(names, *columns.values(), strict=True)]
    return [[title, *columns], *(rows if len(accounts) > 1 else rows[:1])]
