"""A trained folder's heads: for each training word, a number that a photo adds to that word's score."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ovczsl.arrays import Vectors, row_products
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.manifest import HEADS_NAME, Heads
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import embed, open_session
from ovczsl.vocabulary.groups import PLAIN_GROUP


class WordHeads(Protocol):
    groups: Mapping[str, Sequence[str]]
    objects: Sequence[str]

    def apply(self, images: Vectors) -> tuple[Vectors, Vectors]:
        """For one image or a batch: the vector to search with, and what to add for each word, if anything."""
        ...


def seen_words(pairs: Sequence[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """The order of attributes and of objects in a folder's tables."""
    return sorted({attribute for attribute, _ in pairs}), sorted({thing for _, thing in pairs})


def open_heads(folder: ModelFolder) -> WordHeads:
    return TableHeads(folder, folder.manifest.heads) if folder.manifest.heads else GraphHeads(folder)


class GraphHeads:
    """Of the methods that train by epochs. Some of those have no graph, and add nothing."""

    def __init__(self, folder: ModelFolder) -> None:
        attributes, objects = seen_words(folder.manifest.seen_pairs)
        self.groups: Mapping[str, Sequence[str]] = {PLAIN_GROUP: attributes}
        self.objects: Sequence[str] = objects
        graph = folder.manifest.image_head
        self._session = open_session(folder.verified(graph), CPU) if graph else None

    def apply(self, images: Vectors) -> tuple[Vectors, Vectors]:
        if self._session is None:
            return images, images[..., :0]
        outputs = embed(self._session, {"images": np.atleast_2d(images)}).reshape(*images.shape[:-1], -1)
        return outputs[..., : images.shape[-1]], outputs[..., images.shape[-1] :]


class TableHeads:
    """Linear heads. Each group's best word keeps the logit of the pretrained model's best, so new words can win."""

    def __init__(self, folder: ModelFolder, words: Heads) -> None:
        self.groups: Mapping[str, Sequence[str]] = words.groups
        self.objects: Sequence[str] = words.objects
        table = np.load(folder.verified(HEADS_NAME), allow_pickle=False)
        self._rows, self._biases = np.concatenate(np.split(table[:, :-1], 2, axis=1)), table[:, -1]
        self._ends = np.cumsum([len(group) for group in words.groups.values()])
        self._scale = np.float32(folder.manifest.calibration.logit_scale)

    def apply(self, images: Vectors) -> tuple[Vectors, Vectors]:
        products = row_products(self._rows, images) if images.ndim == 1 else images @ self._rows.T
        learnt, pretrained = np.split(products, 2, axis=-1)
        sides = (np.split(logits, self._ends, axis=-1) for logits in (learnt + self._biases, pretrained))
        changes = [_behind(before + added) - _behind(before) for added, before in zip(*sides, strict=True)]
        return images, np.concatenate(changes, axis=-1) / self._scale


def _behind(logits: Vectors) -> Vectors:
    return np.asarray(logits - logits.max(axis=-1, keepdims=True))
