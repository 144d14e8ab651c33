"""Pair vectors as sums of word vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Vectors, unit
from ovczsl.encoding.prompts import phrase_prompt, word_prompt
from ovczsl.encoding.texts import TextEncoder, encode_words
from ovczsl.folder.manifest import Prompts
from ovczsl.vocabulary.numbering import PairPositions
from ovczsl.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class Composition:
    """Where the two parts of a composed pair are: all objects come first, then all attributes once per carrier."""

    carrier_of_object: NDArray[np.int64]
    attribute_count: int

    def rows(self, pairs: PairPositions) -> NDArray[np.int64]:
        """[pairs, 2]: the rows whose sum is each pair's vector."""
        attributes, objects = pairs.T
        shifts = len(self.carrier_of_object) + self.carrier_of_object[objects] * self.attribute_count + attributes
        return np.stack([objects, shifts], axis=1)


def compose(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary) -> tuple[Vectors, Composition]:
    """A pair is its object plus the shift that its attribute gives a stand-in object, the carrier.

    Each object takes the carrier that it is most like, so "sliced" is read as said of food for an apple. The choice
    depends on that object alone, and only the carriers in use are encoded.
    """
    attributes = vocabulary.attributes
    objects = encode_words(encoder, prompts, vocabulary.objects)
    carriers, carrier_of_object = _choose_carriers(encoder, prompts, objects)
    shifts = encoder.encode(
        [phrase_prompt(prompts, attribute, carrier) for carrier in carriers for attribute in attributes]
    )
    shifts -= encode_words(encoder, prompts, carriers).repeat(len(attributes), axis=0)
    return np.concatenate([objects, shifts]), Composition(carrier_of_object, len(attributes))


def count_new_words(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary) -> int:
    """An attribute is new if it lacks a carrier that the known objects need, or if it has no carrier at all."""
    objects = [word_prompt(prompts, word) for word in vocabulary.objects]
    new_objects = encoder.uncached(objects)
    known = [prompt for prompt in objects if prompt not in new_objects]
    carriers = _choose_carriers(encoder, prompts, encoder.encode(known))[0] if known else list(prompts.carriers)
    phrases = [
        [phrase_prompt(prompts, attribute, carrier) for carrier in carriers] for attribute in vocabulary.attributes
    ]
    new_phrases = encoder.uncached([phrase for row in phrases for phrase in row])
    return len(new_objects) + sum((any if known else all)(phrase in new_phrases for phrase in row) for row in phrases)


def _choose_carriers(encoder: TextEncoder, prompts: Prompts, objects: Vectors) -> tuple[list[str], NDArray[np.int64]]:
    """The carriers in use, and each object's place among them."""
    centres = np.stack([encode_words(encoder, prompts, words).mean(axis=0) for words in prompts.carriers.values()])
    in_use, carrier_of_object = np.unique((objects @ unit(centres).T).argmax(axis=1), return_inverse=True)
    return [list(prompts.carriers)[number] for number in in_use], carrier_of_object
