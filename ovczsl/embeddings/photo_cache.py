"""The vectors of photos on disk, kept by the hash of each file."""

from pathlib import Path

import numpy as np

from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.progress import track

# A path, and the hash of its file.
HashedPhoto = tuple[Path, str]


def embed_photos(encoder: ImageEncoder, photos: list[HashedPhoto]) -> Embeddings:
    """Each photo is cached at once, so an interrupted run loses nothing."""
    cache = VectorCache("images", encoder.fingerprint)
    vectors = cache.get([digest for _, digest in photos])
    new = {digest: path for path, digest in photos if digest not in vectors}
    outcomes = zip(new, encoder.embed_each(new.values()), strict=True)
    for digest, (_, photo) in track(outcomes, "Encoding photos", len(new), "photo"):
        vectors[digest] = raise_if_error(photo).vectors[0]
        cache.put({digest: vectors[digest]})
    return Embeddings(np.stack([vectors[digest] for _, digest in photos]))
