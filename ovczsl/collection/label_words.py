"""The columns and words that a label may have, and how they are spelt."""

import reprlib
from collections.abc import Iterable, Set
from difflib import get_close_matches

from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, groups_of, numbering_of
from ovczsl.inputs.vocabulary.word_lists import MAX_WORD_LENGTH, check_characters
from ovczsl.inputs.vocabulary.words import tidy, word_key
from ovczsl.keeping import kept
from ovczsl.learn.columns import NONE_OF_THESE, OBJECT_COLUMN

# The other columns of a table of labels.
RESERVED = ("id", "image", "thing", "box", "is_chosen", "is_set_aside", "error", "format_version")
_FITS_KEPT = 1024


class LabelWords:
    """Without a vocabulary, any column and any word is taken. Columns are named by their `word_key`."""

    def __init__(self, vocabulary: Vocabulary | None) -> None:
        self._vocabulary = vocabulary
        self._groups = {word_key(group.name): group for group in groups_of(vocabulary)} if vocabulary else {}
        self._names = {key: group.name for key, group in self._groups.items()} | {OBJECT_COLUMN: OBJECT_COLUMN}
        self._words: dict[str, dict[str, str]] = {}
        if vocabulary:
            for key, group in self._groups.items():
                self._words[key] = _by_key(vocabulary.attributes[place] for place in group.attributes)
            self._words[OBJECT_COLUMN] = _by_key(vocabulary.objects)
        self._objects = {key: place for place, key in enumerate(self._words.get(OBJECT_COLUMN, ()))}
        self._offered = kept(self._attributes_for, _FITS_KEPT)

    @property
    def columns(self) -> Set[str]:
        return self._names.keys()

    def name_of(self, column: str) -> str:
        return self._names.get(word_key(column), column)

    def spelling_of(self, column: str, word: str) -> str | None:
        key = word_key(word)
        return NONE_OF_THESE if key == NONE_OF_THESE else self._words.get(word_key(column), {}).get(key)

    def check_column(self, column: str) -> None:
        key = word_key(column)
        if key in RESERVED or (key == OBJECT_COLUMN and key in self._groups):
            raise VocabularyError(f"{column!r} cannot be a group of labels, as tables use that name. Rename the group.")
        if self._vocabulary and key not in self._names:
            names = ", ".join([OBJECT_COLUMN, *(group.name for group in self._groups.values())])[:400]
            raise VocabularyError(
                f"The column {column!r} is unknown. The vocabulary has {names}. Rename or remove the column."
            )

    def check_word(self, column: str, word: str) -> None:
        self.check_column(column)
        if self._vocabulary and not self.spelling_of(column, word):
            words = self._words[word_key(column)]
            [nearest] = get_close_matches(word_key(word), words, n=1, cutoff=0)
            raise VocabularyError(
                f"{word!r} is no word of {self.name_of(column)!r} in the vocabulary. The nearest is "
                f"{words[nearest]!r}. Correct it, or give a vocabulary that has it."
            )

    def why_unfit(self, thing: str, column: str, word: str) -> str | None:
        """Why this object cannot have this attribute. Words outside the vocabulary are not judged."""
        key = word_key(column)
        place = self._objects.get(word_key(thing))
        if place is None or key == OBJECT_COLUMN or word_key(word) not in self._words.get(key, ()):
            return None
        offered = self._offered(key, place)
        if word_key(word) in offered:
            return None
        if offered:
            return f"The vocabulary leaves out the pair of {word!r} and {thing!r}. Correct one of them."
        return (
            f"The group {self.name_of(column)!r} does not apply to {thing!r}. "
            f"Correct the object, or take the label {word!r} back."
        )

    def _attributes_for(self, column: str, thing: int) -> frozenset[str]:
        assert self._vocabulary
        places = self._groups[column].attributes_for(thing, numbering_of(self._vocabulary))
        return frozenset(word_key(self._vocabulary.attributes[place]) for place in places)


def cleaned(word: object) -> str:
    if not isinstance(word, str) or not word.strip() or len(tidy(word)) > MAX_WORD_LENGTH:
        raise VocabularyError(
            f"{reprlib.repr(word)} is no word. Give a text of 1 to {MAX_WORD_LENGTH} characters, "
            "or None to take a label back."
        )
    check_characters(tidy(word))
    return tidy(word)


def _by_key(words: Iterable[str]) -> dict[str, str]:
    return {word_key(word): word for word in words}
