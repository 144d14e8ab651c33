"""Words to vectors: the cached text encoder, and the two ways to make pair vectors with it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ovczsl.errors import ModelError, VocabularyError
from ovczsl.inference.folder import TOKEN_TABLE_NAME, TOKENIZER_NAME, ModelFolder, Prompts
from ovczsl.inference.runtime import Device, Vectors, embed, open_session, unit
from ovczsl.inference.tokens import PromptReader
from ovczsl.inference.vector_cache import VectorCache
from ovczsl.inference.vocabulary import PairPositions, Vocabulary, spoken
from ovczsl.progress import track

MAX_PHRASES = 100_000
_CPU_BATCH, _CUDA_BATCH = 8, 256


class TextEncoder:
    """Encodes each prompt once per model. The graph and the tokenizer are opened only for a new prompt."""

    def __init__(self, folder: ModelFolder, precision: str, device: Device) -> None:
        self._folder = folder
        self._graph_name = folder.manifest.variants[precision].text
        self._device = device
        # Threads take turns batch by batch, so that many callers' new words cannot crowd out the image encoder.
        self._turn = threading.Lock()
        self.stopped = threading.Event()
        files = [self._graph_name, TOKENIZER_NAME, TOKEN_TABLE_NAME]
        # Keys are whole prompts, so another wording can never meet these vectors.
        self._cache = VectorCache("words", folder.fingerprint(files, folder.manifest.text_window.model_dump()))

    def encode(self, prompts: Sequence[str]) -> Vectors:
        distinct = list(dict.fromkeys(prompts))
        vectors = self._cache.get(distinct)
        if new := [prompt for prompt in distinct if prompt not in vectors]:
            vectors |= self._encode_new(new)
        return np.stack([vectors[prompt] for prompt in prompts])

    def uncached(self, prompts: Sequence[str]) -> set[str]:
        return set(prompts) - self._cache.get(prompts).keys()

    def open(self) -> tuple[PromptReader, onnxruntime.InferenceSession]:
        with self._turn:
            return self._reader, self._session

    def _encode_new(self, prompts: list[str]) -> dict[str, Vectors]:
        reader, session = self.open()
        # All are tokenised first, so that a bad word is refused before the long work.
        tokens = [reader.tokenize(prompt) for prompt in prompts]
        size = _CUDA_BATCH if self._device.is_cuda else _CPU_BATCH
        starts = range(0, len(prompts), size)
        vectors: dict[str, Vectors] = {}
        for start in track(starts, "Encoding new words", len(starts), "batch"):
            with self._turn:
                if self.stopped.is_set():
                    raise ModelError("The model is shutting down. Ask again after its restart.")
                encoded = embed(session, reader.graph_inputs(tokens[start : start + size]))
            batch = dict(zip(prompts[start : start + size], encoded, strict=True))
            self._cache.put(batch)
            vectors |= batch
        return vectors

    @cached_property
    def _reader(self) -> PromptReader:
        folder = self._folder
        return PromptReader(
            folder.verified(TOKENIZER_NAME), folder.verified(TOKEN_TABLE_NAME), folder.manifest.text_window
        )

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return open_session(self._folder.verified(self._graph_name), self._device)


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


def encode_words(encoder: TextEncoder, prompts: Prompts, words: Sequence[str]) -> Vectors:
    return encoder.encode([word_prompt(prompts, word) for word in words])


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


def phrases_of(prompts: Prompts, vocabulary: Vocabulary) -> list[str]:
    if len(vocabulary) > MAX_PHRASES:
        raise VocabularyError(
            f"{len(vocabulary):,} pairs are past the limit of {MAX_PHRASES:,} for phrases. "
            "Use fewer, or the encoding 'words' if the model has it."
        )
    return [phrase_prompt(prompts, attribute, thing) for attribute, thing in vocabulary]


def _choose_carriers(encoder: TextEncoder, prompts: Prompts, objects: Vectors) -> tuple[list[str], NDArray[np.int64]]:
    """The carriers in use, and each object's place among them."""
    centres = np.stack([encode_words(encoder, prompts, words).mean(axis=0) for words in prompts.carriers.values()])
    in_use, carrier_of_object = np.unique((objects @ unit(centres).T).argmax(axis=1), return_inverse=True)
    return [list(prompts.carriers)[number] for number in in_use], carrier_of_object


def word_prompt(prompts: Prompts, word: str) -> str:
    return prompts.object.format(object=spoken(word))


def phrase_prompt(prompts: Prompts, attribute: str, thing: str) -> str:
    return prompts.phrase.format(attribute=spoken(attribute), object=spoken(thing))
