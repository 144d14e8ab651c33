"""Labelled things: a COCO file, or a labels.csv with a row for each thing and a column for each group."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ovczsl.errors import DatasetError, OvczslError
from ovczsl.formats.split import SETTINGS_NAME, SplitSettings, read_settings
from ovczsl.inputs.data.coco import read_coco
from ovczsl.inputs.data.coco_files import coco_files, files_by_phase
from ovczsl.inputs.data.coco_groups import choose_groups, words_in
from ovczsl.inputs.data.own_photos import LABEL_COLUMNS, LABELS_NAME, PHASE_BY_NAME, labels_in
from ovczsl.inputs.data.split_folder import find_photos
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.questions import Box, check_box
from ovczsl.inputs.tables import Row, column_names, read_rows, unescaped
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.word_lists import as_list
from ovczsl.inputs.vocabulary.words import are_words, first_spelling
from ovczsl.progress import log

EDGES = ("left", "top", "right", "bottom")
_HEADERS = [LABEL_COLUMNS, ("image", "object")]
_OWN_COLUMNS = {"image", "object", "split"}


class Label(NamedTuple):
    """`attributes` has a word for each group whose cell is filled. The box is None where the row has none."""

    attributes: Mapping[str, str]
    object: str
    box: Box | None = None


# The things in each photo.
Scenes = dict[Path, list[Label]]


class SceneSet(NamedTuple):
    """A crowd is one box around many things of a kind. `objects` were looked for, even those that no photo has."""

    scenes: Scenes
    crowds: Scenes
    objects: list[str]


def table_of(dataset: Path) -> Path:
    if dataset.name == SETTINGS_NAME:
        return dataset.with_name(LABELS_NAME)
    if not dataset.is_dir():
        return dataset
    return labels_in(dataset) or dataset / LABELS_NAME


def photo_folder(dataset: Path) -> Path:
    table = table_of(dataset)
    split = _split_settings(table)
    return (find_photos(table.parent, split, [])[0] if split else table.parent).absolute()


def _split_settings(table: Path) -> SplitSettings | None:
    """None unless `ovczsl split` wrote the table."""
    is_split = table.name == LABELS_NAME and table.with_name(SETTINGS_NAME).exists()
    return read_settings(table.parent) if is_split else None


def lists_things(dataset: Path) -> bool:
    """Whether it is a table that has more, or less, than one attribute and one object for a whole photo."""
    if coco_files(dataset):
        return True
    table = table_of(dataset)
    if split := _split_settings(table):
        return split.groups is not None
    if not table.is_file() or table.suffix in {".pkl", ".json"} or table.with_name(SETTINGS_NAME).exists():
        return False
    return any(
        not cells.get(PLAIN_GROUP) or any(map(cells.get, _edges_among(cells)))
        for _, cells in read_rows(table, _HEADERS, DatasetError)
    )


def has_groups(dataset: Path) -> bool:
    if coco_files(dataset):
        return True
    return lists_things(dataset) and PLAIN_GROUP not in column_names(table_of(dataset), _HEADERS, DatasetError)


def read_scenes(dataset: Path, phase: str, group_columns: Iterable[str] | None = None) -> Scenes:
    return read_scene_set(dataset, phase, group_columns).scenes


def read_scene_set(dataset: Path, phase: str, group_columns: Iterable[str] | None = None) -> SceneSet:
    """Of one phase, if the data set is split."""
    phases = _read_sets(dataset, group_columns)
    chosen = phases.get(None) or phases.get(phase)
    if chosen is None or not any(chosen.scenes.values()):
        where = f" in the split {phase}" if phases.keys() - {None} else ""
        if coco_files(dataset):
            raise DatasetError(f"{dataset} has no things{where}. Annotate some{', or change --phase' * bool(where)}.")
        raise DatasetError(f"{table_of(dataset)} has no things{where}. Give a row for each.")
    return chosen


def read_phases(dataset: Path, group_columns: Iterable[str] | None) -> dict[str | None, Scenes]:
    return {phase: one.scenes for phase, one in _read_sets(dataset, group_columns).items()}


def _read_sets(dataset: Path, group_columns: Iterable[str] | None) -> dict[str | None, SceneSet]:
    if coco_files(dataset):
        return _read_coco_files(dataset, group_columns)
    return {
        phase: SceneSet(scenes, {}, sorted({label.object for labels in scenes.values() for label in labels}))
        for phase, scenes in _read_table(dataset, group_columns).items()
    }


def _read_coco_files(dataset: Path, group_columns: Iterable[str] | None) -> dict[str | None, SceneSet]:
    files = {phase: read_coco(file) for phase, file in files_by_phase(dataset).items()}
    attributes = (one.attributes for file in files.values() for photo in file.photos.values() for one in photo)
    groups = choose_groups(dataset, attributes, group_columns)
    spellings: dict[str, str] = {}
    sets = {}
    for phase, (objects, photos) in files.items():
        names = sorted({first_spelling(name, spellings) for name in objects})
        sets[phase] = own = SceneSet({path: [] for path in photos}, {}, names)
        for path, annotations in photos.items():
            for one in annotations:
                label = Label(
                    words_in(one.attributes, groups, spellings), first_spelling(one.object, spellings), one.box
                )
                (own.crowds if one.is_crowd else own.scenes).setdefault(path, []).append(label)
    return sets


def _read_table(dataset: Path, group_columns: Iterable[str] | None) -> dict[str | None, Scenes]:
    """Without a `split` column the phase is None. A row with only a photo says that it has none of the objects."""
    table = table_of(dataset)
    spellings: dict[str, str] = {}
    rows = list(read_rows(table, _HEADERS, DatasetError))
    columns = column_names(table, _HEADERS, DatasetError)
    if split := _split_settings(table):
        rows = [Row(line, {unescaped(key): unescaped(cell) for key, cell in cells.items()}) for line, cells in rows]
        columns = {unescaped(key): unescaped(name) for key, name in columns.items()}
        group_columns = split.groups if group_columns is None else group_columns
        files = find_photos(table.parent, split, [cells["image"] for _, cells in rows])[1]
    else:
        paths = PhotoPaths.of_table(table, lambda: (cells["image"] for _, cells in rows))
        files = [Path(paths.find(cells["image"])) for _, cells in rows]
    groups = _choose_groups(table, columns, rows, group_columns)
    is_split = any(cells.get("split") for _, cells in rows)
    phases: dict[str | None, Scenes] = defaultdict(lambda: defaultdict(list))
    for file, (line, cells) in zip(files, rows, strict=True):
        attributes = {name: first_spelling(cells[key], spellings) for key, name in groups.items() if cells[key]}
        try:
            box = _box_of(cells)
            if not cells["image"] or (not cells["object"] and (attributes or box)):
                raise DatasetError("Its image or object is empty. Fill it in.")
            if is_split and cells["split"].lower() not in PHASE_BY_NAME:
                raise DatasetError("Its split is none of train, val and test. Correct it.")
            if any("\n" in cells[column] for column in groups):
                raise DatasetError("It has a cell that spans lines. Look for an unclosed quote.")
        except OvczslError as error:
            raise DatasetError(f"{table}, line {line}: {error}") from None
        scenes = phases[PHASE_BY_NAME[cells["split"].lower()] if is_split else None]
        things = [Label(attributes, first_spelling(cells["object"], spellings), box)] if cells["object"] else []
        scenes[file] += things
    return phases


def words_by_group(labels: Iterable[Label]) -> dict[str, list[str]]:
    groups = defaultdict[str, set[str]](set)
    for label in labels:
        for name, word in label.attributes.items():
            groups[name].add(word)
    return {name: sorted(groups[name]) for name in sorted(groups)}


def _choose_groups(
    table: Path, names: Mapping[str, str], rows: Sequence[Row], wanted: Iterable[str] | None
) -> dict[str, str]:
    """Each column that holds attributes, with the name of its group."""
    names = {key: name for key, name in names.items() if key not in {*_OWN_COLUMNS, *_edges_among(names)}}
    if wanted is not None:
        chosen = [str(name).strip().lower() for name in as_list("group_columns", wanted)]
        for name in chosen:
            if name not in names:
                raise DatasetError(f"{table} has no column {name!r} of attributes. It has {', '.join(names)}.")
    elif PLAIN_GROUP in names:
        chosen = [PLAIN_GROUP]
    else:
        chosen = [key for key in names if are_words([row.cells[key] for row in rows if row.cells[key]])]
        log.info(f"Columns read as groups of attributes: {', '.join(chosen) or 'none'}")
    others = [key for key in names if key not in chosen]
    if wanted is None and others:
        log.info(f"Columns left out: {', '.join(others)}. To choose the columns of attributes, give --group-columns")
    return {key: key if key == PLAIN_GROUP else names[key] for key in chosen}


def _edges_among(columns: Mapping[str, str]) -> tuple[str, ...]:
    """By themselves, `top` and `bottom` are more likely garments than edges."""
    return EDGES if len(columns.keys() & EDGES) > 2 else ()


def _box_of(cells: dict[str, str]) -> Box | None:
    edges = [cells.get(edge, "") for edge in _edges_among(cells)]
    if not any(edges):
        return None
    try:
        return check_box([float(edge.replace(",", ".")) for edge in edges])
    except ValueError:
        raise DatasetError(
            f"Its box {edges} is not four numbers. Fill in {', '.join(EDGES)}, or none of them."
        ) from None
