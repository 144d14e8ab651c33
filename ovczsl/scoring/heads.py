"""`Heads`: what was learnt on top of a model's vectors. A word's head is a number that a photo adds to its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ovczsl.arrays import Vectors, products
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import HEADS_NAME, PRIORS_NAME, HeadWords
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import Session, embed, open_session


@dataclass(frozen=True, eq=False)
class Heads:
    """The heads of `words` are a `table` of linear ones, or a `graph`. With neither, they add nothing.

    A row of the table has a word's learnt weights, its pretrained vector and its bias, all in logits. `priors`
    [attributes, objects] is added to the scores of these words' pairs, and `seen_bias` is taken off the seen ones.
    """

    words: HeadWords
    seen_pairs: Sequence[Pair]
    logit_scale: float
    table: Vectors | None = None
    priors: Vectors | None = None
    graph: Session | None = None
    seen_bias: float = 0.0
    taught_literally: bool = False

    @classmethod
    def of_folder(cls, folder: ModelFolder) -> "Heads | None":
        """None for a pretrained model."""
        manifest = folder.manifest
        if not manifest.seen_pairs:
            return None

        def stored(name: str) -> Vectors | None:
            return np.load(folder.verified(name), allow_pickle=False) if name in manifest.files else None

        attributes, objects = (tuple(sorted(set(side))) for side in zip(*manifest.seen_pairs, strict=True))
        return cls(
            manifest.heads or HeadWords(groups={PLAIN_GROUP: attributes}, objects=objects, applies_to={}),
            manifest.seen_pairs,
            manifest.calibration.logit_scale,
            table=stored(HEADS_NAME),
            priors=stored(PRIORS_NAME),
            graph=open_session(folder.verified(manifest.image_head), CPU) if manifest.image_head else None,
            seen_bias=manifest.calibration.seen_bias,
            taught_literally=manifest.taught_literally,
        )

    def write(self, folder: Path) -> dict[str, Any]:
        """Store the tables in a model folder. Returns the manifest's fields."""
        for name, array in [(HEADS_NAME, self.table), (PRIORS_NAME, self.priors)]:
            if array is not None:
                np.save(folder / name, array)
        return {"heads": self.words, "seen_pairs": sorted(self.seen_pairs), "taught_literally": self.taught_literally}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words.groups, self.words.objects, applies_to=self.words.applies_to)

    def apply(self, images: Vectors) -> tuple[Vectors, Vectors]:
        """The vectors to score with, and [photos, words] to add to the scores, if there is anything to add."""
        if self.graph is not None:
            outputs = embed(self.graph, {"images": images})
            return outputs[:, : images.shape[1]], outputs[:, images.shape[1] :]
        if self.table is None:
            return images, images[:, :0]
        learnt, pretrained = (products(images, rows) for rows in np.split(self.table[:, :-1], 2, axis=1))
        ends = np.cumsum([len(group) for group in self.words.groups.values()])
        sides = (np.split(logits, ends, axis=1) for logits in (learnt + self.table[:, -1], pretrained))
        # Each group's best word keeps the logit of the pretrained model's best, so that new words can still win.
        changes = [_behind(before + added) - _behind(before) for added, before in zip(*sides, strict=True)]
        return images, np.concatenate(changes, axis=1) / np.float32(self.logit_scale)


def _behind(logits: Vectors) -> Vectors:
    return np.asarray(logits - logits.max(axis=1, keepdims=True))
