"""`read_as`: the words that the model reads in place of the caller's."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions
from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.numbering import MAX_LISTED_PAIRS, PairPositions
from ovczsl.inputs.vocabulary.word_lists import WordList, as_list, as_mapping
from ovczsl.inputs.vocabulary.words import word_key

# By the key of the caller's word.
ReadAs = Mapping[str, tuple[str, ...]]


class Readings(NamedTuple):
    """What the model reads for one side of a vocabulary, and the position of the caller's word for each."""

    words: list[str]
    owners: Positions

    def of(self, owners: Positions) -> tuple[Positions, Positions]:
        """The positions of these words' readings, and for each the place of its word in `owners`."""
        starts, counts = np.searchsorted(self.owners, owners), np.bincount(self.owners)[owners]
        places = np.repeat(np.arange(len(owners)), counts)
        return starts[places] + np.arange(len(places)) - (np.cumsum(counts) - counts)[places], places


def parse_read_as(given: object, attributes: WordList, objects: WordList) -> ReadAs:
    parsed: dict[str, WordList] = {}
    for word, readings in as_mapping("read_as", given, "{'red': ['red', 'maroon']}").items():
        if word not in attributes and word not in objects:
            raise VocabularyError(f"read_as names {word!r}, which is no attribute or object. Add or correct it.")
        known = parsed.setdefault(word_key(word), WordList(f"readings of {word!r}"))
        for reading in [readings] if isinstance(readings, str) else as_list(f"read_as {word!r}", readings or ()):
            known.add(reading)
        if not known.words:
            raise VocabularyError(f"read_as gives {word!r} nothing to be read as. Give a word, or remove the entry.")
    return {key: tuple(readings.words) for key, readings in parsed.items()}


def readings_of(side: str, words: Sequence[str], read_as: ReadAs) -> Readings:
    if not read_as:
        return Readings(list(words), np.arange(len(words)))
    read, owners = WordList(side), list[int]()
    for owner, word in enumerate(words):
        for reading in read_as.get(word_key(word), [word]):
            if (place := read.add(reading)) < len(owners):
                raise VocabularyError(
                    f"{reading!r} would be read for both {words[owners[place]]!r} and {word!r}. Keep it for one."
                )
            owners.append(owner)
    return Readings(read.words, np.array(owners))


def read_pairs(pairs: PairPositions, attributes: Readings, objects: Readings) -> PairPositions:
    """Each pair in every way that it is read."""
    if np.bincount(attributes.owners)[pairs[:, 0]] @ np.bincount(objects.owners)[pairs[:, 1]] > MAX_LISTED_PAIRS:
        raise VocabularyError(f"read_as takes the pairs past the limit of {MAX_LISTED_PAIRS:,} listed. Use fewer.")
    read_attributes, places = attributes.of(pairs[:, 0])
    read_objects, places = objects.of(pairs[places, 1])
    return np.stack([read_attributes[places], read_objects], axis=1)
