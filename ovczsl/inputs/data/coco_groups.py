"""Which of a COCO file's attributes are groups of words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ovczsl.errors import DatasetError
from ovczsl.inputs.vocabulary.word_lists import as_list
from ovczsl.inputs.vocabulary.words import are_words, first_spelling, word_key
from ovczsl.progress import log

# CVAT adds these to every box.
_CVAT_OWN = {"occluded", "rotation", "track_id", "keyframe"}
_UNSET = {"", "__undefined__"}
_TICKS = {"true", "false"}


def choose_groups(dataset: Path, annotations: Iterable[Mapping[str, Any]], wanted: Iterable[str] | None) -> set[str]:
    """Their keys. Checkboxes, numbers and ids are read only when they are `wanted`."""
    values = defaultdict[str, list[str]](list)
    nested = set()
    for attributes in annotations:
        for name, value in attributes.items():
            values[word_key(name)] += filter(None, [_text_of(value)])
            if isinstance(value, list | dict):
                nested.add(word_key(name))
    if wanted is not None:
        chosen = {word_key(str(name)) for name in as_list("group_columns", wanted)}
        if missing := chosen - values.keys():
            raise DatasetError(f"{dataset} has no attribute {min(missing)!r}. It has {', '.join(values) or 'none'}.")
        if chosen & nested:
            raise DatasetError(f"The attribute {min(chosen & nested)!r} of {dataset} holds lists. Give one word.")
        return chosen
    chosen = {
        name
        for name, words in values.items()
        if name not in nested and are_words(words) and not set(map(word_key, words)) <= _TICKS
    }
    log.info(f"Attributes read as groups: {', '.join(sorted(chosen)) or 'none'}")
    if others := sorted(values.keys() - chosen - _CVAT_OWN):
        log.info(f"Attributes left out: {', '.join(others)}. To choose the groups, give --group-columns")
    return chosen


def words_in(attributes: Mapping[str, Any], groups: set[str], spellings: dict[str, str]) -> dict[str, str]:
    """The checkbox `striped` gives the words "striped" and "not striped"."""
    words = {}
    for name, value in attributes.items():
        if word_key(name) in groups and (text := _text_of(value)):
            text = {"true": name, "false": f"not {name}"}.get(word_key(text), text)
            words[first_spelling(name, spellings)] = first_spelling(text, spellings)
    return words


def _text_of(value: Any) -> str | None:
    return None if value is None or str(value).strip() in _UNSET else str(value)
