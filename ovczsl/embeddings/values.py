"""`Embeddings`: what one pass over photos gives. Scoring, describing, searching and learning all start from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from ovczsl.arrays import Vectors
from ovczsl.inputs.images.decoder import Pixels
from ovczsl.inputs.questions import Box


class Halfway(NamedTuple):
    """A photo after the layers that all passes of an adaptive precision share. Each is [1, patches, width]."""

    tokens: Vectors
    # Of the last of those layers, for merging, and of an early one, for `Patches.likeness`.
    keys: Vectors
    early_keys: Vectors


class Picture(NamedTuple):
    """A decoded photo. `pixels` is what the image graph takes. For describing, `photo` is a larger, upright copy."""

    pixels: Pixels
    photo: Image.Image | None = None
    # Where a second pass can start, if the first has left that.
    halfway: Halfway | None = None


class Patches(NamedTuple):
    """One photo, patch by patch. Patches form a square grid, and are numbered row by row."""

    pixels: Pixels
    embedding: Vectors
    # [patches, width]: what the encoder mixes into the embedding.
    values: Vectors
    # [heads, patches]: the logits of its weights in that mix.
    attention: Vectors
    # [2, patches, patches]: weights on the patches like each one, first in meaning and then in look and place.
    likeness: Vectors


class Located(NamedTuple):
    """A thing before it has attributes. `score` says that it is there."""

    object: str
    score: float
    box: Box
    vector: Vectors


@dataclass(frozen=True)
class Embeddings:
    """A row of `vectors` for each photo. Where they were asked for, each photo also has its patches or its things.

    Photos that were encoded just now still have their `pictures`, for a second look.
    """

    vectors: Vectors
    patches: Sequence[Patches] | None = None
    things: Sequence[Sequence[Located]] | None = None
    pictures: Sequence[Picture] | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    def __iter__(self) -> Iterator["Embeddings"]:
        """Each photo by itself."""
        for number in range(len(self)):
            one = slice(number, number + 1)
            parts = (self.patches and self.patches[one], self.things and self.things[one])
            yield Embeddings(self.vectors[one], *parts, self.pictures and self.pictures[one])

    @classmethod
    def join(cls, parts: Iterable["Embeddings"]) -> "Embeddings":
        """The parts must all have the same fields."""
        parts = list(parts)
        patches = [photo for part in parts for photo in part.patches or ()]
        things = [photo for part in parts for photo in part.things or ()]
        pictures = [photo for part in parts for photo in part.pictures or ()]
        return cls(np.concatenate([part.vectors for part in parts]), patches or None, things or None, pictures or None)
