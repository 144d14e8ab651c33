"""The queue and the limits in front of a `Model` that many callers share."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.store import require_collection
from ovczsl.embeddings.images import BATCHES_AHEAD, ImageEncoder
from ovczsl.embeddings.values import Embeddings, Picture
from ovczsl.errors import ImageError, OvczslError, VocabularyError
from ovczsl.inputs.images.batches import encoded_batches, raise_if_error
from ovczsl.inputs.images.decoder import ImageSource
from ovczsl.inputs.questions import Question
from ovczsl.model.model import Model
from ovczsl.progress import log
from ovczsl.scenes.index import SceneIndex
from ovczsl.scenes.results import Thing
from ovczsl.serving.batcher import Batcher, Embed
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings
from ovczsl.serving.warming import warm_gpu

# A decoded photo at the pixel limit takes half a gigabyte.
_DECODERS = 4
# Each runs the detector and the crops of one photo, outside the queue of the image encoder.
_DESCRIBERS = 2
_BLANK = np.zeros((1, 1), np.uint8)


class TooManyNewWords(VocabularyError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Use fewer, or store them under a name with PUT /v1/vocabularies/{{name}}.")
        self.problem = problem


def open_served(settings: Settings) -> tuple[Model, CollectionParts | None]:
    if settings.collection:
        require_collection(settings.collection)
    model = Model.load(settings.model, settings.load_options)
    model.text.open()  # Otherwise the first new word would open it, and find any damage.
    model.pairs(None)
    if settings.detector:  # The default one waits for the first `describe`, which may never come.
        model.detector()
    return model, CollectionParts(settings.collection.expanduser().absolute(), model) if settings.collection else None


class ServedModel:
    def __init__(self, settings: Settings) -> None:
        self.model, self.collection = open_served(settings)
        warm_gpu(self.model)
        self.max_pixels = int(settings.max_megapixels * 1e6)
        self.decoders = threading.Semaphore(_DECODERS)
        self._describers = threading.Semaphore(_DESCRIBERS)
        self._detector_waiters = threading.Semaphore(max(settings.max_queue // 2, 1))
        self._has_loaded_detector = False
        self._overlap = threading.Lock()
        self._max_new_words = settings.max_new_words
        self._last_run_worked = True
        encoders = {self.model.images, self.model.quick_images}
        self._queues = {encoder: self._queued(partial(self._embed_and_note, encoder)) for encoder in encoders}
        self._embed_scenes = self._queued(lambda pictures: self.model.scene_images.embed(pictures))
        self.embed(_BLANK)

    def embed(self, image: ImageSource, to_predict: bool = False) -> Embeddings:
        return self._queue(to_predict)([self._picture(self.model.images, image)])

    def describe(self, index: SceneIndex, image: ImageSource, question: Question) -> Sequence[Thing]:
        picture = self._picture(self.model.scene_images, image)
        if question.finder != "patches" and question.boxes is None and self.model.can_localise:
            self._wait_for_detector()
        index.check(question)
        photo = self._embed_scenes([picture])
        with self._describers:
            return index.describe(photo, question)

    def _wait_for_detector(self) -> None:
        """Its first use may take minutes. Only a few requests wait for that, so that the others keep their places."""
        if self._has_loaded_detector:
            return
        if not self._detector_waiters.acquire(blocking=False):
            message = "The server is loading its detector. Try again shortly, or ask with the finder 'patches'."
            raise Refusal(503, "detector_loading", message, {"Retry-After": "10"})
        try:
            self.model.detector()
            self._has_loaded_detector = True
        except OvczslError as error:
            log.warning(f"the detector cannot be loaded. {error}")  # The cause names the server's own files.
            message = "The server's detector cannot be loaded; its log has the cause. Ask with the finder 'patches'."
            raise Refusal(503, "detector_unavailable", message) from None
        finally:
            self._detector_waiters.release()

    def embed_each(
        self, images: Sequence[ImageSource | ImageError], to_predict: bool = False
    ) -> list[Embeddings | ImageError]:
        """They join the queue a batch at a time, so other callers get turns in between.

        One caller may have two batches there, so that no core is idle between them while it is alone.
        """
        decode = partial(self._picture, self.model.images)
        may_overlap = self._overlap.acquire(blocking=False)
        try:
            ahead = BATCHES_AHEAD if may_overlap else 1
            batches = encoded_batches(images, decode, self._queue(to_predict), self.model.images.batch_size, ahead)
            return [outcome for batch in batches for _, outcome in batch]
        finally:
            if may_overlap:
                self._overlap.release()

    def admit_new_words(self, count: int) -> None:
        if count > self._max_new_words:
            raise TooManyNewWords(
                f"{count:,} of these words are new to the server, past the limit of {self._max_new_words:,} a request."
            )

    def is_ready(self) -> bool:
        return self.works() and (self.collection is None or self.collection.is_ready())

    def works(self) -> bool:
        """Whether the last run of the model worked or, failing that, a new one does."""
        if not self._last_run_worked:
            with suppress(Exception):
                self.embed(_BLANK)
        return self._last_run_worked

    def _queue(self, to_predict: bool) -> Embed:
        return self._queues[self.model.quick_images if to_predict else self.model.images]

    def _queued(self, embed: Embed) -> Embed:
        """Only a GPU gains by batches. On a CPU each photo takes the next free stream, and waits for no other."""
        return Batcher(embed, self.model.images.batch_size).embed if self.model.device.is_cuda else embed

    def _embed_and_note(self, encoder: ImageEncoder, pictures: list[Picture]) -> Embeddings:
        try:
            photos = encoder.embed(pictures)
        except Exception:
            self._last_run_worked = False
            raise
        self._last_run_worked = True
        return photos

    def _picture(self, encoder: ImageEncoder, image: ImageSource | ImageError) -> Picture:
        with self.decoders:
            return encoder.picture(raise_if_error(image), self.max_pixels)
