"""A model folder's scores for a data set, from cached image embeddings."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from ovczsl.data.checks import unreadable
from ovczsl.data.dataset import Dataset
from ovczsl.errors import DatasetError
from ovczsl.evaluation.protocol import Positions, Scores
from ovczsl.evaluation.standings import rows_per_chunk
from ovczsl.files import sha256_of
from ovczsl.inference.engine import Engine
from ovczsl.inference.runtime import Vectors
from ovczsl.inference.vector_cache import VectorCache
from ovczsl.inference.vocabulary import Vocabulary
from ovczsl.progress import track


class PhotoEmbeddings:
    """Photos are known by their contents, so a moved one is not encoded again and an edited one is."""

    def __init__(self, engine: Engine, paths: Collection[Path]) -> None:
        self._engine = engine
        self._cache = VectorCache("images", engine.image_fingerprint)
        self._digests: dict[Path, str] = {}
        for path in track(paths, "Reading photos", len(paths), "photo"):
            with suppress(OSError, ValueError):
                self._digests[path] = sha256_of(path)
        self._vectors = self._cache.get(list(self._digests.values()))
        new = [path for path, digest in self._digests.items() if digest not in self._vectors]
        self.bad = (set(paths) - self._digests.keys()) | unreadable(new)

    def of(self, paths: list[Path]) -> Vectors:
        """Each batch is stored as soon as it is encoded, so an interrupted run loses nothing."""
        new = list({self._digests[path]: path for path in paths if self._digests[path] not in self._vectors}.values())
        size = self._engine.batch_size
        starts = range(0, len(new), size)
        with ThreadPoolExecutor() as decoders:
            for start in track(starts, "Encoding photos", len(starts), "photo" if size == 1 else "batch"):
                batch = new[start : start + size]
                vectors = self._engine.embed(list(decoders.map(self._engine.pixels, batch)))
                encoded = {self._digests[path]: vector for path, vector in zip(batch, vectors, strict=True)}
                self._cache.put(encoded)
                self._vectors |= encoded
        return np.stack([self._vectors[self._digests[path]] for path in paths])


def vocabulary_of(dataset: Dataset, open_world: bool) -> Vocabulary:
    """Its pairs are in the order of the protocol's columns."""
    vocabulary = Vocabulary(dataset.attributes, dataset.objects) if open_world else Vocabulary(pairs=dataset.pairs)
    if (len(vocabulary.attributes), len(vocabulary.objects)) != (len(dataset.attributes), len(dataset.objects)):
        raise DatasetError(f"{dataset.root} has words that differ only in case or spacing. Spell each in one way.")
    return vocabulary


def score_chunks(images: Vectors, vectors: Vectors, rows: Positions) -> Iterator[Scores]:
    """Inner products with every pair, a chunk of images at a time. A pair is the sum of its `rows` of `vectors`."""
    first, *others = np.ascontiguousarray(rows.T)
    step = rows_per_chunk(max(len(rows), len(vectors)))
    starts = range(0, len(images), step)
    for start in track(starts, "Scoring", len(starts), "chunk"):
        similarities = images[start : start + step] @ vectors.T
        scores = similarities.take(first, axis=1)
        for other in others:
            scores += similarities.take(other, axis=1)
        yield scores
