"""Pair vectors as sums of word vectors. `docs/architecture.md` has the formulas.

An attribute's shift is mixed with its mean shift on the carrier's most typical objects, in phrases such as "apple
sliced", which need no word endings in many languages. An object gains part of what it does, more than the other
objects, beside the most typical attributes.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Vectors, unit
from ovczsl.embeddings.absence import Absences, opposite
from ovczsl.embeddings.families import Kinship
from ovczsl.embeddings.prompts import phrase_prompt, phrases_of, word_prompt
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.fitted import ABSENCE, CONTEXT
from ovczsl.formats.folder.manifest import Prompts
from ovczsl.inputs.vocabulary.numbering import PairPositions
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.inputs.vocabulary.words import spoken

# The most phrases that are encoded to put the attributes in context, and as many for the objects.
_CONTEXT_PHRASES = 240
_CONTEXT_OBJECTS = 8
_CONTEXT_ATTRIBUTES = 4
_WORDS_SAMPLED = 8


@dataclass(frozen=True)
class Composition:
    """Where the two parts of a composed pair are: all objects come first, then all attributes once per carrier."""

    carrier_of_object: Positions
    attribute_count: int

    def rows(self, pairs: PairPositions) -> Positions:
        """[pairs, 2]: the rows whose sum is each pair's vector."""
        attributes, objects = pairs.T
        shifts = len(self.carrier_of_object) + self.carrier_of_object[objects] * self.attribute_count + attributes
        return np.stack([objects, shifts], axis=1)


class Composed(NamedTuple):
    """`plain` has the same rows as `vectors` without the context, so no row of it depends on the other words."""

    vectors: Vectors
    composition: Composition
    plain: Vectors

    @property
    def size_in_bytes(self) -> int:
        return self.vectors.nbytes * (1 if self.plain is self.vectors else 2)

    def plain_vectors(self, pairs: PairPositions) -> Vectors:
        return np.asarray(self.plain[self.composition.rows(pairs)].sum(axis=1))


def compose(
    encoder: TextEncoder,
    prompts: Prompts,
    vocabulary: Vocabulary,
    within: Vocabulary | None = None,
    literal: Set[str] = frozenset(),
) -> Composed:
    """A pair is its object plus the shift that its attribute gives a stand-in object, the carrier.

    Each object takes the carrier that it is most like, so "sliced" is read as said of food for an apple. A model with
    a `context` also reads the words beside the caller's own: those of `within`, if this is a part of that vocabulary.
    A negated attribute is the absence of its word, unless it is one of the `literal` ones.
    """
    absences = Absences(vocabulary.attributes, literal)
    attributes = absences.stems
    objects = encode_words(encoder, prompts, vocabulary.objects)
    carriers, carrier_of_object = _choose_carriers(encoder, prompts, objects)
    on_carriers = partial(_shifts, encoder, prompts, prompts.phrase, objects=carriers)
    neutral = _neutral_shifts(encoder, prompts, absences, carriers)

    def turned(of_stems: Vectors) -> Vectors:
        rows = absences.turned(of_stems.transpose(1, 0, 2), neutral, lambda word: on_carriers([word])[0])
        return rows.transpose(1, 0, 2)

    shifts = on_carriers(attributes).transpose(1, 0, 2)
    plain = np.concatenate([objects, *turned(shifts)])
    composition = Composition(carrier_of_object, len(attributes))
    context = prompts.context
    kinds = _kinds_of(encoder, prompts, within or vocabulary) if context else {}
    if not context or not kinds:
        return Composed(plain, composition, plain)
    whole = within or vocabulary
    foreign = foreignness(encoder, prompts, whole.attributes, whole.objects)
    attribute_weight = float(np.interp(foreign, [0, 1], context.attribute_weights))
    photo_weight = float(np.interp(foreign, [0, 1], context.photo_weights))
    photo = np.array(context.photo, np.float32)
    for number, carrier in enumerate(carriers):
        words, steadiness = kinds[carrier]
        its = np.flatnonzero(carrier_of_object == number)
        if within is None and len(objects) * _CONTEXT_ATTRIBUTES <= _CONTEXT_PHRASES:
            typical = _most_typical(attributes, shifts[number], _CONTEXT_ATTRIBUTES)
            own = _shifts(encoder, prompts, context.phrase, typical, [vocabulary.objects[o] for o in its])
            objects[its] += context.object_weight * (own.mean(axis=0) - own.mean(axis=(0, 1)))
        beside = _shifts(encoder, prompts, context.phrase, attributes, words).mean(axis=1)
        shifts[number] += steadiness * attribute_weight * (beside - shifts[number])
    shifts = turned(shifts)
    for its_shifts in shifts:
        # Some foreign words score well on any photo, and would win on all.
        its_shifts -= photo_weight * np.outer(its_shifts @ photo, photo)
    return Composed(np.concatenate([objects, *shifts]), composition, plain)


