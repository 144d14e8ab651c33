"""Reading a search's words: what they negate, and whether a text is only attributes and an object."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain

from ovczsl.collection.asking import Search, checked_words
from ovczsl.embeddings.families import FAMILIES
from ovczsl.embeddings.prompts import text_prompt
from ovczsl.errors import QuestionError
from ovczsl.inputs.vocabulary.negations import negated, split_negation
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import spoken, word_key

# Model-written, as are the plurals. Leaving these out changes no meaning.
_FILLERS = frozenset({"a", "an", "the", "some", "and", "but", "that", "which", "is", "are"})
_ODD_PLURALS = {"person": "people", "child": "children", "mouse": "mice", "foot": "feet", "tooth": "teeth"}
_PLURAL_ENDINGS = (("", "s"), ("", "es"), ("y", "ies"), ("f", "ves"), ("fe", "ves"), ("man", "men"))
# A longer text is a sentence.
_MOST_WORDS = 20
_STOPS = ",.;!?"
_OF_ATTRIBUTES = frozenset({"not", "non", "nicht", "niet", "não", "не"})
_ALTERNATIVES = re.compile(r",? n?or (?:an? |the )?|, (?:an? |the )?")

# The word whose absence a phrase asks for, if any.
AbsentWord = Callable[[str], str | None]


class Reader:
    """It knows the words of a collection, and the common attributes."""

    def __init__(self, words: Vocabulary | None, absent_word: AbsentWord) -> None:
        self._absent_word = absent_word
        objects = words.objects if words else ()
        self._objects = {form: word for word in objects for form in _other_numbers(spoken(word))} | _by_sound(objects)
        self._attributes = _by_sound(chain(*FAMILIES.values(), words.attributes if words else ()))

    def read(self, search: Search) -> Search:
        """The same search, with every negation in `without`, and with no `text` if all its words have a place."""
        search = search if search.text is None else self._of_text(search, search.text)
        absent = {word: self._absent_word(word) for word in search.attributes}
        attributes = tuple(word for word in absent if absent[word] is None)
        for word in search.without:
            if wanted := self._absent_word(word):
                raise QuestionError(f"Without {word!r} is a double negation. Ask for {wanted!r} instead.")
        without = [self._objects.get(spoken(word), word) for word in (*filter(None, absent.values()), *search.without)]
        if both := set(map(word_key, without)) & {word_key(word) for word in (*attributes, search.object) if word}:
            raise QuestionError(f"The search asks for {min(both)!r}, and also for its absence. Leave one out.")
        return replace(search, attributes=attributes, without=checked_words("without", without))

    def _of_text(self, search: Search, text: str) -> Search:
        rest, without = self._without_negations(text_prompt(text))
        search = replace(search, text=(rest or None) if without else text, without=(*without, *search.without))
        pair = self._pair(_words_of(rest))
        return replace(search, text=None, attributes=pair[0], object=pair[1]) if pair else search

    def _without_negations(self, text: str) -> tuple[str, list[str]]:
        without: list[str] = []
        before, negator, after = self._at_negator(text)
        while after:
            phrase, next_negator, after = self._at_negator(after)
            if self._placed(_words_of(before)) is not None:  # The noun is yet to come.
                words = phrase.split()
                count = self._reach(negator, words)
                phrase, before = " ".join(words[:count]), " ".join([before, *words[count:]]).strip()
            without += [word for part in _ALTERNATIVES.split(phrase) if (word := part.strip(_STOPS + " "))]
            negator = next_negator
        return re.sub(r",?( (that|which))? (is|are)$", "", before) if without else before, without

    def _reach(self, negator: str, words: list[str]) -> int:
        """How many words are negated: "not" takes one attribute or a choice, and "no" all up to a known object."""
        if negator not in _OF_ATTRIBUTES:
            ends = (count for count in range(len(words)) if " ".join(_words_of(*words[count:])) in self._objects)
            return next(ends, 0) or len(words)
        count = self._attribute_at(_words_of(*words)) or 1
        while words[count : count + 1] in (["or"], ["nor"]) and words[count + 1 :]:
            count += 1 + (self._attribute_at(words[count + 1 :]) or 1)
        return count

    def _at_negator(self, text: str) -> tuple[str, str, str]:
        """The first negator that is no part of a set phrase, between the text before it and the text after it."""
        text = spoken(text)
        start = 0
        while parts := split_negation(text[start:]):
            negation = re.sub(r"^,?( but| and)? ", "", text[start + len(parts[0]) :])
            phrases = [" ".join(_words_of(negation)[:count]) for count in range(1, 4)]
            if not any(self._is_whole(phrase) for phrase in phrases if phrase):
                return (text[:start] + parts[0]).strip(), re.split(r"\W", negation)[0], parts[1]
            start = len(text) - len(parts[1])
        return text, "", ""

    def _is_whole(self, phrase: str) -> bool:
        return phrase in self._objects or (negated(phrase) is not None and self._absent_word(phrase) is None)

    def _pair(self, words: list[str]) -> tuple[tuple[str, ...], str] | None:
        """None unless every word is part of one object or of an attribute. The last, longest object is tried first."""
        for end in range(len(words) if len(words) <= _MOST_WORDS else 0, 0, -1):
            for start in range(end):
                thing = self._objects.get(" ".join(words[start:end]))
                if thing and (attributes := self._placed(words[:start] + words[end:])) is not None:
                    return tuple(dict.fromkeys(attributes)), thing
        return None

    def _placed(self, words: list[str]) -> list[str] | None:
        """The attributes that these words are, or None if one is left over."""
        attributes = []
        while words:
            count = self._attribute_at(words)
            if count:
                attributes.append(self._attributes[" ".join(words[:count])])
            elif words[0] not in _FILLERS:
                return None
            words = words[count or 1 :]
        return attributes

    def _attribute_at(self, words: list[str]) -> int:
        """How many of the first words are the longest attribute."""
        counts = range(min(len(words), _MOST_WORDS), 0, -1)
        return next((count for count in counts if " ".join(words[:count]) in self._attributes), 0)


def _words_of(*texts: str) -> list[str]:
    return [word for text in texts for part in text.split() if (word := part.strip(_STOPS))]


def _by_sound(words: Iterable[str]) -> dict[str, str]:
    return {" ".join(_words_of(spoken(word))): word for word in words}


def _other_numbers(word: str) -> list[str]:
    """A word's plurals, or its singulars: a shop may call its objects "Shirts"."""
    endings = [*_PLURAL_ENDINGS, *_ODD_PLURALS.items()]
    swaps = [*endings, *((plural, singular) for singular, plural in endings)]
    return [word.removesuffix(old) + new for old, new in swaps if word.endswith(old)]
