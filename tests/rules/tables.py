"""A table with awkward values, and ways to save it."""

import csv
import json
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq


def some_rows(count=240):
    pick = random.Random(0).choice
    return [
        {
            "id": f"d{number}",
            "text": f"text {number} " + "é" * (number % 9),
            "score": pick([None, 0.1, 2.5, 3.0, 10.0, -1e-3]),
            "stars": pick([None, -2, 0, 3, 10, 2**53 + 1]),
            "language": pick([None, "en", "de", "EN", "it's", "a_b", "日本"]),
            "safe": pick([None, True, False]),
            "meta": pick([None, {"rank": None}, {"rank": 1}, {"rank": 20}]),
            "spans": pick([None, [], [[0, 5, 0.25]], [[0, 2, 0.75], [2, 5, 0.5]]]),
            "people": [None, [], [{"role": "user"}], [{"role": "system"}, None]][number % 4],
        }
        for number in range(count)
    ]


def write(path, rows, group=40):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=group)
    elif path.suffix == ".arrow":
        table = pa.Table.from_pylist(rows)
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 50)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.writer(file)
            writer.writerow("meta.rank" if name == "meta" else name for name in rows[0])
            writer.writerows(
                (value["rank"] if isinstance(value, dict) else value for value in row.values())
                for row in rows
            )
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def query(sql, **tables):
    """The first column of DuckDB's answer. Each table gets its row numbers as `n`."""
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as database:
        for name, rows in tables.items():
            numbered = [row | {"n": number} for number, row in enumerate(rows)]
            database.register(name, pa.Table.from_pylist(numbered))
        return [row[0] for row in database.execute(sql).fetchall()]
