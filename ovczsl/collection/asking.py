"""One checked value for a search, whichever way it was asked."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ovczsl.arrays import Vectors
from ovczsl.collection.filters import Filter
from ovczsl.defaults import DEFAULT_HITS
from ovczsl.errors import QuestionError
from ovczsl.inputs.vocabulary.typed import refuse_whole_groups
from ovczsl.inputs.vocabulary.word_lists import WordList, as_list
from ovczsl.scoring.ranking import check_top_k

MAX_SEARCH_WORDS = 20

Words = str | Iterable[str] | None


@dataclass(frozen=True)
class Search:
    """`like` gives a photo's vector. Without a `top_k`, it asks for all the photos that match."""

    text: str | None = None
    attributes: tuple[str, ...] = ()
    object: str | None = None
    like: Callable[[], Vectors] | None = None
    without: tuple[str, ...] = ()
    where: Filter | None = None
    top_k: int | None = DEFAULT_HITS

    @classmethod
    def checked(
        cls,
        text: str | None = None,
        attribute: Words = None,
        object: str | None = None,
        like: Callable[[], Vectors] | None = None,
        without: Words = None,
        where: Mapping[str, Any] | None = None,
        top_k: int | None = DEFAULT_HITS,
    ) -> "Search":
        if top_k is not None:
            check_top_k(top_k)
        attributes = checked_words("attribute", attribute)
        has_pair = (object is not None or bool(attributes)) and not (like and attributes)
        if [text is not None, has_pair, like is not None].count(True) != 1:
            raise QuestionError(
                "A search takes one of these: a text, attributes and an object, "
                "or a photo to be like, with any attributes to change."
            )
        if not isinstance(text, str | None):
            raise QuestionError(f"The text is {reprlib.repr(text)}. Give one string.")
        thing = None if object is None else WordList("objects", [object]).words[0]
        return cls(text, attributes, thing, like, checked_words("without", without), Filter.checked(where), top_k)


def checked_words(field: str, given: Words) -> tuple[str, ...]:
    listed = () if given is None else [given] if isinstance(given, str) else as_list(field, given)
    words = WordList(f"words for {field!r}", listed).words
    refuse_whole_groups(words, "A search takes each word by itself, without its group.")
    if len(words) > MAX_SEARCH_WORDS:
        raise QuestionError(f"{field!r} has {len(words):,} words, past the limit of {MAX_SEARCH_WORDS}. Give fewer.")
    return tuple(words)
