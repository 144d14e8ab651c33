"""The forms of the output. `docs/tagging.md` defines them."""

import codecs
import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ovczsl.collection.tagging.workbook import Picture, write_workbook
from ovczsl.errors import OvczslError, VocabularyError
from ovczsl.files import atomic_file
from ovczsl.inputs.sources import FilePath, find_column
from ovczsl.inputs.tables import escaped_row

FORMAT_VERSION = 1
_PAIR_COLUMNS = {"attribute": "string", "object": "string", "score": "double"}
_EDGES = ("left", "top", "right", "bottom")
_LAST_COLUMNS = {"error": "string", "format_version": "int32"}
# Rows become Arrow columns a few at a time. Row groups are far larger, as the writer keeps a record of each.
_CELLS_AT_ONCE = 2**16
_BYTES_PER_GROUP = 2**25

# Among a collection's cells, the key of the photo's own id. No column has an empty name.
OWN_ID = ""
# Likewise the keys of its file's whole path, and of the digest that the file had when it was indexed.
OWN_PATH, OWN_DIGEST = "\0path", "\0digest"
# In a row, the key of the `Picture` that a workbook shows beside it.
PICTURE = "\0picture"

Row = dict[str, Any]


class Layout(NamedTuple):
    """The columns of a table, with their Parquet types, and what turns a photo's tags into its rows of that table."""

    columns: dict[str, str]
    spread: Callable[[Row], list[Row]]
    # Those that come from the source, after `image`, with the source's name for each.
    carried: Mapping[str, str] = {}

    def header(self) -> dict[str, str]:
        return dict.fromkeys(["image", *self.carried], "string") | self.columns | _LAST_COLUMNS

    def flat(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            shared = {name: row[name] for name in ("image", *self.carried)}
            shared |= {"error": row["error"] and row["error"]["message"], "format_version": FORMAT_VERSION}
            for cells in self.spread(row):
                box: Any = [cells[edge] for edge in _EDGES] if isinstance(cells.get("left"), float | int) else None
                yield shared | cells | {PICTURE: Picture(row.get(OWN_PATH), box)}

    def carrying(
        self, columns: list[str], id_column: str | None, keep: bool | Iterable[str], has_ids: bool
    ) -> "Layout":
        """With some of the source's `columns`, none of which may take the place of one of ours."""
        carried = {"id": OWN_ID} if has_ids else {}
        if id_column is not None:
            carried["id"] = find_column(id_column, columns)
        if isinstance(keep, bool):
            keep = columns if keep else []
        for column in dict.fromkeys(find_column(name, columns) for name in ([keep] if isinstance(keep, str) else keep)):
            taken = {name.lower() for name in (*self.header(), *carried, "predictions", "things", "truncated")}
            name = column
            while name.lower() in taken:
                name = f"source_{name}"
            if column.lower() != "id" or carried.get("id") != column:
                carried[name] = column
        return self._replace(carried=carried)

    def picked(self, cells: Mapping[str, str]) -> dict[str, str]:
        return {name: cells[column] for name, column in self.carried.items()}


def pair_layout(top_k: int) -> Layout:
    pairs = {f"{name}_{rank}": kind for rank in range(1, top_k + 1) for name, kind in _PAIR_COLUMNS.items()}

    def spread(row: Row) -> list[Row]:
        cells = (pair[name] for pair in row["predictions"] for name in _PAIR_COLUMNS)
        return [dict(zip(pairs, cells, strict=False), match=row["match"])]

    return Layout(pairs | {"match": "double"}, spread)


def thing_layout(groups: Sequence[str]) -> Layout:
    columns = _with_groups({"object": "string"} | dict.fromkeys(["score", *_EDGES], "double"), groups)

    def of_thing(thing: Row) -> Row:
        cells = {"object": thing["object"], "score": thing["score"], **dict(zip(_EDGES, thing["box"], strict=True))}
        for group, (best, *_) in thing["attributes"].items():
            # The stored rows of a job that an earlier version began have no `words`.
            if thing.get("words", {}).get(group, best["name"]) is not None:
                cells |= {group: best["name"], f"{group}_score": best["score"]}
        return cells

    return Layout(columns, lambda row: list(map(of_thing, row["things"])) or [{}])


def group_layout(groups: Sequence[str]) -> Layout:
    columns = _with_groups({"object": "string", "object_score": "double"}, groups)
    return Layout(columns, lambda row: [{name: row[name] for name in columns}])


def _with_groups(first: Mapping[str, str], groups: Sequence[str]) -> dict[str, str]:
    columns = dict(first)
    for group in groups:
        for name, kind in [(group, "string"), (f"{group}_score", "double")]:
            if name.lower() in map(str.lower, ["image", "id", *columns, *_LAST_COLUMNS]):
                raise VocabularyError(f"The group {group!r} would make a second column {name!r}. Rename the group.")
            columns[name] = kind
    return columns


def write_table(out: FilePath, columns: Mapping[str, str], rows: Iterable[Row], overwrite: bool = False) -> None:
    """Write plain rows in the format that the ending of `out` names. `columns` has their Parquet types."""
    out = Path(out).expanduser()
    check_may_write(out, overwrite)
    header = {**columns, "format_version": "int32"}
    names = [*columns, PICTURE] if shows_pictures(out) else columns
    whole = ({name: row.get(name) for name in names} | {"format_version": FORMAT_VERSION} for row in rows)
    with _output(out, overwrite) as file:
        _writer_for(out)(file, whole, header)


def shows_pictures(out: Path) -> bool:
    return out.suffix.lower() == ".xlsx"


def check_may_write(out: Path, overwrite: bool) -> None:
    """For a quick refusal, call it before any long work too."""
    _writer_for(out)
    if out.exists() and not overwrite:
        raise OvczslError(f"{out} already exists. Choose another file, or replace it with --overwrite.")


@contextmanager
def _output(out: Path, overwrite: bool) -> Iterator[BinaryIO]:
    try:
        with atomic_file(out, overwrite) as file:
            yield file
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def writer_for(out: Path) -> Callable[[BinaryIO, Iterator[Row], Layout], None]:
    """What writes photos' tags: whole as JSON, and spread over the layout's columns in a table."""
    write = _writer_for(out)

    def write_tags(file: BinaryIO, rows: Iterator[Row], layout: Layout) -> None:
        public = ({name: cell for name, cell in row.items() if name not in (OWN_PATH, OWN_DIGEST)} for row in rows)
        whole = (row | {"format_version": FORMAT_VERSION} for row in public)
        write(file, whole if write is _write_lines else layout.flat(rows), layout.header())

    return write_tags


def _writer_for(out: Path) -> Callable[[BinaryIO, Iterator[Row], Mapping[str, str]], None]:
    writers = {
        ".csv": _write_csv,
        ".jsonl": _write_lines,
        ".ndjson": _write_lines,
        ".parquet": _write_parquet,
        ".xlsx": _write_workbook,
    }
    if out.suffix.lower() not in writers:
        raise OvczslError(
            f"The name {out.name!r} gives no format. End it with .csv, .xlsx, .jsonl or .parquet, or give --format."
        )
    return writers[out.suffix.lower()]


def _write_lines(file: BinaryIO, rows: Iterator[Row], header: Mapping[str, str]) -> None:
    file.writelines(json.dumps(row).encode() + b"\n" for row in rows)


def _write_csv(file: BinaryIO, rows: Iterator[Row], header: Mapping[str, str]) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(escaped_row(header))
    for row in rows:
        writer.writerow(escaped_row(map(row.get, header)))


def _write_workbook(file: BinaryIO, rows: Iterator[Row], header: Mapping[str, str]) -> None:
    write_workbook(file, header, (([row.get(name) for name in header], row[PICTURE] or Picture(None)) for row in rows))


def _write_parquet(file: BinaryIO, rows: Iterator[Row], header: Mapping[str, str]) -> None:
    import pyarrow
    from pyarrow import parquet

    schema = pyarrow.schema(header)
    with parquet.ParquetWriter(file, schema) as writer:
        batches: list[Any] = []
        while some := list(islice(rows, max(_CELLS_AT_ONCE // len(schema), 1))):
            batches.append(pyarrow.RecordBatch.from_pylist(some, schema))
            if len(batches) * batches[0].nbytes >= _BYTES_PER_GROUP:
                writer.write_table(pyarrow.Table.from_batches(batches))
                batches.clear()
        if batches:
            writer.write_table(pyarrow.Table.from_batches(batches))
