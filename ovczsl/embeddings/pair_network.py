"""Pair vectors from a trained network that reads text vectors."""

import reprlib
from collections.abc import Set
from functools import partial

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.embeddings.absence import Absences
from ovczsl.embeddings.composition import compose, encode_phrases
from ovczsl.embeddings.prompts import phrases_of, word_prompt
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.errors import VocabularyError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import PairNetwork
from ovczsl.inputs.vocabulary.numbering import PairPositions
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.inputs.vocabulary.words import spoken
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import embed, open_session

# Enough for C-GQA's open world.
MAX_HELD_PAIRS = 300_000
_BATCH = 1024


class PairEncoder:
    def __init__(
        self, folder: ModelFolder, network: PairNetwork, text: TextEncoder, device: Device, taught: Set[str]
    ) -> None:
        self._taught = taught
        self._prompts = folder.manifest.prompts
        self._reads = network.reads
        self._tables = {"attributes": network.attributes, "objects": network.objects}
        self._text = text
        self._session = open_session(folder.verified(network.graph), device)

    def prompts(self, vocabulary: Vocabulary) -> list[str]:
        stems = Absences(vocabulary.attributes, self._taught).stems
        if self._reads == "phrases":
            return phrases_of(self._prompts, vocabulary, stems)
        return [word_prompt(self._prompts, word) for word in (*stems, *vocabulary.objects)]

    def encode(self, vocabulary: Vocabulary) -> Vectors:
        """One vector per pair, in the vocabulary's order."""
        if len(vocabulary) > MAX_HELD_PAIRS:
            raise VocabularyError(
                f"{len(vocabulary):,} pairs are past this model's limit of {MAX_HELD_PAIRS:,}. Use fewer."
            )
        if self._reads == "words":
            return self.of_words(*self.word_vectors(vocabulary), numbering_of(vocabulary).pairs())
        phrases = encode_phrases(self._text, self._prompts, vocabulary, self._taught)
        return self._run(phrases[None], np.arange(len(phrases))[:, None])

    def word_vectors(self, vocabulary: Vocabulary) -> tuple[Vectors, Vectors]:
        """A network knows no bare object, so a negated word is turned at the mean of the attributes that it learnt."""
        self._refuse_unlisted(vocabulary)
        encode = partial(encode_words, self._text, self._prompts)
        absences = Absences(vocabulary.attributes, self._taught)
        attributes = encode(absences.stems)
        if absences.at:
            neutral = np.tile(encode(sorted(self._taught) or absences.stems).mean(axis=0), (len(absences.at), 1))
            attributes = absences.turned(attributes, neutral, lambda word: encode([word])[0])
        return attributes, encode(vocabulary.objects)

    def of_words(self, attributes: Vectors, objects: Vectors, pairs: PairPositions) -> Vectors:
        return self._run((attributes, objects), pairs)

    def _refuse_unlisted(self, vocabulary: Vocabulary) -> None:
        """The graph would answer for such a word with the row of another."""
        for kind, listed in self._tables.items():
            if listed is None:
                continue
            known = set(map(spoken, listed))
            if new := [word for word in getattr(vocabulary, kind) if spoken(word) not in known]:
                raise VocabularyError(
                    f"This model has a fixed table of {kind}, and cannot score {reprlib.repr(new)}. "
                    f"Use its own, {reprlib.repr(list(listed))}, or a model of another method."
                )

    def _run(self, tables: Vectors | tuple[Vectors, ...], rows: PairPositions) -> Vectors:
        texts = (self._read(tables, rows[start : start + _BATCH]) for start in range(0, len(rows), _BATCH))
        return np.concatenate([embed(self._session, {"text": text}) for text in texts])

    def _read(self, tables: Vectors | tuple[Vectors, ...], rows: PairPositions) -> Vectors:
        """The network reads one row of each table, side by side."""
        return np.hstack([table[column] for table, column in zip(tables, rows.T, strict=True)])


class CorrectingPairEncoder(PairEncoder):
    """Its network reads the untaught model's vector of a pair, and then those of the two words."""

    def word_vectors(self, vocabulary: Vocabulary) -> tuple[Vectors, Vectors]:
        """Before its own vector, an attribute has its shift of each carrier, and an object its part and its carrier."""
        attributes, objects = super().word_vectors(vocabulary)
        composed = compose(self._text, self._prompts, vocabulary)
        parts, shifts = np.split(composed.vectors, [len(objects)])
        carriers = composed.composition.carrier_of_object[:, None].astype(np.float32)
        shifts = shifts.reshape(-1, *attributes.shape).transpose(1, 0, 2)
        return np.concatenate([shifts, attributes[:, None]], axis=1), np.hstack([carriers, parts, objects])

    def _read(self, tables: Vectors | tuple[Vectors, ...], rows: PairPositions) -> Vectors:
        attributes, objects = tables[0], tables[1][rows[:, 1]]
        parts, words = np.split(objects[:, 1:], 2, axis=1)
        shifts = attributes[rows[:, 0], objects[:, 0].astype(np.int64)]
        return np.hstack([parts + shifts, attributes[rows[:, 0], -1], words])
