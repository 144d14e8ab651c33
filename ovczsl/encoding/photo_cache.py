"""The vectors of photos on disk, kept by the hash of each file."""

from pathlib import Path

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.encoding.images import ImageEncoder
from ovczsl.encoding.vector_cache import VectorCache
from ovczsl.images.batches import raise_if_error
from ovczsl.progress import track

# A path, and the hash of its file.
HashedPhoto = tuple[Path, str]


def embed_photos(encoder: ImageEncoder, photos: list[HashedPhoto]) -> Vectors:
    """Each batch is cached at once, so an interrupted run loses nothing."""
    cache = VectorCache("images", encoder.fingerprint)
    vectors = cache.get([digest for _, digest in photos])
    new = {digest: path for path, digest in photos if digest not in vectors}
    digests, size = iter(new), encoder.batch_size
    batches = encoder.embed_batches(new.values())
    for batch in track(batches, "Encoding photos", -(-len(new) // size), "photo" if size == 1 else "batch"):
        encoded = {next(digests): raise_if_error(vector) for _, vector in batch}
        cache.put(encoded)
        vectors |= encoded
    return np.stack([vectors[digest] for _, digest in photos])
