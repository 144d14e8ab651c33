"""The words that an image is ranked against."""

import hashlib
import os
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from operator import length_hint
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.files import check_pair_count, read_vocabulary_file
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP, Group, applicable, groups_of_lists, groups_of_pairs, restricted
from ovczsl.inputs.vocabulary.numbering import PairNumbering, PairPositions, as_positions
from ovczsl.inputs.vocabulary.readings import Readings, parse_read_as, read_pairs, readings_of
from ovczsl.inputs.vocabulary.word_lists import EXAMPLE, WordList, as_list, as_mapping
from ovczsl.inputs.vocabulary.words import Pair

# As a caller may write it: ["red", "apple"], or {"attribute": "red", "object": "apple"}.
PairInput: TypeAlias = Sequence[str] | Mapping[str, str]

_FIELDS = ("attributes", "objects", "pairs", "exclude", "applies_to", "read_as")


class Vocabulary:
    """Every combination of `attributes` and `objects`, or just the listed `pairs`, less those in `exclude`.

    >>> list(ovczsl.Vocabulary(["red", "sliced"], ["apple", "car"], exclude=[("sliced", "car")]))
    [('red', 'apple'), ('red', 'car'), ('sliced', 'apple')]

    `attributes` may map the names of groups to their words, and `applies_to` a group to the only objects that it is
    for. `read_as` maps a word to the words that the model reads in its place.

    Words are trimmed and compared without case; the first spelling is kept. A vocabulary never changes.
    """

    def __init__(
        self,
        attributes: Iterable[str] | Mapping[str, Iterable[str]] | None = None,
        objects: Iterable[str] | None = None,
        *,
        pairs: Iterable[PairInput] | None = None,
        exclude: Iterable[PairInput] | None = None,
        applies_to: Mapping[str, Iterable[str]] | None = None,
        read_as: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        attribute_list = WordList("attributes")
        object_list = WordList("objects")
        listed = None
        if pairs is None:
            groups = groups_of_lists(attributes, attribute_list)
            object_list.extend(objects)
        elif attributes is None and objects is None:
            listed, groups = _list_pairs(pairs, attribute_list, object_list)
        else:
            raise VocabularyError("The vocabulary has both pairs and word lists. Give one or the other.")
        excluded = {
            (attribute_list.find(a, "exclude"), object_list.find(o, "exclude"))
            for a, o, _ in _read_pairs("exclude", () if exclude is None else exclude)
        }
        self._attributes = tuple(attribute_list.words)
        self._objects = tuple(object_list.words)
        shape = len(self._attributes), len(self._objects)
        self._excluded = as_positions(sorted(excluded))
        as_given = PairNumbering(shape, excluded=self._excluded)
        if listed is not None:
            as_given = as_given.just(as_positions([pair for pair in listed if pair not in excluded]))
        self._groups = tuple(restricted(groups, applies_to, object_list))
        self._numbering = applicable(as_given, self._groups)
        if len(self) == 0:
            raise VocabularyError("The vocabulary has no pairs, or excludes them all. Give at least one.")
        self._read_as = parse_read_as(read_as, attribute_list, object_list)
        self._readings = (
            readings_of("attributes", self._attributes, self._read_as),
            readings_of("objects", self._objects, self._read_as),
        )

    @classmethod
    def load(cls, source: "VocabularySource") -> "Vocabulary":
        """From a mapping of the constructor's arguments, or from the path of a JSON, YAML or CSV file.

        >>> ovczsl.Vocabulary.load({"attributes": {"colour": ["red", "green"]}, "objects": ["apple"]})
        <Vocabulary of 2 attributes, 1 objects, 2 pairs>
        """
        return load_vocabulary(source, kind=cls)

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
    def _pairs_digest(self) -> bytes:
        listed = self._numbering.listed
        digest = hashlib.sha256(repr((self._attributes, self._objects, listed is None)).encode())
        digest.update((self._numbering.excluded if listed is None else listed).tobytes())
        if self._read_as:
            digest.update(repr(sorted(self._read_as.items())).encode())
        return digest.digest()

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(self._pairs_digest)
        for group in self._groups:
            arrays = group.attributes, group.objects, group.pairs
            digest.update(repr((group.name, [None if array is None else array.tolist() for array in arrays])).encode())
        return digest.digest()


VocabularySource: TypeAlias = Vocabulary | Mapping[str, Any] | str | os.PathLike[str]


class AsRead(NamedTuple):
    """A vocabulary of the words that the model reads, and how they lead back to the caller's."""

    vocabulary: Vocabulary
    attributes: Readings
    objects: Readings


def load_vocabulary(
    source: VocabularySource, known: Sequence[str] = (), kind: type[Vocabulary] = Vocabulary
) -> Vocabulary:
    """Where the source names no objects, they are the `known` ones and those of `applies_to`."""
    if isinstance(source, Vocabulary):
        return source
    is_file = isinstance(source, str | os.PathLike)
    given = read_vocabulary_file(Path(source)) if isinstance(source, str | os.PathLike) else source
    try:
        fields = _read_fields(given)
        if known and fields.get("pairs") is None and fields.get("objects") in (None, []):
            rules = as_mapping("applies_to", fields.get("applies_to"), "{'sleeves': ['shirt']}").values()
            fields["objects"] = [*known, *(word for words in rules for word in as_list("applies_to", words or ()))]
        return kind(**fields)
    except VocabularyError as error:
        raise VocabularyError(f"{source}: {error}" if is_file else str(error)) from None


# These are functions, so that they stay out of the public interface of `Vocabulary`.
def numbering_of(vocabulary: Vocabulary) -> PairNumbering:
    return vocabulary._numbering


def groups_of(vocabulary: Vocabulary) -> tuple[Group, ...]:
    return vocabulary._groups


def readings_of_objects(vocabulary: Vocabulary) -> Readings:
    return vocabulary._readings[1]


def digest_of(vocabulary: Vocabulary, with_groups: bool = False) -> str:
    """Equal for vocabularies that `predict`, or `describe` too, reads alike. Tagging's progress files store it."""
    return (vocabulary._digest if with_groups else vocabulary._pairs_digest).hex()


def as_read(vocabulary: Vocabulary) -> AsRead:
    attributes, objects = vocabulary._readings
    if not vocabulary._read_as:
        return AsRead(vocabulary, attributes, objects)

    numbering = vocabulary._numbering
    read = Vocabulary(attributes.words, objects.words)
    if numbering.listed is None:
        excluded = np.unique(read_pairs(numbering.excluded, attributes, objects), axis=0)
        read._numbering = PairNumbering(read._numbering.shape, excluded=excluded)
    else:
        read._numbering = read._numbering.just(read_pairs(numbering.listed, attributes, objects))
    return AsRead(read, attributes, objects)


def fields_of(vocabulary: Vocabulary) -> dict[str, Any]:
    """What `Vocabulary.load` turns into the same pairs and groups again."""
    attributes = vocabulary.attributes
    objects = vocabulary.objects
    groups = vocabulary._groups
    is_plain = [group.name for group in groups] == [PLAIN_GROUP]

    def spelt(pairs: PairPositions) -> list[Pair]:
        return [(attributes[a], objects[o]) for a, o in pairs]

    fields: dict[str, Any]
    if groups[0].pairs is None:
        lists = {group.name: [attributes[a] for a in group.attributes] for group in groups}
        fields = {"attributes": list(attributes) if is_plain else lists, "objects": list(objects)}
    elif is_plain and groups[0].objects is None and not vocabulary._read_as:
        return {"pairs": list(vocabulary)}
    else:
        rows = [(*pair, group.name) for group in groups if group.pairs is not None for pair in spelt(group.pairs)]
        fields = {"pairs": [dict(zip(("attribute", "object", "group"), row, strict=True)) for row in rows]}
    fields["exclude"] = spelt(vocabulary._excluded)
    fields["applies_to"] = {
        group.name: [objects[o] for o in group.objects] for group in groups if group.objects is not None
    }
    fields["read_as"] = {word: list(words) for word, words in vocabulary._read_as.items()}
    return {name: value for name, value in fields.items() if value}


@cache
def everyday_vocabulary() -> Vocabulary:
    return Vocabulary.load(Path(__file__).with_name("everyday.yaml"))


def _list_pairs(pairs: object, attributes: WordList, objects: WordList) -> tuple[list[tuple[int, int]], list[Group]]:
    listed: dict[tuple[int, int], None] = {}
    by_group = defaultdict[str, dict[tuple[int, int], None]](dict)
    for attribute, thing, group in _read_pairs("pairs", pairs):
        pair = attributes.add(attribute), objects.add(thing)
        listed[pair] = by_group[group][pair] = None
    return list(listed), groups_of_pairs(by_group)


def _read_pairs(field: str, pairs: object) -> Iterator[tuple[object, object, str]]:
    """With the name of each pair's group."""
    listed = as_list(field, pairs)
    check_pair_count(field, length_hint(listed))
    for count, pair in enumerate(listed, start=1):
        check_pair_count(field, count)
        words = pair
        group = PLAIN_GROUP
        if isinstance(pair, Mapping):
            named = {str(key).strip().lower(): word for key, word in pair.items()}
            words = [named[key] for key in ("attribute", "object") if key in named]
            group = str(named.get("group") or "").strip() or PLAIN_GROUP
        if not isinstance(words, list | tuple | np.ndarray) or len(words) != 2:
            raise VocabularyError(f"{field} holds {reprlib.repr(pair)}. Write each pair as [attribute, object].")
        yield words[0], words[1], group


def _read_fields(source: object) -> dict[str, Any]:
    if not isinstance(source, Mapping):
        raise VocabularyError(f"{reprlib.repr(source)} is not a vocabulary. Give a mapping such as {EXAMPLE}.")
    fields = {}
    for key, value in source.items():
        field = str(key).strip().lower()
        if field not in _FIELDS or field in fields:
            raise VocabularyError(f"The key {key!r} is unknown or repeated. The keys are {', '.join(_FIELDS)}.")
        fields[field] = value
    return fields
