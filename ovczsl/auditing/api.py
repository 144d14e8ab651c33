"""`audit`: the labels that are likely wrong, or the near-duplicates, as a table and as a page of pictures."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from ovczsl.auditing.cells import Finding, Item
from ovczsl.auditing.sources import DatasetSource, StoredSource, check_readable
from ovczsl.collection.label_tables import cell_of
from ovczsl.collection.parts import own_model
from ovczsl.collection.sheet import check_sheet_path
from ovczsl.collection.store import is_collection
from ovczsl.collection.tagging.output import PICTURE, Row, check_may_write, shows_pictures, write_table
from ovczsl.collection.tagging.workbook import Picture
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.files import check_may_replace, write_atomically
from ovczsl.formats.folder.names import ModelName
from ovczsl.inputs.images.duplicates import find_duplicates, sketches_of
from ovczsl.inputs.sources import FilePath
from ovczsl.inputs.tables import has_header
from ovczsl.model.model import Model
from ovczsl.model.options import LoadKeywords, LoadOptions
from ovczsl.pages import render, thumbnail
from ovczsl.scenes.drawing import draw_boxes

_LABEL_COLUMNS = {"id": "string", "column": "string", "label": "string", "suggestion": "string", "score": "double"}
_DUPLICATE_COLUMNS = {"id": "string", "group": "int32"}
# How a table of ours begins: as CSV, as lines of JSON, and as Parquet.
_OPENINGS = ("id,column,label,suggestion,score,", "id,group,format_version", '{"id": ', "PAR1")
_HEADERS = [[*columns, "format_version"] for columns in (_LABEL_COLUMNS, _DUPLICATE_COLUMNS)]
_MOST_CELLS_SHOWN = 200
_MOST_GROUPS_SHOWN = 100
_MOST_SHOWN_OF_A_GROUP = 6
_SIDE = 256


def audit(
    source: FilePath,
    out: FilePath | None = None,
    *,
    sheet: FilePath | None = None,
    duplicates: bool = False,
    model: ModelName | None = None,
    group_columns: Iterable[str] | None = None,
    skip_bad_images: bool = False,
    overwrite: bool = False,
    **loading: Unpack[LoadKeywords],
) -> list[Row]:
    """List each label of a collection or a data set, the likeliest to be wrong first, or else the near-duplicates.

    >>> list(ovczsl.audit("my-photos")[0])
    ['id', 'column', 'label', 'suggestion', 'score']

    It returns the table's rows. The arguments are the flags of `ovczsl audit`.
    """
    path = Path(source).expanduser().resolve()
    table = None if out is None else Path(out).expanduser()
    page = None if sheet is None else Path(sheet).expanduser()
    if table:
        check_may_write(table, overwrite)
        if not (shows_pictures(table) and table.is_file() and has_header(table, _HEADERS, OvczslError)):
            check_may_replace(table, *_OPENINGS)  # Not even --overwrite may cost a table of labels.
    if page:
        check_sheet_path(page)
    if is_collection(path) and group_columns is not None:
        raise DatasetError(f"{source} is a collection, whose labels have their columns. Leave out --group-columns.")
    photos = StoredSource(path) if is_collection(path) else DatasetSource(path, group_columns)

    shown: dict[str, Any]
    if duplicates:
        groups = _duplicates(path, photos.photos(), skip_bad_images)
        columns = _DUPLICATE_COLUMNS
        items = [item for group in groups for item in group]
        rows = [{"id": item.id, "group": number} for number, group in enumerate(groups, start=1) for item in group]
        shown = {"groups": groups, "most": _MOST_GROUPS_SHOWN, "most_of_a_group": _MOST_SHOWN_OF_A_GROUP}
    else:
        loaded = Model.load(own_model(path) if model is None else model, LoadOptions(**loading))
        findings = photos.findings(loaded, skip_bad_images)
        has_things = any(finding.item.thing for finding in findings)
        has_boxes = any(finding.item.box for finding in findings)
        columns = _LABEL_COLUMNS | dict.fromkeys(["thing"] * has_things + ["box"] * has_boxes, "string")
        rows = [_row(finding, columns) for finding in findings]
        items = [finding.item for finding in findings]
        doubted = [finding for finding in findings if finding.suggestion]
        shown = {"groups": None, "doubted": doubted, "labels": len(rows), "most": _MOST_CELLS_SHOWN}
    if table:
        pictured = (row | {PICTURE: Picture(item.image, item.box)} for row, item in zip(rows, items, strict=True))
        write_table(table, columns, pictured, overwrite)
    if page:
        _write_page(page, path.name, shown)
    return rows


def _duplicates(source: Path, photos: list[tuple[str, Path]], skip_bad_images: bool) -> list[list[Item]]:
    """A file that is listed twice is its own duplicate."""
    items = defaultdict(list)
    for its_id, path in photos:
        items[path].append(Item(its_id, str(path), {}))
    sketches = sketches_of(items.keys())
    check_readable(source, items.keys() - sketches.keys(), skip_bad_images)
    groups = find_duplicates(sketches)
    grouped = {path for group in groups for path in group}
    groups += [[path] for path in sketches if len(items[path]) > 1 and path not in grouped]
    return [[item for path in group for item in items[path]] for group in groups]


def _row(finding: Finding, columns: Iterable[str]) -> Row:
    cells = [finding.item.id, finding.column, finding.label, finding.suggestion, round(finding.score, 4)]
    row = dict(zip(_LABEL_COLUMNS, cells, strict=True)) | {
        "thing": finding.item.thing,
        "box": cell_of(finding.item.box),
    }
    return {name: row[name] for name in columns}


def _write_page(path: Path, name: str, shown: dict[str, Any]) -> None:
    def picture(item: Item) -> str | None:
        boxes = [(item.box, item.thing)] if item.box and item.thing else []
        return thumbnail(item.image, _SIDE, partial(draw_boxes, labelled=boxes))

    try:
        write_atomically(path, render("ovczsl.auditing", "sheet.html", {"picture": picture}, name=name, **shown))
    except OSError as error:
        raise OvczslError(f"Cannot write {path}: {error}. Choose another file.") from error
