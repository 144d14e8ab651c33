"""The model as the API and the demo use it: shared by many callers, within the server's limits."""

import io
import threading
from contextlib import suppress

import numpy as np

from ovczsl.errors import VocabularyError
from ovczsl.inference.engine import Engine
from ovczsl.inference.heat_maps import HeatMaps
from ovczsl.inference.images import ImageSource
from ovczsl.inference.index import IndexPool, PairIndex
from ovczsl.inference.results import Result
from ovczsl.inference.runtime import Vectors
from ovczsl.inference.vocabulary import Vocabulary
from ovczsl.serving.batcher import Batcher
from ovczsl.serving.settings import Settings

# A decoded photo at the pixel limit takes half a gigabyte.
_DECODERS = 4


class Predictor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = Engine(settings.model, settings.device, settings.precision, settings.encoding)
        self._batcher = Batcher(self.engine.embed, self.engine.batch_size)
        self._max_pixels = int(settings.max_megapixels * 1e6)
        self._decoders = threading.Semaphore(_DECODERS)
        # Apart from the engine's pool, so that a stream of one-off words cannot push these out.
        self._lasting = IndexPool()
        self.engine.open_text_encoder()
        self.lasting_index(self.engine.own_vocabulary).rank(self._embed_blank(), top_k=1)

    def lasting_index(self, vocabulary: Vocabulary) -> PairIndex:
        return self._lasting.get(vocabulary, self.engine.build_index)

    def predict(self, image: ImageSource, vocabulary: Vocabulary | None, top_k: int, lasting: bool = False) -> Result:
        """Unless the vocabulary is `lasting` or the model's own, it may bring only so many new words."""
        with self._decoders:
            pixels = self.engine.pixels(image, self._max_pixels)
        if vocabulary is None or lasting:
            index = self.lasting_index(vocabulary or self.engine.own_vocabulary)
        else:
            index = self.engine.indexes.get(vocabulary, self._build_within_limit)
        return index.rank(self._batcher.embed(pixels), top_k)

    def heat_maps(self, image: ImageSource, attribute: str, thing: str) -> HeatMaps | None:
        """None if the model has no attention."""
        if not (self.engine.cross_scorer and self.engine.cross_scorer.has_attention):
            return None
        with self._decoders:
            return self.engine.heat_maps(image, attribute, thing, self._max_pixels)

    def answers(self) -> bool:
        """Whether the last run of the model worked or, failing that, a new one does."""
        if not self._batcher.last_run_worked:
            with suppress(Exception):
                self._embed_blank()
        return self._batcher.last_run_worked

    def _embed_blank(self) -> Vectors:
        return self._batcher.embed(self.engine.pixels(np.zeros((1, 1), np.uint8)))

    def _build_within_limit(self, vocabulary: Vocabulary) -> PairIndex:
        count, limit = self.engine.count_new_words(vocabulary), self.settings.max_new_words
        if count > limit:
            raise VocabularyError(
                f"{count:,} of these words are new to the server, past the limit of {limit:,} a request. "
                "Use fewer, or store them under a name with PUT /v1/vocabularies/{name}."
            )
        return self.engine.build_index(vocabulary)


def named_file(name: str, content: bytes) -> io.BytesIO:
    """So that an error names the client's own file."""
    file = io.BytesIO(content)
    file.name = name[:200]
    return file
