"""The words that an image is ranked against."""

import hashlib
import os
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ovczsl.errors import VocabularyError
from ovczsl.vocabulary.files import read_vocabulary_file
from ovczsl.vocabulary.numbering import PairNumbering, as_positions
from ovczsl.vocabulary.words import word_key

MAX_WORDS = 20_000
MAX_LISTED_PAIRS = 1_000_000
MAX_WORD_LENGTH = 200

# As a caller may write it: ["red", "apple"], or {"attribute": "red", "object": "apple"}.
PairInput: TypeAlias = Sequence[str] | Mapping[str, str]

_FIELDS = ("attributes", "objects", "pairs", "exclude")
_EXAMPLE = "{'attributes': ['sliced'], 'objects': ['apple']}"


class Vocabulary:
    """Every combination of `attributes` and `objects`, or just the listed `pairs`, less those in `exclude`.

    Words are trimmed and compared without case; the first spelling is kept. A vocabulary never changes.
    """

    def __init__(
        self,
        attributes: Iterable[str] | None = None,
        objects: Iterable[str] | None = None,
        *,
        pairs: Iterable[PairInput] | None = None,
        exclude: Iterable[PairInput] | None = None,
    ) -> None:
        attribute_list, object_list = _WordList("attributes"), _WordList("objects")
        listed = None
        if pairs is None:
            attribute_list.extend(attributes)
            object_list.extend(objects)
        elif attributes is None and objects is None:
            listed = dict.fromkeys((attribute_list.add(a), object_list.add(o)) for a, o in _read_pairs("pairs", pairs))
        else:
            raise VocabularyError("The vocabulary has both pairs and word lists. Give one or the other.")
        excluded = {
            (attribute_list.find(a), object_list.find(o))
            for a, o in _read_pairs("exclude", () if exclude is None else exclude)
        }
        self._attributes, self._objects = tuple(attribute_list.words), tuple(object_list.words)
        shape = len(self._attributes), len(self._objects)
        self._numbering = (
            PairNumbering(shape, excluded=as_positions(sorted(excluded)))
            if listed is None
            else PairNumbering(shape, as_positions([pair for pair in listed if pair not in excluded]))
        )
        if len(self) == 0:
            raise VocabularyError("The vocabulary has no pairs, or excludes them all. Give at least one.")

    @classmethod
    def load(cls, source: "VocabularySource") -> "Vocabulary":
        """From a mapping of the constructor's arguments, or from the path of a JSON, YAML or CSV file."""
        if isinstance(source, Vocabulary):
            return source
        if not isinstance(source, str | os.PathLike):
            return cls(**_read_fields(source))
        fields = read_vocabulary_file(Path(source))
        try:
            return cls(**_read_fields(fields))
        except VocabularyError as error:
            raise VocabularyError(f"{source}: {error}") from None

    @property
    def attributes(self) -> tuple[str, ...]:
        return self._attributes

    @property
    def objects(self) -> tuple[str, ...]:
        return self._objects

    def __len__(self) -> int:
        """The number of pairs."""
        return len(self._numbering)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Every (attribute, object) pair."""
        return ((self._attributes[a], self._objects[o]) for a, o in self._numbering.pairs())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self._attributes)} attributes, {len(self._objects)} objects, {len(self)} pairs>"

    @cached_property
    def _digest(self) -> bytes:
        listed = self._numbering.listed
        digest = hashlib.sha256(repr((self._attributes, self._objects, listed is None)).encode())
        digest.update((self._numbering.excluded if listed is None else listed).tobytes())
        return digest.digest()


VocabularySource: TypeAlias = Vocabulary | Mapping[str, Any] | str | os.PathLike[str]


# These three are functions, so that they stay out of the public interface of `Vocabulary`.
def numbering_of(vocabulary: Vocabulary) -> PairNumbering:
    return vocabulary._numbering


def digest_of(vocabulary: Vocabulary) -> str:
    """Equal for equal vocabularies. Tagging's progress files store it."""
    return vocabulary._digest.hex()


def fields_of(vocabulary: Vocabulary) -> dict[str, Any]:
    """What `Vocabulary.load` turns into the same pairs again."""
    if vocabulary._numbering.listed is not None:
        return {"pairs": list(vocabulary)}
    fields: dict[str, Any] = {"attributes": list(vocabulary.attributes), "objects": list(vocabulary.objects)}
    excluded = [(vocabulary.attributes[a], vocabulary.objects[o]) for a, o in vocabulary._numbering.excluded]
    return fields | ({"exclude": excluded} if excluded else {})


@cache
def everyday_vocabulary() -> Vocabulary:
    return Vocabulary.load(Path(__file__).with_name("everyday.yaml"))


class _WordList:
    def __init__(self, field: str) -> None:
        self._field = field
        self._positions: dict[str, int] = {}
        self.words: list[str] = []

    def extend(self, words: Iterable[str] | None) -> None:
        for word in _as_list(self._field, () if words is None else words):
            self.add(word)
        if not self.words:
            raise VocabularyError(f"The vocabulary has no {self._field}. Give at least one, as in {_EXAMPLE}.")

    def add(self, word: object) -> int:
        spelling = self._clean(word)
        position = self._positions.setdefault(word_key(spelling), len(self.words))
        if position == MAX_WORDS:
            raise VocabularyError(f"The vocabulary is past the limit of {MAX_WORDS:,} {self._field}. Use fewer.")
        if position == len(self.words):
            self.words.append(spelling)
        return position

    def find(self, word: object) -> int:
        position = self._positions.get(word_key(self._clean(word)))
        if position is None:
            raise VocabularyError(f"exclude names {word!r}, which is not among the {self._field}. Add or correct it.")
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
        if not spelling.isprintable() and any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in spelling):
            raise VocabularyError(f"{spelling!r} holds a control or broken character. Remove it.")
        return spelling


def _as_list(field: str, values: object) -> Iterable[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise VocabularyError(f"{field} must be a list, not {reprlib.repr(values)}. Put the items in [brackets].")
    return values


def _read_pairs(field: str, pairs: object) -> Iterator[tuple[object, object]]:
    for count, pair in enumerate(_as_list(field, pairs), start=1):
        if count > MAX_LISTED_PAIRS:
            raise VocabularyError(f"{field} is past the limit of {MAX_LISTED_PAIRS:,} listed pairs. List fewer.")
        words = pair
        if isinstance(pair, Mapping):
            named = {str(key).strip().lower(): word for key, word in pair.items()}
            words = [named[key] for key in ("attribute", "object") if key in named]
        if not isinstance(words, list | tuple | np.ndarray) or len(words) != 2:
            raise VocabularyError(f"{field} holds {reprlib.repr(pair)}. Write each pair as [attribute, object].")
        yield words[0], words[1]


def _read_fields(source: object) -> dict[str, Any]:
    if not isinstance(source, Mapping):
        raise VocabularyError(f"{reprlib.repr(source)} is not a vocabulary. Give a mapping such as {_EXAMPLE}.")
    fields = {}
    for key, value in source.items():
        field = str(key).strip().lower()
        if field not in _FIELDS or field in fields:
            raise VocabularyError(f"The key {key!r} is unknown or repeated. The keys are {', '.join(_FIELDS)}.")
        fields[field] = value
    return fields
