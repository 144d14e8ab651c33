"""A labels.csv with a row for each thing in a photo."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ovczsl.data.own_photos import LABEL_COLUMNS, LABELS_NAME, PHASE_BY_NAME, locate
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.scenes.questions import Box, check_box
from ovczsl.tables import read_rows
from ovczsl.vocabulary.words import tidy, word_key

_EDGES = ("left", "top", "right", "bottom")


class Label(NamedTuple):
    """The attribute is empty, and the box None, where the row has none."""

    attribute: str
    object: str
    box: Box | None


def read_scenes(dataset: Path, phase: str) -> dict[Path, list[Label]]:
    """Of one phase, if the table has a `split` column. A row with only a photo says that it has none of the objects."""
    table = dataset / LABELS_NAME if dataset.is_dir() else dataset
    scenes: dict[Path, list[Label]] = defaultdict(list)
    spellings: dict[str, str] = {}
    rows = list(read_rows(table, [LABEL_COLUMNS], DatasetError))
    is_split = any(cells.get("split") for _, cells in rows)
    for line, cells in rows:
        try:
            box = _box_of(cells)
            if not cells["image"] or (not cells["object"] and (cells["attribute"] or box)):
                raise DatasetError("Its image or object is empty. Fill it in.")
            if is_split and cells["split"].lower() not in PHASE_BY_NAME:
                raise DatasetError("Its split is none of train, val and test. Correct it.")
        except OvczslError as error:
            raise DatasetError(f"{table}, line {line}: {error}") from None
        if not is_split or PHASE_BY_NAME[cells["split"].lower()] == phase:
            attribute, thing = (
                spellings.setdefault(word_key(cells[side]), tidy(cells[side])) for side in LABEL_COLUMNS[1:]
            )
            scenes[locate(table.parent, cells["image"])] += [Label(attribute, thing, box)] if thing else []
    if not any(scenes.values()):
        raise DatasetError(f"{table} has no things{f' in the split {phase}' if is_split else ''}. Give a row for each.")
    return scenes


def _box_of(cells: dict[str, str]) -> Box | None:
    edges = [cells.get(edge, "") for edge in _EDGES]
    if not any(edges):
        return None
    try:
        return check_box([float(edge.replace(",", ".")) for edge in edges])
    except ValueError:
        raise DatasetError(
            f"Its box {edges} is not four numbers. Fill in {', '.join(_EDGES)}, or none of them."
        ) from None
