"""A model folder's scores for a data set, from cached image embeddings."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ovczsl.data.checks import unreadable
from ovczsl.data.dataset import Dataset
from ovczsl.errors import DatasetError
from ovczsl.evaluation.protocol import Scores
from ovczsl.evaluation.standings import rows_per_chunk
from ovczsl.files import sha256_of
from ovczsl.inference.engine import Engine
from ovczsl.inference.images import DECODER_VERSION
from ovczsl.inference.runtime import Vectors
from ovczsl.inference.search import ListedSearch
from ovczsl.inference.vector_cache import VectorCache
from ovczsl.inference.vocabulary import Vocabulary
from ovczsl.progress import track


def readable_digests(paths: Collection[Path]) -> dict[Path, str]:
    """The hash of each photo that decodes. By it a moved photo is known again, and an edited one is not."""
    digests = {}
    for path in track(paths, "Reading photos", len(paths), "photo"):
        with suppress(OSError, ValueError):
            digests[path] = sha256_of(path)
    # An empty vector marks a photo that an earlier run has decoded.
    marks = VectorCache("images", f"readable-{DECODER_VERSION}")
    known = marks.get(list(digests.values()))
    bad = unreadable([path for path, digest in digests.items() if digest not in known])
    readable = {path: digest for path, digest in digests.items() if path not in bad}
    marks.put({digest: np.empty(0, np.float32) for digest in readable.values() if digest not in known})
    return readable


def embed_photos(engine: Engine, photos: list[tuple[Path, str]]) -> Vectors:
    """Photos come with their hashes. Each batch is cached at once, so an interrupted run loses nothing."""
    cache = VectorCache("images", engine.image_fingerprint)
    vectors = cache.get([digest for _, digest in photos])
    new = list({digest: path for path, digest in photos if digest not in vectors}.items())
    size = engine.batch_size
    starts = range(0, len(new), size)
    with ThreadPoolExecutor() as decoders:
        for start in track(starts, "Encoding photos", len(starts), "photo" if size == 1 else "batch"):
            digests, paths = zip(*new[start : start + size], strict=True)
            encoded = dict(zip(digests, engine.embed(list(decoders.map(engine.pixels, paths))), strict=True))
            cache.put(encoded)
            vectors |= encoded
    return np.stack([vectors[digest] for _, digest in photos])


def vocabulary_of(dataset: Dataset, open_world: bool) -> Vocabulary:
    """Its pairs are in the order of the protocol's columns."""
    vocabulary = Vocabulary(dataset.attributes, dataset.objects) if open_world else Vocabulary(pairs=dataset.pairs)
    if (len(vocabulary.attributes), len(vocabulary.objects)) != (len(dataset.attributes), len(dataset.objects)):
        raise DatasetError(f"{dataset.root} has words that differ only in case or spacing. Spell each in one way.")
    return vocabulary


def scorer_of(engine: Engine, vocabulary: Vocabulary) -> Callable[[Vectors], Iterator[Scores]]:
    """From image embeddings to the scores that `predict` ranks by, for every pair of the vocabulary."""
    vectors, rows = engine.pair_vectors(vocabulary)
    search, corrections = ListedSearch(vocabulary, vocabulary._pair_positions(), rows), engine.corrections(vocabulary)

    def score(images: Vectors) -> Scores:
        images, additions = corrections.apply(images) if corrections else (images, None)
        similarities = engine.cross_scorer.scores(images, vectors) if engine.cross_scorer else images @ vectors.T
        return search.scores(similarities, additions)

    return partial(score_chunks, score=score, columns=max(len(rows), len(vectors)))


def score_chunks(images: Vectors, score: Callable[[Vectors], Scores], columns: int) -> Iterator[Scores]:
    step = rows_per_chunk(columns)
    starts = range(0, len(images), step)
    for start in track(starts, "Scoring", len(starts), "chunk"):
        yield score(images[start : start + step])
