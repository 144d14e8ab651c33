"""The texts that the encoder reads for a word or a pair."""

from ovczsl.errors import VocabularyError
from ovczsl.folder.manifest import Prompts
from ovczsl.vocabulary.vocabulary import Vocabulary
from ovczsl.vocabulary.words import spoken

MAX_PHRASES = 100_000


def word_prompt(prompts: Prompts, word: str) -> str:
    return prompts.object.format(object=spoken(word))


def phrase_prompt(prompts: Prompts, attribute: str, thing: str) -> str:
    return prompts.phrase.format(attribute=spoken(attribute), object=spoken(thing))


def phrases_of(prompts: Prompts, vocabulary: Vocabulary) -> list[str]:
    if len(vocabulary) > MAX_PHRASES:
        raise VocabularyError(
            f"{len(vocabulary):,} pairs are past the limit of {MAX_PHRASES:,} for phrases. "
            "Use fewer, or the encoding 'words' if the model has it."
        )
    return [phrase_prompt(prompts, attribute, thing) for attribute, thing in vocabulary]
