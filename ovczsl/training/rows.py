"""Rows that a program gives in place of a data set, written as one."""

import csv
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ovczsl.errors import DatasetError, OvczslError
from ovczsl.inputs.data.own_photos import LABELS_NAME
from ovczsl.inputs.images.decoder import decode
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.word_lists import WordList, as_list

_NEEDED_SIDE = 1024


def write_rows(rows: Iterable[Any], folder: Path) -> list[str] | None:
    """Returns the columns of attributes, unless there is just the plain one."""
    table = []
    groups = WordList("groups")
    for number, row in enumerate(as_list("dataset", rows), start=1):
        try:
            if not isinstance(row, Sequence) or isinstance(row, str | bytes) or len(row) != 3:
                raise DatasetError(f"{reprlib.repr(row)} is not (image, attribute, object). Give those three.")
            image, attributes, thing = row
            given = attributes.items() if isinstance(attributes, Mapping) else [(PLAIN_GROUP, attributes)]
            cells = {groups.add(name): _checked("attributes", word) for name, word in given if word not in (None, "")}
            table.append((_file_of(image, folder / f"row {number}"), _checked("objects", thing), cells))
        except OvczslError as error:
            raise type(error)(f"Row {number}: {error}") from None
    if not groups.words:
        raise DatasetError("No row has an attribute. Give rows of (image, attribute, object).")
    with (folder / LABELS_NAME).open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "object", *groups.words])
        writer.writerows([*row, *(cells.get(at, "") for at in range(len(groups.words)))] for *row, cells in table)
    return None if groups.words == [PLAIN_GROUP] else groups.words


def _checked(kind: str, word: Any) -> str:
    return WordList(kind, [word]).words[0]


def _file_of(image: Any, spare: Path) -> Path:
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser().absolute()
    if isinstance(image, bytes | bytearray):
        spare.write_bytes(image)
    else:
        decode(image, _NEEDED_SIDE).save(spare, "PNG", compress_level=1)
    return spare
