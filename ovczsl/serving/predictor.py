"""The model as the API and the demo use it: shared by many callers, within the server's limits."""

import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.search import Hit
from ovczsl.collection.store import require_collection
from ovczsl.embeddings.prompts import text_prompt
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, VocabularyError
from ovczsl.inputs.images.batches import encoded_batches, raise_if_error
from ovczsl.inputs.images.decoder import ImageSource, Pixels
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.model.heat_maps import HeatMaps, heat_maps_of
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.model.results import Result
from ovczsl.scenes.results import Thing
from ovczsl.serving.batcher import Batcher
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings

# A decoded photo at the pixel limit takes half a gigabyte.
_DECODERS = 4


class TooManyNewWords(VocabularyError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Use fewer, or store them under a name with PUT /v1/vocabularies/{{name}}.")
        self.problem = problem


def open_served(settings: Settings) -> tuple[Model, CollectionParts | None]:
    if settings.collection:
        require_collection(settings.collection)
    model = Model.load(settings.model, LoadOptions(settings.device, settings.precision, settings.encoding))
    return model, CollectionParts(settings.collection.expanduser().absolute(), model) if settings.collection else None


class Predictor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.model, self._collection = open_served(settings)
        self._batcher = Batcher[Embeddings](self.model.images.embed, self.model.images.batch_size)
        self._max_pixels = int(settings.max_megapixels * 1e6)
        self._decoders = threading.Semaphore(_DECODERS)
        self._patch_batcher = Batcher(
            lambda pictures: self.model.scene_images.embed(pictures), self.model.images.batch_size
        )
        self.model.text.open()  # Otherwise the first new word would open it, and find any damage.
        self.model.predictor(None, top_k=1)(self._embed_blank())

    def predict(self, image: ImageSource, vocabulary: Vocabulary | None, top_k: int, lasting: bool = False) -> Result:
        """Unless the vocabulary is `lasting` or the model's own, it may bring only so many new words."""
        with self._decoders:
            pixels = self.model.images.pixels(image, self._max_pixels)
        predict = self.model.predictor(vocabulary, top_k, None if lasting else self._check_new_words)
        return predict(self._batcher.embed(pixels))[0]

    def describe(
        self, image: ImageSource, vocabulary: Vocabulary | None, question: Question, lasting: bool = False
    ) -> tuple[Thing, ...]:
        encoder = self.model.scene_images
        with self._decoders:
            pixels = encoder.pixels(image, self._max_pixels)
        index = self.model.scenes(vocabulary, None if lasting else self._check_new_words)
        index.check(question)
        return index.describe(self._patch_batcher.embed(pixels), question)

    def predict_many(
        self, images: list[ImageSource | ImageError], vocabulary: Vocabulary | None, top_k: int, lasting: bool
    ) -> list[Result | ImageError]:
        predict = self.model.predictor(vocabulary, top_k, None if lasting else self._check_new_words)
        return [one if isinstance(one, ImageError) else predict(one)[0] for one in self.embed_images(images)]

    def embed_images(self, images: Sequence[ImageSource | ImageError]) -> list[Embeddings | ImageError]:
        """They join the queue a batch at a time, so other callers get turns in between."""

        def pixels_of(image: ImageSource | ImageError) -> Pixels:
            with self._decoders:
                return self.model.images.pixels(raise_if_error(image), self._max_pixels)

        batches = encoded_batches(images, pixels_of, self._batcher.embed_many, self.model.images.batch_size, ahead=1)
        return [vector for batch in batches for _, vector in batch]

    def embed_texts(self, texts: list[str]) -> tuple[Vectors, int]:
        """With the number of tokens."""
        prompts = list(map(text_prompt, texts))
        self._check_new_words(len(self.model.text.uncached(prompts)))
        vectors, (reader, _) = self.model.embed_texts(prompts), self.model.text.open()
        return vectors, sum(len(reader.tokenize(prompt)) for prompt in prompts)

    def search(
        self, text: str | None, attribute: str | None, thing: str | None, like: ImageSource | None, top_k: int
    ) -> list[Hit]:
        if self._collection is None:
            raise Refusal(404, "no_collection", "This server has no collection. Start it with --collection DIR.")
        photo = None if like is None else lambda: raise_if_error(self.embed_images([like])[0]).vectors[0]
        return self._collection.search(text, attribute, thing, photo, top_k)

    def heat_maps(self, image: ImageSource, attribute: str, thing: str) -> HeatMaps | None:
        """None if the model has no attention."""
        if not self.model.scorer.has_attention:
            return None
        with self._decoders:
            return heat_maps_of(self.model, image, attribute, thing, self._max_pixels)

    def answers(self) -> bool:
        """Whether the last run of the model worked or, failing that, a new one does."""
        if not self._batcher.last_run_worked:
            with suppress(Exception):
                self._embed_blank()
        return self._batcher.last_run_worked

    def _embed_blank(self) -> Embeddings:
        return self._batcher.embed(self.model.images.pixels(np.zeros((1, 1), np.uint8)))

    def _check_new_words(self, count: int) -> None:
        if count > (limit := self.settings.max_new_words):
            raise TooManyNewWords(
                f"{count:,} of these words are new to the server, past the limit of {limit:,} a request."
            )
