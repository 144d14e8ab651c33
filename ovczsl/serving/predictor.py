"""The model as the API and the demo use it: shared by many callers, within the server's limits."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.search import Hit
from ovczsl.collection.store import require_collection
from ovczsl.encoding.prompts import text_prompt
from ovczsl.errors import ImageError, VocabularyError
from ovczsl.images.batches import encoded_batches, raise_if_error
from ovczsl.images.decoder import ImageSource, Pixels
from ovczsl.inference.heat_maps import HeatMaps, heat_maps_of
from ovczsl.inference.model import ModelParts, load_parts
from ovczsl.inference.results import Result, result_of
from ovczsl.scenes.describer import SceneIndex
from ovczsl.scenes.questions import Question
from ovczsl.scenes.results import Thing
from ovczsl.scoring.ranking import Index, IndexPool, PairIndex
from ovczsl.serving.batcher import Batcher
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings
from ovczsl.vocabulary.vocabulary import Vocabulary, as_read

# A decoded photo at the pixel limit takes half a gigabyte.
_DECODERS = 4


class TooManyNewWords(VocabularyError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Use fewer, or store them under a name with PUT /v1/vocabularies/{{name}}.")
        self.problem = problem


def open_served(settings: Settings) -> tuple[ModelParts, CollectionParts | None]:
    if settings.collection:
        require_collection(settings.collection)
    model = load_parts(settings.model, settings.device, settings.precision, settings.encoding)
    return model, CollectionParts(settings.collection.expanduser().absolute(), model) if settings.collection else None


class Predictor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.model, self._collection = open_served(settings)
        self._batcher = Batcher[Vectors](self.model.images.embed, self.model.images.batch_size)
        self._max_pixels = int(settings.max_megapixels * 1e6)
        self._decoders = threading.Semaphore(_DECODERS)
        # Two pools, so that a stream of one-off words cannot push the lasting ones out.
        self._lasting, self._passing = IndexPool[PairIndex](), IndexPool[PairIndex]()
        self._lasting_scenes, self._passing_scenes = IndexPool[SceneIndex](), IndexPool[SceneIndex]()
        self._patch_batcher = Batcher(
            lambda pictures: self.model.describer.encode(pictures), self.model.images.batch_size
        )
        self.model.text.open()  # Otherwise the first new word would open it, and find any damage.
        self.lasting_index(self.model.scorer.own_vocabulary).rank(self._embed_blank(), top_k=1)

    def lasting_index(self, vocabulary: Vocabulary) -> PairIndex:
        return self._lasting.get(vocabulary, self.model.scorer.index)

    def predict(self, image: ImageSource, vocabulary: Vocabulary | None, top_k: int, lasting: bool = False) -> Result:
        """Unless the vocabulary is `lasting` or the model's own, it may bring only so many new words."""
        with self._decoders:
            pixels = self.model.images.pixels(image, self._max_pixels)
        words, index = self._index(vocabulary, lasting, (self._lasting, self._passing), self.model.scorer.index)
        return result_of(index.rank(self._batcher.embed(pixels), top_k), words, top_k)

    def describe(
        self, image: ImageSource, vocabulary: Vocabulary | None, question: Question, lasting: bool = False
    ) -> tuple[Thing, ...]:
        describer = self.model.describer
        with self._decoders:
            pixels = describer.pixels(image, self._max_pixels)
        _, index = self._index(vocabulary, lasting, (self._lasting_scenes, self._passing_scenes), describer.index)
        index.check(question)
        return index.describe(self._patch_batcher.embed(pixels), question)

    def predict_many(
        self, images: list[ImageSource | ImageError], vocabulary: Vocabulary | None, top_k: int, lasting: bool
    ) -> list[Result | ImageError]:
        words, index = self._index(vocabulary, lasting, (self._lasting, self._passing), self.model.scorer.index)
        vectors = self.embed_images(images)
        return [
            one if isinstance(one, ImageError) else result_of(index.rank(one, top_k), words, top_k) for one in vectors
        ]

    def embed_images(self, images: Sequence[ImageSource | ImageError]) -> list[Vectors | ImageError]:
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
        photo = None if like is None else lambda: raise_if_error(self.embed_images([like])[0])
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

    def _embed_blank(self) -> Vectors:
        return self._batcher.embed(self.model.images.pixels(np.zeros((1, 1), np.uint8)))

    def _index(
        self,
        vocabulary: Vocabulary | None,
        lasting: bool,
        pools: tuple[IndexPool[Index], IndexPool[Index]],
        build: Callable[[Vocabulary], Index],
    ) -> tuple[Vocabulary, Index]:
        def build_within_limit(words: Vocabulary) -> Index:
            self._check_new_words(self.model.scorer.count_new_words(as_read(words).vocabulary))
            return build(words)

        words = vocabulary or self.model.scorer.own_vocabulary
        return words, pools[0].get(words, build) if lasting or vocabulary is None else pools[1].get(
            words, build_within_limit
        )

    def _check_new_words(self, count: int) -> None:
        if count > (limit := self.settings.max_new_words):
            raise TooManyNewWords(
                f"{count:,} of these words are new to the server, past the limit of {limit:,} a request."
            )
