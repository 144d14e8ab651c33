"""A model's scores for the photos of a data set."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ovczsl.arrays import Positions, Scores
from ovczsl.embeddings.values import Embeddings
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.errors import DatasetError
from ovczsl.evaluation.top_scores import rows_per_chunk
from ovczsl.files import sha256_of
from ovczsl.inputs.data.checks import unreadable
from ovczsl.inputs.data.dataset import Dataset
from ovczsl.inputs.images.decoder import DECODER_VERSION
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.progress import track
from ovczsl.scoring.ranking import PairIndex

_FAR_BELOW = 1e4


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


def vocabulary_of(dataset: Dataset, open_world: bool) -> Vocabulary:
    """Its pairs are in the order of the protocol's columns."""
    vocabulary = Vocabulary(dataset.attributes, dataset.objects) if open_world else Vocabulary(pairs=dataset.pairs)
    if (len(vocabulary.attributes), len(vocabulary.objects)) != (len(dataset.attributes), len(dataset.objects)):
        raise DatasetError(f"{dataset.root} has words that differ only in case or spacing. Spell each in one way.")
    return vocabulary


def score_chunks(photos: Embeddings, index: PairIndex) -> Iterator[Scores]:
    step = rows_per_chunk(index.width)
    starts = range(0, len(photos), step)
    for start in track(starts, "Scoring", len(starts), "chunk"):
        yield index.scores(photos.vectors[start : start + step])


def with_unlisted_last(chunks: Iterable[Scores], labels: Positions) -> Iterator[Scores]:
    """Pairs off a shortlist get a finite score far below the rest, and a true one the lowest, so no tie favours it."""
    done = 0
    for chunk in chunks:
        is_unlisted = np.isneginf(chunk)
        rows = np.arange(len(chunk))
        truths = labels[done : done + len(chunk)]
        chunk[is_unlisted] = chunk[~is_unlisted].min() - _FAR_BELOW
        chunk[rows, truths] -= _FAR_BELOW * is_unlisted[rows, truths]
        done += len(chunk)
        yield chunk
