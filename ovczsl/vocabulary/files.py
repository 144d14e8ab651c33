"""Reading JSON, YAML and CSV vocabulary files into plain lists and mappings."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from ovczsl.errors import VocabularyError
from ovczsl.tables import read_rows, read_text
from ovczsl.vocabulary.groups import PLAIN_GROUP

_PAIR_COLUMNS = ("attribute", "object")
_LIST_COLUMNS = ("attributes", "objects")
# For a caller who knows the objects.
_GROUP_COLUMNS = [("group", "attribute"), ("group", "attributes"), ("groups", "attributes")]


def read_vocabulary_file(path: Path) -> object:
    suffix = path.suffix.lower()
    if suffix in {".csv", ".tsv", ".txt"}:
        return _read_table(path)
    if suffix not in {".json", ".yaml", ".yml"}:
        raise VocabularyError(
            f"{str(path)[:200]!r} is not a .json, .yaml or .csv file. Give such a file, or lists of words."
        )
    text = read_text(path, VocabularyError)
    try:
        if suffix == ".json":
            return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_mapping)
        return yaml.load(text, _TextLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise VocabularyError(f"{path} is not valid {suffix[1:].upper()}: {error}. Correct the file.") from error


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `no`, `on` and `1984` stay words. It builds no objects."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        items = self.construct_pairs(node, deep)
        return _mapping((key, None if value == "" else value) for key, value in items)


def _mapping(items: Iterable[tuple[object, object]]) -> dict[str, object]:
    """Both parsers would let a repeated key silently replace the first one's words."""
    mapping: dict[str, object] = {}
    for key, value in items:
        if not isinstance(key, str):
            raise ValueError("a key is not text")
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping


def _read_table(path: Path) -> dict[str, Any]:
    rows = list(read_rows(path, [_PAIR_COLUMNS, _LIST_COLUMNS, *_GROUP_COLUMNS], VocabularyError))
    if rows and not rows[0].cells.keys() >= set(_PAIR_COLUMNS):
        groups = defaultdict(list)
        for _, cells in rows:
            if word := cells.get("attributes", cells.get("attribute")):
                groups[_group_of(cells)].append(word)
        return {"attributes": groups, "objects": [word for _, cells in rows if (word := cells.get("objects"))]}
    for line, cells in rows:
        if missing := [column for column in _PAIR_COLUMNS if not cells[column]]:
            raise VocabularyError(
                f"{path}, line {line} has no {missing[0]}, but each row is one pair. "
                "To combine two word lists instead, name the columns attributes and objects."
            )
    return {"pairs": [{name: cells[name] for name in _PAIR_COLUMNS} | {"group": _group_of(cells)} for _, cells in rows]}


def _group_of(cells: dict[str, str]) -> str:
    return cells.get("group") or cells.get("groups") or PLAIN_GROUP
