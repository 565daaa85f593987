"""Applying --join, --where and --exclude-ids to the records of a Part."""

from collections import Counter

import numpy as np
import pyarrow as pa

from tokenflow.errors import DataError
from tokenflow.ragged import Array
from tokenflow.rules import conditions, syntax
from tokenflow.settings import Reading
from tokenflow.sources import formats, schemas, side_tables
from tokenflow.sources.formats.helpers import names
from tokenflow.sources.formats.helpers.unicode import strings
from tokenflow.sources.part import File, Records, Side, Sides
from tokenflow.sources.shelf import Shelf
from tokenflow.sources.side_tables import Keyed, Mirror, as_keys, values_of
from tokenflow.storage.arrow import to_arrow


class Filter:
    """Give it each of a Part's Records in turn, with its `columns`, and then call `finish`."""

    def __init__(self, file: File, reading: Reading, shelf: Shelf) -> None:
        self.file, self.reading, sides = file, reading, file.sides or Sides("", (), ())
        keyed = () if sides.by_row else sides.joined
        tables, self.excluded = side_tables.keyed(keyed, sides.excluded, reading, shelf)
        mirrors = [Mirror(file, side, reading) for side in sides.joined if sides.by_row]
        readers: list[Keyed | Mirror] = [*tables, *mirrors]
        self.joined = list(zip(sides.joined, readers, strict=True))
        self.offered = {name for side in sides.joined for name in side.columns}
        own = set(syntax.columns_in(reading.where)) - self.offered
        own |= {side.key for side in sides.joined if side.key}
        own |= {reading.id_column} if reading.id_column and self.excluded else set()
        # Plain text has no column for a reader to find under another spelling.
        spelling = names.loose if formats.FORMATS[file.format].plain else str
        texts = {name for name in own if spelling(name) == spelling(reading.text_column)}
        self.texts = set() if reading.chat else texts
        self.columns = sorted(own - self.texts)

    def keep(self, records: Records, rows: Array, skipped: Counter[str]) -> Array:
        """Those of `rows` that the rules let through. The rest are counted in `skipped`.

        The records gain the columns that the side files have `offered`.
        """
        reading = self.reading
        columns = {name: values_of(records, name, self.file) for name in self.columns}
        columns |= {name: strings(records.texts) for name in self.texts}
        for side, table in self.joined:
            if isinstance(table, Mirror):
                more = table.next(len(records.texts))
                if side.key:
                    table.check_ids(columns[side.key], more[side.key])
            else:
                found = table.rows_of(columns[side.key])
                rows = self._matched(rows, found[rows] >= 0, side, columns[side.key], skipped)
                more = table.at(found)
            columns = more | columns
            records.columns = {**more, **records.columns}
        if reading.where:
            tested = {name: columns[name] for name in syntax.columns_in(reading.where)}
            if len(rows) < len(records.texts):
                tested = {name: column.take(to_arrow(rows)) for name, column in tested.items()}
            try:
                is_true, is_open = conditions.judge(syntax.parse(reading.where), tested)
            except conditions.WrongTypeError as error:
                raise schemas.refusal(self.file, reading, str(error)) from None
            skipped["filtered_on_null"] = int(is_open.sum())
            skipped["filtered"] = int((~is_true & ~is_open).sum())
            rows = rows[is_true]
        if self.excluded:
            is_listed = self.excluded.rows_of(columns[reading.id_column or ""])[rows] >= 0
            rows, skipped["excluded"] = rows[~is_listed], int(is_listed.sum())
        return rows

    def finish(self) -> None:
        for _, table in self.joined:
            if isinstance(table, Mirror):
                table.finish()

    def _matched(
        self, rows: Array, is_found: Array, side: Side, keys: pa.Array, skipped: Counter[str]
    ) -> Array:
        if is_found.all() or self.reading.join_missing == "keep":
            return rows
        if self.reading.join_missing == "drop":
            skipped["not_joined"] += int((~is_found).sum())
            return rows[is_found]
        key = as_keys(keys)[rows[np.argmin(is_found)]].as_py()
        others = " or the side files after it" * bool(side.files[1:])
        raise DataError(
            f"{self.file.name}: the {side.key} {key and key[:80]!r} is not in "
            f"{side.files[0].name}{others}. To go on, set --join-missing drop or keep."
        )
