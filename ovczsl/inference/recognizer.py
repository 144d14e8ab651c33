"""The front door: `predict`, `describe` and `Recognizer`."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, overload

import numpy as np

from ovczsl.arrays import Vectors, unit
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL
from ovczsl.errors import ImageError
from ovczsl.folder.manifest import MANIFEST_NAME
from ovczsl.folder.names import ModelName, folder_path, is_hub_name
from ovczsl.images.batches import raise_if_error
from ovczsl.images.decoder import ImageSource, kept_copy
from ovczsl.inference.heat_maps import HeatMaps, heat_maps_of
from ovczsl.inference.model import ModelParts, load_parts
from ovczsl.inference.results import Result, result_of
from ovczsl.pool import Pool
from ovczsl.scenes.describer import SceneIndex
from ovczsl.scenes.questions import Question
from ovczsl.scenes.results import Scene
from ovczsl.scoring.ranking import IndexPool, PairIndex, check_top_k
from ovczsl.vocabulary.vocabulary import Vocabulary, VocabularySource


class Recognizer:
    """A loaded model. Get one from `Recognizer.load`; it is safe to share between threads."""

    def __init__(self, model: ModelParts) -> None:
        self._model = model
        self._indexes = IndexPool[PairIndex]()
        self._scene_indexes = IndexPool[SceneIndex]()

    @classmethod
    def load(
        cls, model: ModelName = DEFAULT_MODEL, device: str = "auto", precision: str = "auto", *, encoding: str = "auto"
    ) -> "Recognizer":
        """Load a model folder, or a pretrained model by name, which is downloaded and exported on first use.

        `device` is `auto`, `cpu` or `cuda[:N]`. `precision` is `auto`, `fp32` or a variant of the model. `encoding`
        is `words` (pairs are composed from word vectors), `phrases` (each pair is encoded whole) or `auto`.
        """
        return cls(load_parts(model, device, precision, encoding))

    @property
    def device(self) -> str:
        """The device in use, never `auto`."""
        return str(self._model.device)

    @property
    def precision(self) -> str:
        """The precision in use, never `auto`."""
        return self._model.precision

    def predict(self, image: ImageSource, vocabulary: VocabularySource | None = None, top_k: int = 5) -> Result:
        """Rank the vocabulary's pairs for one image. Without a vocabulary, the model's own words are used."""
        check_top_k(top_k)
        words = _load_words(vocabulary)
        # The image comes first, so that a bad one is refused before new words are encoded.
        vector = self._model.images.embed_one(image)
        return self._ranker(words, top_k)(vector)

    @overload
    def predict_many(
        self,
        images: Iterable[ImageSource],
        vocabulary: VocabularySource | None = None,
        top_k: int = 5,
        *,
        return_errors: Literal[False] = False,
    ) -> Iterator[Result]: ...
    @overload
    def predict_many(
        self,
        images: Iterable[ImageSource],
        vocabulary: VocabularySource | None = None,
        top_k: int = 5,
        *,
        return_errors: bool,
    ) -> Iterator[Result | ImageError]: ...
    def predict_many(
        self,
        images: Iterable[ImageSource],
        vocabulary: VocabularySource | None = None,
        top_k: int = 5,
        *,
        return_errors: bool = False,
    ) -> Iterator[Result | ImageError]:
        """One result per image, lazily and in order.

        A bad image raises its `ImageError` in its turn, after which the iterator can go on. With `return_errors`,
        the error is yielded in place of the result.
        """
        check_top_k(top_k)
        _check_is_several(images, "predict_many")
        rank = self._ranker(_load_words(vocabulary), top_k)
        batches = self._embed_batches(images)
        outcomes = (found if isinstance(found, ImageError) else rank(found) for batch in batches for _, found in batch)
        return outcomes if return_errors else map(raise_if_error, outcomes)

    def describe(
        self,
        image: ImageSource,
        vocabulary: VocabularySource | None = None,
        *,
        known: Iterable[str] | None = None,
        boxes: Iterable[Sequence[float]] | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
    ) -> Scene:
        """The things in one image whose score is at least `min_score`, each with a box and its own attributes.

        With `known`, they are exactly these objects. With `boxes`, there is one thing for each box.
        """
        question, describer = Question.checked(known, boxes, min_score), self._model.describer
        words, photo = question.words(vocabulary), kept_copy(image)
        pixels = describer.pixels(photo)
        index = self._scene_index(words, question)
        [encoded] = describer.encode([pixels])
        return Scene(index.describe(encoded, question), photo)

    @overload
    def describe_many(
        self,
        images: Iterable[ImageSource],
        vocabulary: VocabularySource | None = None,
        *,
        known: Iterable[str] | None = None,
        boxes: Iterable[Sequence[float]] | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        return_errors: Literal[False] = False,
    ) -> Iterator[Scene]: ...
    @overload
    def describe_many(
        self,
        images: Iterable[ImageSource],
        vocabulary: VocabularySource | None = None,
        *,
        known: Iterable[str] | None = None,
        boxes: Iterable[Sequence[float]] | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        return_errors: bool,
    ) -> Iterator[Scene | ImageError]: ...
    def describe_many(
        self,
        images: Iterable[ImageSource],
        vocabulary: VocabularySource | None = None,
        *,
        known: Iterable[str] | None = None,
        boxes: Iterable[Sequence[float]] | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        return_errors: bool = False,
    ) -> Iterator[Scene | ImageError]:
        """One scene per image, lazily and in order. Bad images are handled as in `predict_many`."""
        _check_is_several(images, "describe_many")
        question = Question.checked(known, boxes, min_score)
        index = self._scene_index(question.words(vocabulary), question)
        outcomes = (
            found if isinstance(found, ImageError) else Scene(index.describe(found, question), photo)
            for batch in self._model.describer.encode_batches(
                map(kept_copy, images), self._model.images.pace_for(images)
            )
            for photo, found in batch
        )
        return outcomes if return_errors else map(raise_if_error, outcomes)

    def embed_images(self, images: Iterable[ImageSource]) -> Vectors:
        """A float32 row of unit length for each image. An adapter gives those of its pretrained model."""
        _check_is_several(images, "embed_images")
        encoder = self._model.images
        rows = [raise_if_error(vector) for batch in self._embed_batches(images) for _, vector in batch]
        return unit(np.stack(rows or [encoder.embed_one(np.zeros((1, 1), np.uint8))]))[: len(rows)]

    def embed_texts(self, texts: Iterable[str]) -> Vectors:
        """A float32 row of unit length for each text. Its product with an image's row is their cosine."""
        return self._model.embed_texts(texts)

    def heat_maps(self, image: ImageSource, attribute: str, object: str) -> HeatMaps:
        """Where an EpiCA model looks for each word of a pair."""
        return heat_maps_of(self._model, image, attribute, object)

    def _embed_batches(self, images: Iterable[ImageSource]) -> Iterator[list[tuple[ImageSource, Vectors | ImageError]]]:
        pace = self._model.images.pace_for(images)
        # The caller's generator may close or reuse an image once the next is asked for.
        return self._model.images.embed_batches(images if pace == (1, 0) else map(kept_copy, images), pace)

    def _scene_index(self, vocabulary: Vocabulary | None, question: Question) -> SceneIndex:
        words = self._model.scorer.own_vocabulary if vocabulary is None else vocabulary
        index = self._scene_indexes.get(words, self._model.describer.index)
        index.check(question)
        return index

    def _ranker(self, vocabulary: Vocabulary | None, top_k: int) -> Callable[[Vectors], Result]:
        words = self._model.scorer.own_vocabulary if vocabulary is None else vocabulary
        index = self._indexes.get(words, self._model.scorer.index)
        return lambda vector: result_of(index.rank(vector, top_k), words, top_k)


