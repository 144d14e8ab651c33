"""Words to vectors: the cached text encoder, and the two ways to make pair vectors with it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ovczsl.errors import VocabularyError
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
        self._opening = threading.Lock()
        files = [self._graph_name, TOKENIZER_NAME, TOKEN_TABLE_NAME]
        # Keys are whole prompts, so another wording can never meet these vectors.
        self._cache = VectorCache("words", folder.fingerprint(files, folder.manifest.text_window.model_dump()))

    def encode(self, prompts: Sequence[str]) -> Vectors:
        distinct = list(dict.fromkeys(prompts))
        vectors = self._cache.get(distinct)
        if new := [prompt for prompt in distinct if prompt not in vectors]:
            vectors |= self._encode_new(new)
        return np.stack([vectors[prompt] for prompt in prompts])

    def _encode_new(self, prompts: list[str]) -> dict[str, Vectors]:
        with self._opening:
            reader, session = self._reader, self._session
        # All are tokenised first, so that a bad word is refused before the long work.
        tokens = [reader.tokenize(prompt) for prompt in prompts]
        size = _CUDA_BATCH if self._device.is_cuda else _CPU_BATCH
        starts = range(0, len(prompts), size)
        vectors: dict[str, Vectors] = {}
        for start in track(starts, "Encoding new words", len(starts), "batch"):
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
    return encoder.encode([prompts.object.format(object=spoken(word)) for word in words])


def compose(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary) -> tuple[Vectors, Composition]:
    """A pair is its object plus the shift that its attribute gives a stand-in object, the carrier.

    Each object takes the carrier that it is most like, so "sliced" is read as said of food for an apple. The choice
    depends on that object alone, and only the carriers in use are encoded.
    """
    encode_objects = partial(encode_words, encoder, prompts)
    objects = encode_objects(vocabulary.objects)
    centres = unit(np.stack([encode_objects(examples).mean(axis=0) for examples in prompts.carriers.values()]))
    in_use, carrier_of_object = np.unique((objects @ centres.T).argmax(axis=1), return_inverse=True)
    carriers = [list(prompts.carriers)[number] for number in in_use]
    attributes = [spoken(word) for word in vocabulary.attributes]
    shifts = encoder.encode([prompts.phrase.format(attribute=a, object=c) for c in carriers for a in attributes])
    shifts -= encode_objects(carriers).repeat(len(attributes), axis=0)
    return np.concatenate([objects, shifts]), Composition(carrier_of_object, len(attributes))


def encode_phrases(encoder: TextEncoder, prompts: Prompts, vocabulary: Vocabulary) -> Vectors:
    """One row per pair, each from the pair's own phrase."""
    if len(vocabulary) > MAX_PHRASES:
        raise VocabularyError(
            f"{len(vocabulary):,} pairs are past the limit of {MAX_PHRASES:,} for phrases. Use the encoding 'words'."
        )
    return encoder.encode([prompts.phrase.format(attribute=spoken(a), object=spoken(o)) for a, o in vocabulary])
