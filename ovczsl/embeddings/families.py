"""Common attributes, by family. They are what a thing may be when it is none of a group's words. Model-written."""

from collections.abc import Sequence

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, unit
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.fitted import MATCHING
from ovczsl.formats.folder.manifest import Prompts

FAMILIES = {
    "colour": (
        *("black", "white", "grey", "brown", "beige", "red", "orange", "yellow", "green", "blue", "purple", "pink"),
    ),
    "material": (
        *("wood", "metal", "plastic", "glass", "ceramic", "stone", "paper", "fabric", "leather", "rubber", "wool"),
        *("denim", "wicker"),
    ),
    "pattern": ("plain", "striped", "checked", "dotted", "floral", "camouflage", "leopard print"),
    "cut": ("whole", "sliced", "diced", "halved", "peeled", "shredded", "mashed"),
    "freshness": ("fresh", "rotten", "unripe", "dried", "cooked"),
}
_COMMON = [word for words in FAMILIES.values() for word in words]
FAMILY_OF = np.repeat(np.arange(len(FAMILIES)), [len(words) for words in FAMILIES.values()])


def nearness_to_common(text: TextEncoder, prompts: Prompts, words: Sequence[str]) -> Vectors:
    """[words, common words]: their cosines, once what all common words share is taken out."""
    common, given = (encode_words(text, prompts, some) for some in (_COMMON, words))
    centre = common.mean(axis=0)
    return unit(given - centre) @ unit(common - centre).T


class Kinship:
    """How some words relate to the common ones. `families` has the number of each one's family, or -1."""

    def __init__(self, text: TextEncoder, prompts: Prompts, words: Sequence[str]) -> None:
        self._nearness = nearness_to_common(text, prompts, words)
        is_near = self._nearness.max(axis=1) >= MATCHING.least_nearness
        self.families: Positions = np.where(is_near, FAMILY_OF[self._nearness.argmax(axis=1)], -1)

    def stand_for(self, family: int) -> Flags:
        """[words, the family's words]: "navy" and "blau" stand for "blue"."""
        near = self._nearness[:, family == FAMILY_OF]
        return np.asarray(near >= MATCHING.synonym_share * near.max(axis=1, keepdims=True))

    def rivals(self, place: int) -> list[str]:
        """What a thing may be in place of one of the words."""
        family = self.families[place]
        if family < 0:
            return []
        members = list(FAMILIES.values())[family]
        return [word for word, is_same in zip(members, self.stand_for(family)[place], strict=True) if not is_same]