def predict(
    image: ImageSource,
    vocabulary: VocabularySource | None = None,
    top_k: int = 5,
    *,
    model: ModelName = DEFAULT_MODEL,
    device: str = "auto",
    precision: str = "auto",
    encoding: str = "auto",
) -> Result:
    """Rank attribute-object pairs for one image. Later calls reuse the model and the vocabulary's index.

    The arguments are those of `Recognizer.predict` and `Recognizer.load`.
    """
    check_top_k(top_k)
    words = _load_words(vocabulary)
    return _shared_recognizer(model, device, precision, encoding).predict(image, words, top_k)


def describe(
    image: ImageSource,
    vocabulary: VocabularySource | None = None,
    *,
    known: Iterable[str] | None = None,
    boxes: Iterable[Sequence[float]] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    model: ModelName = DEFAULT_MODEL,
    device: str = "auto",
    precision: str = "auto",
    encoding: str = "auto",
) -> Scene:
    """Find the things in one image, and give each its own attributes. Later calls reuse the model and the words.

    The arguments are those of `Recognizer.describe` and `Recognizer.load`.
    """
    question = Question.checked(known, boxes, min_score)
    words, recognizer = question.words(vocabulary), _shared_recognizer(model, device, precision, encoding)
    return recognizer.describe(image, words, known=question.known, boxes=question.boxes, min_score=min_score)


def _shared_recognizer(model: ModelName, device: str, precision: str, encoding: str) -> Recognizer:
    name = model if isinstance(model, str) else Path(model)
    key = name, _identity(name), device, precision, encoding
    return _RECOGNIZERS.get(key, lambda _: Recognizer.load(name, device, precision, encoding=encoding))


_RECOGNIZERS: Pool[Hashable, Recognizer] = Pool(entries=2)


def _identity(model: ModelName) -> object:
    """Changes when the name comes to mean another folder, or the folder is written anew."""
    manifest = folder_path(model).absolute() / MANIFEST_NAME
    return manifest, manifest.stat().st_mtime_ns if not is_hub_name(model) and manifest.is_file() else None


def _load_words(vocabulary: VocabularySource | None) -> Vocabulary | None:
    return None if vocabulary is None else Vocabulary.load(vocabulary)


def _check_is_several(images: object, function: str) -> None:
    if _is_one_image(images):
        raise ImageError(f"{function} takes several images, but got one. Put it in a list.")


def _is_one_image(images: object) -> bool:
    if isinstance(images, np.ndarray) and images.dtype == np.uint8:
        return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
    return (
        isinstance(images, str | bytes | bytearray | os.PathLike)
        or hasattr(images, "read")
        or not isinstance(images, Iterable)
    )
