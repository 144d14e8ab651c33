"""The front door: `predict` and `Recognizer`."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, overload

import numpy as np

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.errors import ImageError
from ovczsl.inference.engine import Engine, check_top_k
from ovczsl.inference.folder import MANIFEST_NAME
from ovczsl.inference.heat_maps import HeatMaps
from ovczsl.inference.images import ImageSource
from ovczsl.inference.index import PairIndex
from ovczsl.inference.results import Result
from ovczsl.inference.store import ModelName, folder_path, is_hub_name
from ovczsl.inference.vocabulary import Vocabulary, VocabularySource


class Recognizer:
    """A loaded model. Get one from `Recognizer.load`; it is safe to share between threads."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @classmethod
    def load(
        cls, model: ModelName = DEFAULT_MODEL, device: str = "auto", precision: str = "auto", *, encoding: str = "auto"
    ) -> "Recognizer":
        """Load a model folder, or a pretrained model by name, which is downloaded and exported on first use.

        `device` is `auto`, `cpu` or `cuda[:N]`. `precision` is `auto`, `fp32` or a variant of the model. `encoding`
        is `words` (pairs are composed from word vectors), `phrases` (each pair is encoded whole) or `auto`.
        """
        return cls(Engine(model, device, precision, encoding))

    @property
    def device(self) -> str:
        """The device in use, never `auto`."""
        return str(self._engine.device)

    @property
    def precision(self) -> str:
        """The precision in use, never `auto`."""
        return self._engine.precision

    def predict(self, image: ImageSource, vocabulary: VocabularySource | None = None, top_k: int = 5) -> Result:
        """Rank the vocabulary's pairs for one image. Without a vocabulary, the model's own words are used."""
        check_top_k(top_k)
        words = _load_words(vocabulary)
        # The image comes first, so that a bad one is refused before new words are encoded.
        vector = self._engine.embed([self._engine.pixels(image)])[0]
        return self._engine.index(words).rank(vector, top_k)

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
        if _is_one_image(images):
            raise ImageError("predict_many takes several images, but got one. Put it in a list, or call predict.")
        outcomes = self._outcomes(iter(images), self._engine.index(_load_words(vocabulary)), top_k)
        return outcomes if return_errors else map(_raise_if_error, outcomes)

    def heat_maps(self, image: ImageSource, attribute: str, object: str) -> HeatMaps:
        """Where an EpiCA model looks for each word of a pair."""
        return self._engine.heat_maps(image, attribute, object)

    def _outcomes(self, images: Iterator[ImageSource], index: PairIndex, top_k: int) -> Iterator[Result | ImageError]:
        with ThreadPoolExecutor() as decoders:
            while batch := list(islice(images, self._engine.batch_size)):
                decoded = list((decoders.map if len(batch) > 1 else map)(self._engine.pixels_or_error, batch))
                yield from self._engine.rank_batch(decoded, index, top_k)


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
    name = model if isinstance(model, str) else Path(model)
    with _LOADING:
        recognizer = _shared_recognizer(name, _identity(name), device, precision, encoding)
    return recognizer.predict(image, words, top_k)


_LOADING = threading.Lock()


@lru_cache(maxsize=2)
def _shared_recognizer(model: str | Path, _: object, device: str, precision: str, encoding: str) -> Recognizer:
    return Recognizer.load(model, device, precision, encoding=encoding)


def _identity(model: ModelName) -> object:
    """Changes when the name comes to mean another folder, or the folder is written anew."""
    manifest = folder_path(model).absolute() / MANIFEST_NAME
    return manifest, manifest.stat().st_mtime_ns if not is_hub_name(model) and manifest.is_file() else None


def _load_words(vocabulary: VocabularySource | None) -> Vocabulary | None:
    return None if vocabulary is None else Vocabulary.load(vocabulary)


def _is_one_image(images: object) -> bool:
    if isinstance(images, np.ndarray) and images.dtype == np.uint8:
        return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
    return (
        isinstance(images, str | bytes | bytearray | os.PathLike)
        or hasattr(images, "read")
        or not isinstance(images, Iterable)
    )


def _raise_if_error(outcome: Result | ImageError) -> Result:
    if isinstance(outcome, ImageError):
        raise outcome
    return outcome
