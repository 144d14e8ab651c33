"""Labels from a table, and to one. `docs/collections.md` defines its columns."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from ovczsl.collection.label_changes import Given, naming
from ovczsl.collection.label_words import RESERVED, LabelWords
from ovczsl.collection.labels import Labels, StoredLabel, known_words, note_asked, read_labels
from ovczsl.collection.photo_ids import PhotosByPath, as_text, find_photo, require_photo
from ovczsl.collection.store import CAN_BE_FOUND, Store
from ovczsl.collection.tagging.output import FORMAT_VERSION, PICTURE, Row, write_table
from ovczsl.collection.tagging.workbook import Picture
from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.questions import Box, check_box
from ovczsl.inputs.tables import column_names, read_rows, unescaped
from ovczsl.inputs.text import read_lines
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.progress import log

TAKE_BACK = "(remove)"
_YES = "yes"


class _Row(NamedTuple):
    """`cells` are keyed in lower case, and `names` has each key's spelling."""

    where: str
    cells: Mapping[str, str]
    names: Mapping[str, str]


def import_labels(store: Store, path: Path, words: Vocabulary | None = None) -> Counter[str]:
    """All or nothing. It returns the counts of `LabelChanges`."""
    table = _Table(path, store.settings().id_column)
    absent = 0
    with Labels(store).changing(words) as (database, changes):
        by_path = PhotosByPath(database)
        columns = set(LabelWords(known_words(database)).columns)
        for row in table.rows():
            with naming(row.where):
                _check_version(row)
                its_words = table.words_of(row, columns)
                photo = table.photo_of(row, database, by_path) if its_words else None
                box = _box_in(row) if its_words else None
            if photo is None:
                absent += bool(its_words)
                continue
            # The cells of a sheet from `tag` may be the model's own unchecked answers, which must not measure it.
            if row.cells.get("is_chosen", "").lower() == _YES or f"{OBJECT_COLUMN}_score" in row.cells:
                note_asked(database, {photo: True})
            changes.add(Given(row.where, photo, row.cells.get("thing") or None, its_words, box))
    if absent:
        log.warning(
            f"Rows left out, as their photos were set aside and are not here: {absent:,}. Keep {path} for them."
        )
    return changes.counts


def export_labels(store: Store, out: Path, overwrite: bool = False) -> int:
    """It returns the number of rows."""
    with store.reading() as database:
        labels = read_labels(database)
        groups = sorted({column for label in labels for column in label.words} - {OBJECT_COLUMN})
        boxes = ["box"] if any(label.box for label in labels) else []
        columns = ["id", "image", "thing", *boxes, OBJECT_COLUMN, *groups, "is_chosen", "is_set_aside"]
        write_table(out, dict.fromkeys(columns, "string"), (_exported(database, label) for label in labels), overwrite)
    return len(labels)


def _exported(database: Database, label: StoredLabel) -> Row:
    query = f"SELECT path, {CAN_BE_FOUND} FROM photos WHERE number = ?"
    path, can_be_found = database.execute(query, [label.photo]).fetchone()
    return {
        "id": as_text(label.id),
        "image": as_text(path),
        PICTURE: Picture(os.fsdecode(path), label.box),
        "thing": label.thing,
        "box": cell_of(label.box),
        **label.words,
        "is_chosen": _YES if label.is_chosen else None,
        "is_set_aside": None if can_be_found else _YES,
    }