def encode_phrases(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary, literal: Set[str]) -> Vectors:
    """Each pair's vector from its whole phrase. A negated attribute turns what its word adds to the object."""
    absences = Absences(vocabulary.attributes, literal)
    vectors = encoder.encode(phrases_of(prompts, vocabulary, absences.stems))
    if not absences.at:
        return vectors
    pairs = numbering_of(vocabulary).pairs()
    bare = encode_words(encoder, prompts, vocabulary.objects)
    if prompts.carriers:
        carriers, carrier_of_object = _choose_carriers(encoder, prompts, bare)
        shifts = _neutral_shifts(encoder, prompts, absences, carriers)
    for number, (place, (kept, _)) in enumerate(absences.at.items()):
        rows = np.flatnonzero(pairs[:, 0] == place)
        objects = pairs[rows, 1]
        start = neutral = bare[objects] + (shifts[number, carrier_of_object[objects]] if prompts.carriers else 0)
        if kept and len(rows):
            start = encoder.encode([phrase_prompt(prompts.phrase, kept, vocabulary.objects[o]) for o in objects])
        vectors[rows] = opposite(vectors[rows], neutral, start)
    return vectors


def count_new_words(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary, literal: Set[str]) -> int:
    """An attribute is new if it lacks a carrier that the known objects need, or if it has no carrier at all."""
    objects = [word_prompt(prompts, word) for word in vocabulary.objects]
    new_objects = encoder.uncached(objects)
    known = [prompt for prompt in objects if prompt not in new_objects]
    carriers = _choose_carriers(encoder, prompts, encoder.encode(known))[0] if known else list(prompts.carriers)
    absences = Absences(vocabulary.attributes, literal)
    phrases = [
        [phrase_prompt(prompts.phrase, attribute, carrier) for carrier in carriers]
        for attribute in [*absences.stems, *(one.kept for one in absences.at.values() if one.kept)]
    ]
    new_phrases = encoder.uncached([phrase for row in phrases for phrase in row])
    return len(new_objects) + sum((any if known else all)(phrase in new_phrases for phrase in row) for row in phrases)


def _shifts(
    encoder: TextEncoder, prompts: Prompts, wording: str, attributes: Sequence[str], objects: Sequence[str]
) -> Vectors:
    """[attributes, objects, d]: what each attribute adds to each object's vector."""
    phrases = encoder.encode([phrase_prompt(wording, a, o) for a in attributes for o in objects])
    return phrases.reshape(len(attributes), len(objects), -1) - encode_words(encoder, prompts, objects)


def _neutral_shifts(encoder: TextEncoder, prompts: Prompts, absences: Absences, carriers: Sequence[str]) -> Vectors:
    """[absences, carriers, d]: where a word and its negation tie.

    The bare object alone would miss many black things, and the mean of the other colours would call too many black.
    """
    bare = encode_words(encoder, prompts, carriers)
    shifts = np.zeros((len(absences.at), *bare.shape), np.float32)
    if absences.at:
        kinship = Kinship(encoder, prompts, [absence.absent for absence in absences.at.values()])
        for place in range(len(shifts)):
            if rivals := kinship.rivals(place):
                shifts[place] = _shifts(encoder, prompts, prompts.phrase, rivals, carriers).mean(axis=0)
    return np.float32(ABSENCE.rival_weight) * shifts


def _choose_carriers(encoder: TextEncoder, prompts: Prompts, objects: Vectors) -> tuple[list[str], Positions]:
    """The carriers in use, and each object's place among them."""
    centres = np.stack([encode_words(encoder, prompts, words).mean(axis=0) for words in prompts.carriers.values()])
    in_use, carrier_of_object = np.unique((objects @ unit(centres).T).argmax(axis=1), return_inverse=True)
    return [list(prompts.carriers)[number] for number in in_use], carrier_of_object


def _kinds_of(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary) -> dict[str, tuple[list[str], float]]:
    """For each carrier, the objects that stand beside it, and their weight. None do if the attributes are too many."""
    objects = encode_words(encoder, prompts, vocabulary.objects)
    carriers, carrier_of_object = _choose_carriers(encoder, prompts, objects)
    count = min(_CONTEXT_PHRASES // (len(vocabulary.attributes) * len(carriers)), _CONTEXT_OBJECTS)
    kinds = {}
    for number, carrier in enumerate(carriers if count else ()):
        its = np.flatnonzero(carrier_of_object == number)
        words = _most_typical([vocabulary.objects[o] for o in its], objects[its], count)
        kinds[carrier] = words, min(count / min(len(its), CONTEXT.steady_objects), 1)
    return kinds


def _most_typical(words: Sequence[str], vectors: Vectors, count: int) -> list[str]:
    """Those nearest their mean. Rounding and the alphabet settle ties, so the words' order cannot."""
    wide = vectors.astype(np.float64)
    ranked = sorted(zip(-(wide @ wide.mean(axis=0)).round(6), map(spoken, words), strict=True))
    return [word for _, word in ranked[:count]]


def foreignness(encoder: TextEncoder, prompts: Prompts, *lists: Sequence[str]) -> float:
    """From 0 to 1, and 0 for a model without a context. The carriers are English, and serve other languages badly."""
    context = prompts.context
    if context is None:
        return 0
    sides = (sorted(map(spoken, words)) for words in lists)
    sample = [word for words in sides for word in words[:: -(-len(words) // _WORDS_SAMPLED)]]
    english = encode_words(encoder, prompts, context.english).mean(axis=0)
    foreign = encode_words(encoder, prompts, context.foreign).mean(axis=0)
    given = encode_words(encoder, prompts, sample).mean(axis=0)
    place = (given - english) @ (foreign - english) / np.square(foreign - english).sum()
    return float(np.interp(place, [CONTEXT.english_up_to, CONTEXT.foreign_from], [0, 1]))
