"""The front door: `predict`, `describe` and `Recognizer`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypedDict, Unpack, overload

import numpy as np

from ovczsl.arrays import Vectors, unit
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.formats.folder.names import ModelName, folder_path, is_hub_name
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.inputs.images.decoder import ImageSource, kept_copy
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, VocabularySource
from ovczsl.keeping import kept
from ovczsl.model.heat_maps import HeatMaps, heat_maps_of
from ovczsl.model.model import Model
from ovczsl.model.options import LoadKeywords, LoadOptions
from ovczsl.model.results import Result
from ovczsl.scenes.results import Scene, scene_of
from ovczsl.scoring.ranking import check_top_k

Images = Iterable[ImageSource]
Words = VocabularySource | None


class QuestionKeywords(TypedDict, total=False):
    known: Iterable[str] | None
    boxes: Iterable[Sequence[float]] | None
    min_score: float
    finder: str


class Recognizer:
    """A loaded model. It is safe to share between threads.

    >>> recognizer = ovczsl.Recognizer.load()
    >>> recognizer.predict("examples/apple.png", {"attributes": ["red", "green"], "objects": ["apple", "pear"]})[0]
    Prediction(attribute='red', object='apple', score=0.9...)
    """

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(
        cls,
        model: ModelName = DEFAULT_MODEL,
        device: str = "auto",
        precision: str = "auto",
        *,
        encoding: str = "auto",
        detector: ModelName | None = None,
    ) -> "Recognizer":
        """Load a model folder, or a pretrained model by name, which is downloaded and exported on first use.

        >>> recognizer = ovczsl.Recognizer.load(device="cpu", precision="int8")
        >>> recognizer.device, recognizer.precision
        ('cpu', 'int8')

        `device` is `auto`, `cpu` or `cuda[:N]`. `precision` is `auto`, `fp32` or a variant of the model. `encoding`
        is `words` (pairs are composed from word vectors), `phrases` (each pair is encoded whole) or `auto`.

        `detector` is an OWL-ViT or OWLv2 name, its checkpoint or exported folder, or `"none"`. By default it is the
        variable OVCZSL_DETECTOR, or else google/owlvit-base-patch32. Only describing loads it.
        """
        return cls(Model.load(model, LoadOptions(device, precision, encoding, detector)))

    @property
    def device(self) -> str:
        """The device in use, never `auto`."""
        return str(self._model.device)

    @property
    def precision(self) -> str:
        """The precision in use, never `auto`."""
        return self._model.precision

    def predict(self, image: ImageSource, vocabulary: Words = None, top_k: int = 5) -> Result:
        """Rank the vocabulary's pairs for one image. Without a vocabulary, the model's own words are used.

        >>> ovczsl.Recognizer.load().predict("examples/apple.png", {"pairs": [["red", "apple"], ["old", "car"]]})[0]
        Prediction(attribute='red', object='apple', score=...)
        """
        check_top_k(top_k)
        words = _load_words(vocabulary)
        # The image comes first, so that a bad one is refused before new words are encoded.
        photo = self._model.quick_images.embed_one(image)
        return self._model.predictor(words, top_k)(photo)[0]

    @overload
    def predict_many(
        self, images: Images, vocabulary: Words = None, top_k: int = 5, *, return_errors: Literal[False] = False
    ) -> Iterator[Result]: ...
    @overload
    def predict_many(
        self, images: Images, vocabulary: Words = None, top_k: int = 5, *, return_errors: bool
    ) -> Iterator[Result | ImageError]: ...
    def predict_many(
        self, images: Images, vocabulary: Words = None, top_k: int = 5, *, return_errors: bool = False
    ) -> Iterator[Result | ImageError]:
        """One result per image, lazily and in order.

        >>> words = {"attributes": ["red"], "objects": ["apple", "pear"]}
        >>> list(ovczsl.Recognizer.load().predict_many(["examples/apple.png", "gone.png"], words, return_errors=True))
        [Result(...), ImageError(...)]

        A bad image raises its `ImageError` in its turn, after which the iterator can go on. With `return_errors`,
        the error is yielded in place of the result. A list is read ahead. From any other iterable, the next photo is
        taken only when the next result is asked for.
        """
        check_top_k(top_k)
        _check_is_several(images, "predict_many")
        predict = self._model.predictor(_load_words(vocabulary), top_k)
        photos = _embed(self._model.quick_images, images)
        outcomes = (photo if isinstance(photo, ImageError) else predict(photo)[0] for photo in photos)
        return outcomes if return_errors else map(raise_if_error, outcomes)

    def describe(self, image: ImageSource, vocabulary: Words = None, **asked: Unpack[QuestionKeywords]) -> Scene:
        """The things in one image whose score is at least `min_score`, each with a box and its own attributes.

        >>> words = {"attributes": ["red", "blue"], "objects": ["shirt", "trousers"]}
        >>> [trousers] = ovczsl.Recognizer.load().describe("examples/scene.png", words, known=["trousers"])
        >>> trousers.attributes["attribute"][0].name
        'blue'

        With `known`, they are exactly these objects. With `boxes`, there is one thing for each box.
        `finder` is `auto`, `detector` or `patches`, which needs no second model.
        """
        question = Question.checked(**asked)
        words = question.words(vocabulary)
        image = kept_copy(image)
        photo = self._model.scene_images.embed_one(image)
        return scene_of(self._model.scenes(words).describe(photo, question), image)

    @overload
    def describe_many(
        self,
        images: Images,
        vocabulary: Words = None,
        *,
        return_errors: Literal[False] = False,
        **asked: Unpack[QuestionKeywords],
    ) -> Iterator[Scene]: ...
    @overload
    def describe_many(
        self, images: Images, vocabulary: Words = None, *, return_errors: bool, **asked: Unpack[QuestionKeywords]
    ) -> Iterator[Scene | ImageError]: ...
    def describe_many(
        self,
        images: Images,
        vocabulary: Words = None,
        *,
        return_errors: bool = False,
        **asked: Unpack[QuestionKeywords],
    ) -> Iterator[Scene | ImageError]:
        """One scene per image, lazily and in order. Bad images are handled as in `predict_many`.

        >>> words = {"attributes": ["red", "blue"], "objects": ["shirt", "trousers"]}
        >>> [len(scene) for scene in ovczsl.Recognizer.load().describe_many(["examples/scene.png"], words)]
        [2]
        """
        _check_is_several(images, "describe_many")
        question = Question.checked(**asked)
        index = self._model.scenes(question.words(vocabulary))
        index.check(question)
        encoder = self._model.scene_images
        outcomes = (
            photo if isinstance(photo, ImageError) else scene_of(index.describe(photo, question), image)
            for image, photo in encoder.embed_each(map(kept_copy, images), encoder.pace_for(images))
        )
        return outcomes if return_errors else map(raise_if_error, outcomes)

    def embed_images(self, images: Images) -> Vectors:
        """A float32 row of unit length for each image. An adapter gives those of its pretrained model.

        >>> ovczsl.Recognizer.load().embed_images(["examples/apple.png", "examples/scene.png"]).shape
        (2, 768)
        """
        _check_is_several(images, "embed_images")
        rows = [raise_if_error(photo).vectors for photo in _embed(self._model.images, images)]
        # A blank picture gives an empty answer its width.
        whole = np.concatenate(rows or [self._model.images.embed_one(np.zeros((1, 1), np.uint8)).vectors])
        return unit(whole)[: len(rows)]

    def embed_texts(self, texts: Iterable[str]) -> Vectors:
        """A float32 row of unit length for each text. Its product with an image's row is their cosine.

        >>> ovczsl.Recognizer.load().embed_texts(["a red apple"]).shape
        (1, 768)
        """
        return self._model.embed_texts(texts)

    def heat_maps(self, image: ImageSource, attribute: str, object: str) -> HeatMaps:
        """Where an EpiCA model looks for each word of a pair. Other models have no attention to show.

        >>> ovczsl.Recognizer.load("exports/epica").heat_maps("examples/apple.png", "red", "coal").weights.shape
        (2, 7, 7)
        """
        return heat_maps_of(self._model, image, attribute, object)


def _embed(encoder: ImageEncoder, images: Images) -> Iterator[Embeddings | ImageError]:
    pace = encoder.pace_for(images)
    # The caller's generator may close or reuse an image once the next is asked for.
    sources = images if pace == (1, 0) else map(kept_copy, images)
    return (photo for _, photo in encoder.embed_each(sources, pace))


def predict(
    image: ImageSource,
    vocabulary: Words = None,
    top_k: int = 5,
    *,
    model: ModelName = DEFAULT_MODEL,
    **loading: Unpack[LoadKeywords],
) -> Result:
    """Rank attribute-object pairs for one image. Later calls reuse the model and the vocabulary's index.

    >>> ovczsl.predict("examples/apple.png", {"attributes": ["red", "sliced"], "objects": ["apple", "pear"]})[0]
    Prediction(attribute='red', object='apple', score=0.9...)

    The arguments are those of `Recognizer.predict` and `Recognizer.load`.
    """
    check_top_k(top_k)
    words = _load_words(vocabulary)
    return _shared_recognizer(model, LoadOptions(**loading)).predict(image, words, top_k)


def describe(
    image: ImageSource,
    vocabulary: Words = None,
    *,
    known: Iterable[str] | None = None,
    boxes: Iterable[Sequence[float]] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    finder: str = "auto",
    model: ModelName = DEFAULT_MODEL,
    **loading: Unpack[LoadKeywords],
) -> Scene:
    """Find the things in one image, and give each its own attributes. Later calls reuse the model and the words.

    >>> words = {"attributes": {"colour": ["red", "blue"]}, "objects": ["shirt", "trousers"]}
    >>> sorted((t.object, t.attributes["colour"][0].name) for t in ovczsl.describe("examples/scene.png", words))
    [('shirt', 'red'), ('trousers', 'blue')]

    The arguments are those of `Recognizer.describe` and `Recognizer.load`.
    """
    question = Question.checked(known, boxes, min_score, finder)
    words = question.words(vocabulary)
    recognizer = _shared_recognizer(model, LoadOptions(**loading))
    return recognizer.describe(
        image, words, known=question.known, boxes=question.boxes, min_score=min_score, finder=finder
    )


def _shared_recognizer(model: ModelName, options: LoadOptions) -> Recognizer:
    name = model if isinstance(model, str) else Path(model)
    return _recognizers(name, options, _identity(name))


_recognizers = kept(lambda name, options, _identity: Recognizer(Model.load(name, options)), entries=2)


def _identity(model: ModelName) -> object:
    """Changes when the name comes to mean another folder, or the folder is written anew."""
    manifest = folder_path(model).absolute() / MANIFEST_NAME
    return manifest, manifest.stat().st_mtime_ns if not is_hub_name(model) and manifest.is_file() else None


def _load_words(vocabulary: Words) -> Vocabulary | None:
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