class _Table:
    def __init__(self, path: Path, id_column: str | None) -> None:
        self._path = path
        self._has_ids = id_column is not None
        # A row names its photo by one of these.
        self._keys = ["id", id_column.lower() if id_column else "image"]
        self._paths = PhotoPaths.of_table(path, lambda: map(_path_in, self.rows()))

    def rows(self) -> Iterator[_Row]:
        suffix = self._path.suffix.lower()
        if suffix == ".parquet":
            return _rows_of_parquet(self._path)
        if suffix in {".jsonl", ".ndjson"}:
            return _rows_of_lines(self._path)
        return _rows_of_sheet(self._path, self._keys)

    def words_of(self, row: _Row, known_columns: Set[str]) -> dict[str, str | None]:
        scores = {f"{key}_score" for key in (*row.cells, *known_columns)} - known_columns
        return {
            row.names[key]: None if cell.lower() == TAKE_BACK else cell
            for key, cell in row.cells.items()
            if cell and key not in RESERVED and key not in self._keys and key not in scores
        }

    def photo_of(self, row: _Row, database: Database, by_path: PhotosByPath) -> int | None:
        """None for a photo that was set aside when the row was exported, and that this collection lacks."""
        # A shop's table may have an `id` of its own beside the collection's id column.
        key = self._keys[1] if self._has_ids and self._keys[1] in row.cells else "id"
        its_id = row.cells.get(key, "")
        photo = find_photo(database, its_id)
        if photo is not None or row.cells.get("is_set_aside", "").lower() == _YES:
            return photo
        name = its_id if self._has_ids else _path_in(row)
        if not name:
            raise DatasetError(f"The row has labels, but no {key}. Give it one, or remove it.")
        if not self._has_ids:
            photo = by_path.find(self._paths.find(name))
            if photo is None and Path(name).is_absolute():
                photo = by_path.find(name)  # Its backslashes may stand for bytes that are no text.
        return require_photo(database, name) if photo is None else photo


def cell_of(box: Box | None) -> str | None:
    """One cell of text, so that no spreadsheet rounds it."""
    return " ".join(map(str, box)) if box else None


def _box_in(row: _Row) -> Box | None:
    cell = row.cells.get("box")
    if not cell:
        return None
    try:
        edges = [float(edge) for edge in re.split(r"[\s,;]+", cell.strip("[]() "))]
    except ValueError:
        raise DatasetError(
            f"Its box is {cell[:80]!r}. Write left, top, right and bottom, as 0.1 0.2 0.5 0.9."
        ) from None
    return check_box(edges)


def _path_in(row: _Row) -> str:
    return row.cells.get("image") or row.cells.get("id", "")


def _check_version(row: _Row) -> None:
    version = re.match("[0-9]{1,9}", row.cells.get("format_version", ""))
    if version and int(version[0]) > FORMAT_VERSION:
        raise DatasetError(f"It has format version {version[0]}. Upgrade ovczsl to read it.")


def _rows_of_sheet(path: Path, keys: Sequence[str]) -> Iterator[_Row]:
    headers = [[key] for key in keys]
    names = {key: unescaped(name) for key, name in column_names(path, headers, DatasetError).items()}
    if not names.keys() - {*RESERVED, *keys}:
        raise DatasetError(f"{path} has no column of labels. Add one named object, or one for each group.")
    for line, cells in read_rows(path, headers, DatasetError):
        if cells.get(""):
            raise DatasetError(f"{path}, line {line} has {cells['']!r} in a column with no name. Name or remove it.")
        yield _Row(f"{path}, line {line}", {key: unescaped(cells[key]) for key in names}, names)


def _rows_of_lines(path: Path) -> Iterator[_Row]:
    for number, line in enumerate(read_lines(path, DatasetError), start=1):
        where = f"{path}, line {number}"
        if line.strip():
            try:
                yield _row_of(where, json.loads(line))
            except (ValueError, RecursionError) as error:
                raise DatasetError(f"{where} is not JSON. Give one JSON object a line.") from error


def _rows_of_parquet(path: Path) -> Iterator[_Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            records = (record for batch in parquet.ParquetFile(file).iter_batches() for record in batch.to_pylist())
            for number, record in enumerate(records, start=1):
                yield _row_of(f"{path}, row {number}", record)
    except (OSError, pyarrow.ArrowException) as error:
        raise DatasetError(f"Cannot read {path} as Parquet: {error}. Check the path and the file.") from error


def _row_of(where: str, record: object) -> _Row:
    if isinstance(record, dict) and isinstance(record.get("box"), list):
        record = record | {"box": str(record["box"])}
    if not isinstance(record, dict) or any(isinstance(value, list | dict | bytes) for value in record.values()):
        raise DatasetError(f'{where} is no row of labels. Write it as {{"id": "sku-1", "object": "dress"}}.')
    names = {name.strip().lower(): name for name in record}
    if len(names) < len(record):
        raise DatasetError(f"{where} has two columns with one name. Keep one.")
    return _Row(where, {key: "" if record[name] is None else str(record[name]) for key, name in names.items()}, names)
