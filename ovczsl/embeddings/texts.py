"""Texts to vectors, each encoded once."""

import threading
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.embeddings.prompts import word_prompt
from ovczsl.embeddings.tokens import SHORT_PROMPT, PromptReader
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import TOKEN_TABLE_NAME, TOKENIZER_NAME, Prompts
from ovczsl.progress import track
from ovczsl.runtime.devices import Device
from ovczsl.runtime.session import Session, embed, finite
from ovczsl.runtime.shared_cores import SharedCores

_CPU_BATCH = 8
_CUDA_BATCH = 256
# Less than the rounding of the table of tokens, which is in half precision.
_NUDGE = 1e-5


class TextEncoder:
    """Encodes each prompt once per model. The graph and the tokenizer are opened only for a new prompt.

    The `int8` graph has a shortcut through the padding, which halves its time. But its error can reorder pairs that are
    close. So an encoder that `is_careful` takes it only when asked to.
    """

    def __init__(self, folder: ModelFolder, precision: str, device: Device, is_careful: bool = False) -> None:
        self._is_careful = is_careful
        self._folder = folder
        self._graph_name = folder.manifest.variants[precision].text
        self._device = device
        self._opening = threading.Lock()
        self._stopped = threading.Event()
        files = [self._graph_name, TOKENIZER_NAME, TOKEN_TABLE_NAME]
        # Keys are whole prompts, so another wording can never meet these vectors.
        fingerprint = folder.fingerprint(files, folder.manifest.text_window.model_dump())
        self._caches = {False: VectorCache("words", fingerprint), True: VectorCache("words", f"whole-{fingerprint}")}

    def encode(self, prompts: Sequence[str], quickly: bool = False) -> Vectors:
        distinct, whole = list(dict.fromkeys(prompts)), self._is_careful and not quickly
        vectors = self._caches[whole].get(distinct)
        if new := [prompt for prompt in distinct if prompt not in vectors]:
            vectors |= self._encode_new(new, whole)
        return np.stack([vectors[prompt] for prompt in prompts])

    def uncached(self, prompts: Sequence[str]) -> set[str]:
        return set(prompts) - self._caches[self._is_careful].get(prompts).keys()

    def open(self) -> tuple[PromptReader, SharedCores]:
        with self._opening:
            return self._reader, self._cores

    def stop(self) -> None:
        """Make threads that are encoding words give up, so that the process can end."""
        self._stopped.set()

    def _encode_new(self, prompts: list[str], whole: bool) -> dict[str, Vectors]:
        reader, cores = self.open()
        # All are tokenised first, so that a bad word is refused before the long work.
        tokens = {prompt: reader.tokenize(prompt) for prompt in prompts}
        size = _CUDA_BATCH if self._device.is_cuda else _CPU_BATCH
        # Short prompts never share a batch with long ones, which would change their vectors.
        kinds = ([p for p in prompts if (len(tokens[p]) <= SHORT_PROMPT) == is_short] for is_short in (True, False))
        batches = [kind[start : start + size] for kind in kinds for start in range(0, len(kind), size)]
        vectors: dict[str, Vectors] = {}
        # A caller queues one batch at a time, so that a long list holds nobody else up.
        for some in track(batches, "Encoding new words", len(batches), "batch"):
            [encoded] = cores.map(partial(self._run, whole), [[tokens[prompt] for prompt in some]])
            batch = dict(zip(some, encoded, strict=True))
            self._caches[whole].put(batch)
            vectors |= batch
        return vectors

    def _run(self, whole: bool, session: Session, prompts: list[list[int]]) -> Vectors:
        if self._stopped.is_set():
            raise ModelError("The model is shutting down. Ask again after its restart.")
        inputs = self._reader.graph_inputs(prompts)
        if whole:  # The graph takes its shortcut only where all padding tokens are exactly alike.
            inputs["tokens"][:, -1, 0] += _NUDGE
        return finite(embed(session, inputs))

    @cached_property
    def _reader(self) -> PromptReader:
        tokenizer, table = map(self._folder.verified, (TOKENIZER_NAME, TOKEN_TABLE_NAME))
        manifest = self._folder.manifest
        return PromptReader(tokenizer, table, manifest.text_window, cuts=manifest.is_detector)

    @cached_property
    def _cores(self) -> SharedCores:
        return SharedCores(self._folder.verified(self._graph_name), self._device)


def encode_words(encoder: TextEncoder, prompts: Prompts, words: Sequence[str]) -> Vectors:
    return encoder.encode([word_prompt(prompts, word) for word in words])
