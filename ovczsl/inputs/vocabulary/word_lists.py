"""Checking the words that a caller gives, and keeping each once."""

import reprlib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.words import word_key

MAX_WORDS = 20_000
MAX_WORD_LENGTH = 200
EXAMPLE = "{'attributes': ['sliced'], 'objects': ['apple']}"


class WordList:
    def __init__(self, field: str, words: Iterable[str] = ()) -> None:
        self._field = field
        self._positions: dict[str, int] = {}
        self.words: list[str] = []
        for word in words:
            self.add(word)

    def __contains__(self, word: object) -> bool:
        return word_key(self._clean(word)) in self._positions

    def extend(self, words: object) -> None:
        for word in as_list(self._field, () if words is None else words):
            self.add(word)
        if not self.words:
            raise VocabularyError(f"The vocabulary has no {self._field}. Give at least one, as in {EXAMPLE}.")

    def add(self, word: object) -> int:
        spelling = self._clean(word)
        position = self._positions.setdefault(word_key(spelling), len(self.words))
        if position == MAX_WORDS:
            raise VocabularyError(f"The vocabulary is past the limit of {MAX_WORDS:,} {self._field}. Use fewer.")
        if position == len(self.words):
            self.words.append(spelling)
        return position

    def find(self, word: object, named_by: str) -> int:
        position = self._positions.get(word_key(self._clean(word)))
        if position is None:
            raise VocabularyError(
                f"{named_by} names {word!r}, which is not among the {self._field}. Add or correct it."
            )
        return position

    def _clean(self, word: object) -> str:
        if not isinstance(word, str):
            raise VocabularyError(f"The {self._field} hold {reprlib.repr(word)}, which is not text. Give strings.")
        spelling = " ".join(word.split())
        if not spelling:
            raise VocabularyError(f"The {self._field} hold an empty word. Remove it.")
        if len(spelling) > MAX_WORD_LENGTH:
            raise VocabularyError(
                f"{spelling[:40]!r}... has {len(spelling)} characters, past the limit of {MAX_WORD_LENGTH}. Shorten it."
            )
        check_characters(spelling)
        return spelling


def check_characters(text: str) -> None:
    if not text.isprintable() and any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in text):
        raise VocabularyError(f"{text!r} holds a control or broken character. Remove it.")


def as_list(field: str, values: object) -> Iterable[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise VocabularyError(f"{field} must be a list, not {reprlib.repr(values)}. Put the items in [brackets].")
    return values


def as_mapping(field: str, values: object, example: str) -> Mapping[Any, Any]:
    if values is not None and not isinstance(values, Mapping):
        raise VocabularyError(f"{field} must be a mapping such as {example}, not {reprlib.repr(values)}.")
    return values or {}
