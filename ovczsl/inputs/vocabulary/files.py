"""Reading JSON, YAML, CSV and Excel vocabulary files into plain lists and mappings."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from ovczsl.errors import VocabularyError
from ovczsl.inputs.tables import Row, column_names, count_rows, read_rows
from ovczsl.inputs.text import read_text
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.numbering import MAX_LISTED_PAIRS
from ovczsl.inputs.vocabulary.typed import group_names, refuse_whole_groups
from ovczsl.inputs.vocabulary.words import WORD_SEPARATORS
from ovczsl.inputs.workbooks import is_workbook

_PAIR_COLUMNS = ("attribute", "object")
_LIST_COLUMNS = ("attributes", "objects")
# For a caller who knows the objects.
_GROUP_COLUMNS = [("group", "attribute"), ("group", "attributes"), ("groups", "attributes")]
# Programs that write YAML wrap longer texts.
_WRAPPED_FROM = 70
# But not the comma of a number, as in "1,5 litre".
_BETWEEN_WORDS = re.compile(rf"(?<!\d)[{WORD_SEPARATORS}]|[{WORD_SEPARATORS}](?!\d)")


def read_vocabulary_file(path: Path) -> object:
    suffix = path.suffix.lower()
    if suffix in {".csv", ".tsv", ".txt"} or is_workbook(path):
        return _read_table(path)
    if suffix not in {".json", ".yaml", ".yml"}:
        raise VocabularyError(
            f"{str(path)[:200]!r} is not a .json, .yaml, .csv or .xlsx file. Give such a file, or lists of words."
        )
    text = read_text(path, VocabularyError)
    try:
        if suffix == ".json":
            return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_mapping)
        if text.count("\n") + text.count(",") > MAX_LISTED_PAIRS:
            _check_yaml_lengths(path, text)
        return yaml.load(text, _TextLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise VocabularyError(f"{path} is not valid {suffix[1:].upper()}: {error}. Correct the file.") from error


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so that `no`, `on` and `1984` stay words. It builds no objects."""

    def construct_scalar(self, node: Any) -> Any:
        """YAML joins an item that is indented too far, or lacks its comma, to the one before."""
        is_joined = node.style is None and node.end_mark.line > node.start_mark.line
        if is_joined and (" - " in node.value or len(node.value) < _WRAPPED_FROM):
            raise ValueError(
                f"{node.value[:80]!r} runs on from line {node.start_mark.line + 1} (check the indents and commas)"
            )
        return super().construct_scalar(node)

    def construct_sequence(self, node: Any, deep: bool = False) -> list[Any]:
        """YAML reads `- red, green` as one item."""
        for item in node.value:
            if isinstance(item, yaml.ScalarNode) and item.style is None and _BETWEEN_WORDS.search(item.value):
                raise ValueError(
                    f"{item.value[:80]!r} on line {item.start_mark.line + 1} would be one word (give each word a line, "
                    "write a list as [red, green], or put one word with a comma in quotes)"
                )
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        items = self.construct_pairs(node, deep)
        return _mapping((key, None if value == "" else value) for key, value in items)


def _check_yaml_lengths(path: Path, text: str) -> None:
    """Without building the lists, which takes minutes."""
    counts = [0]
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            counts.pop()
        elif isinstance(event, yaml.NodeEvent):
            counts[-1] += 1
            if counts[-1] > MAX_LISTED_PAIRS:
                check_pair_count(f"A list in {path}", counts[-1])
            if isinstance(event, yaml.CollectionStartEvent):
                counts.append(0)


def check_pair_count(what: object, count: int) -> None:
    if count > MAX_LISTED_PAIRS:
        raise VocabularyError(f"{what} is past the limit of {MAX_LISTED_PAIRS:,} listed pairs. List fewer.")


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
    headers = [_PAIR_COLUMNS, _LIST_COLUMNS, *_GROUP_COLUMNS]
    if column_names(path, headers, VocabularyError).keys() >= set(_PAIR_COLUMNS):
        check_pair_count(path, count_rows(path, headers, VocabularyError))
    rows = list(read_rows(path, headers, VocabularyError))
    _check_groups(path, rows)
    words = (cells.get(column, "") for _, cells in rows for column in (*_PAIR_COLUMNS, *_LIST_COLUMNS))
    refuse_whole_groups(words, f"In {path}, give each word a row, and name its group in the column group.")
    names = group_names(_group_of(cells) for _, cells in rows)
    if rows and not rows[0].cells.keys() >= set(_PAIR_COLUMNS):
        groups = defaultdict(list)
        for _, cells in rows:
            if word := cells.get("attributes", cells.get("attribute")):
                groups[names[_group_of(cells)]].append(word)
        return {"attributes": groups, "objects": [word for _, cells in rows if (word := cells.get("objects"))]}
    for line, cells in rows:
        if missing := [column for column in _PAIR_COLUMNS if not cells[column]]:
            raise VocabularyError(
                f"{path}, line {line} has no {missing[0]}, but each row is one pair. Unmerge any merged cells. "
                "To combine two word lists instead, name the columns attributes and objects."
            )
    pairs = [{name: cells[name] for name in _PAIR_COLUMNS} | {"group": names[_group_of(cells)]} for _, cells in rows]
    return {"pairs": pairs}


def _check_groups(path: Path, rows: Iterable[Row]) -> None:
    """A spreadsheet saves merged cells as one filled cell above empty ones, which could also mean no group."""
    above = None
    for line, cells in rows:
        named = _named_group(cells)
        if above and not named and (cells.get("attributes") or cells.get("attribute")):
            raise VocabularyError(
                f"{path}, line {line} has no group, as happens with merged cells. Write the group in every row: "
                f"{above!r} as above, or {PLAIN_GROUP!r} for none."
            )
        above = named or above


def _named_group(cells: dict[str, str]) -> str | None:
    return cells.get("group") or cells.get("groups")


def _group_of(cells: dict[str, str]) -> str:
    return _named_group(cells) or PLAIN_GROUP
