"""The three forms of the output. `docs/tagging.md` defines them."""

import codecs
import csv
import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from ovczsl.errors import OvczslError
from ovczsl.tables import escaped

FORMAT_VERSION = 1
_PAIR_COLUMNS = {"attribute": "string", "object": "string", "score": "double"}
# Bounds the memory that writing Parquet takes.
_CELLS_PER_GROUP = 2**14

Rows = Iterator[dict[str, Any]]
# Also takes the number of pairs in a row.
Writer = Callable[[BinaryIO, Rows, int], None]


def writer_for(out: Path) -> Writer:
    writers = {".csv": _write_csv, ".jsonl": _write_lines, ".ndjson": _write_lines, ".parquet": _write_parquet}
    if out.suffix.lower() not in writers:
        raise OvczslError(f"The name {out.name!r} gives no format. End it with .csv, .jsonl or .parquet.")
    return writers[out.suffix.lower()]


def _write_lines(file: BinaryIO, rows: Rows, _: int) -> None:
    file.writelines(json.dumps(row | {"format_version": FORMAT_VERSION}).encode() + b"\n" for row in rows)


def _write_csv(file: BinaryIO, rows: Rows, top_k: int) -> None:
    writer = csv.DictWriter(codecs.getwriter("utf-8")(file), _columns(top_k))
    writer.writeheader()
    for row in map(_flat, rows):
        writer.writerow({name: escaped(cell) if isinstance(cell, str) else cell for name, cell in row.items()})


def _write_parquet(file: BinaryIO, rows: Rows, top_k: int) -> None:
    import pyarrow
    from pyarrow import parquet

    schema = pyarrow.schema(_columns(top_k))
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(map(_flat, islice(rows, _CELLS_PER_GROUP // len(schema)))):
            writer.write_table(pyarrow.Table.from_pylist(group, schema))


def _columns(top_k: int) -> dict[str, str]:
    """With their Parquet types."""
    pairs = {f"{name}_{rank}": kind for rank in range(1, top_k + 1) for name, kind in _PAIR_COLUMNS.items()}
    return {"image": "string", **pairs, "match": "double", "error": "string", "format_version": "int32"}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    ranked = enumerate(row["predictions"], start=1)
    return {
        "image": row["image"],
        **{f"{name}_{rank}": pair[name] for rank, pair in ranked for name in _PAIR_COLUMNS},
        "match": row["match"],
        "error": row["error"] and row["error"]["message"],
        "format_version": FORMAT_VERSION,
    }
