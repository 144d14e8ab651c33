"""The texts that the encoder reads for a word or a pair."""

import reprlib
from collections.abc import Sequence

from ovczsl.errors import VocabularyError
from ovczsl.formats.folder.manifest import Prompts
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.word_lists import check_characters
from ovczsl.inputs.vocabulary.words import spoken, tidy

MAX_PHRASES = 100_000
MAX_TEXT_LENGTH = 2000


def word_prompt(prompts: Prompts, word: str) -> str:
    return prompts.object.format(object=spoken(word))


def text_prompt(text: object) -> str:
    """A caller's own sentence. Only its case and spacing change."""
    if not isinstance(text, str) or len(text) > MAX_TEXT_LENGTH or not (prompt := tidy(text).lower()):
        raise VocabularyError(
            f"Cannot read the text {reprlib.repr(text)}. Give from 1 to {MAX_TEXT_LENGTH:,} characters."
        )
    check_characters(prompt)
    return prompt


def phrase_prompt(wording: str, attribute: str, thing: str) -> str:
    return wording.format(attribute=spoken(attribute), object=spoken(thing))


def phrases_of(prompts: Prompts, vocabulary: Vocabulary, stems: Sequence[str] = ()) -> list[str]:
    """`stems` are read in place of the attributes."""
    if len(vocabulary) > MAX_PHRASES:
        raise VocabularyError(
            f"{len(vocabulary):,} pairs are past the limit of {MAX_PHRASES:,} for phrases. "
            "Use fewer, or the encoding 'words' if the model has it."
        )
    read = dict(zip(vocabulary.attributes, stems or vocabulary.attributes, strict=True))
    return [phrase_prompt(prompts.phrase, read[attribute], thing) for attribute, thing in vocabulary]
