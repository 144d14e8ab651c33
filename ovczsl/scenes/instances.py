"""From many proposals to one for each thing."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, largest, logistic
from ovczsl.inputs.vocabulary.words import spoken
from ovczsl.scenes.boxes import areas, around, overlaps, shared_areas
from ovczsl.scenes.proposals import Proposals

# Past these IoUs two proposals are one thing: if they have one name, and if they have two.
_SAME_NAME, _OTHER_NAME = 0.5, 0.7
_LEAST_LOGIT = -5.5
# Model-written. The detector boxes each shoe, but someone who asks for "shoes" means both.
_PAIRED = {
    *("shoes", "boots", "sandals", "sneakers", "trainers", "heels", "pumps", "flats", "loafers", "slippers", "flops"),
    *("clogs", "skates", "skis", "socks", "stockings", "gloves", "mittens", "earrings", "cufflinks", "chopsticks"),
}
# The halves of a pair differ by at most this in their logits, and by this factor in area. Their box is at most this
# many times their areas.
_PAIR_GAP, _PAIR_FACTOR, _PAIR_SPAN = 2, 3, 3
# A box with this much of its area in another is a part of that one.
_WITHIN = 0.65


def names_a_pair(word: str) -> bool:
    return spoken(word).rpartition(" ")[2] in _PAIRED


def instances_by(
    weights: Mapping[str, float], proposals: Proposals, is_pair: Flags, are_known: bool = False
) -> Proposals:
    """The surest first, each with the evidence of its neighbours too. Known objects do not push each other out."""
    logits = proposals.logits(weights) + proposals.learnt
    order = largest(logits, len(logits) if are_known else max(int((logits > _LEAST_LOGIT).sum()), 1))
    proposals, logits = proposals.take(order), logits[order]
    overlap = overlaps(proposals.boxes, proposals.boxes)
    is_alike = proposals.objects[:, None] == proposals.objects
    is_twin = ~is_alike & (overlap > _OTHER_NAME)
    kept = _unbeaten((is_alike & (overlap > _SAME_NAME)) | (is_twin & (not are_known)))
    rows, boxes = _with_pairs_joined(proposals.take(kept), logits[kept], is_pair)
    kept = kept[rows]
    chances = logistic(logits)
    things = proposals.take(kept)
    # [things, things]: how surely each holds another of its name.
    held = np.square(shared_areas(boxes, boxes) / areas(boxes)) * is_alike[np.ix_(kept, kept)] * chances[kept]
    np.fill_diagonal(held, 0)
    neighbours = {
        "proposal": logits[kept],
        "holds a surer one": np.tril(held).max(axis=1),
        "holds two others": np.sort(held)[:, -min(2, len(held))],
        "has another name": (is_twin[kept] * chances).max(axis=1),
    }
    return replace(things, boxes=boxes, evidence={**things.evidence, **neighbours})


def _unbeaten(clashes: Flags) -> Positions:
    """Each row that clashes with no earlier row that was kept."""
    is_kept = np.ones(len(clashes), bool)
    for row in range(len(clashes)):
        if is_kept[row]:
            is_kept[row + 1 :] &= ~clashes[row, row + 1 :]
    return np.flatnonzero(is_kept)


def _with_pairs_joined(things: Proposals, logits: Vectors, is_pair: Flags) -> tuple[Positions, Vectors]:
    """The rows that remain, and their boxes."""
    boxes = things.boxes.copy()
    is_kept = np.ones(len(boxes), bool)
    for row in np.flatnonzero(is_pair[things.objects]):
        if not is_kept[row]:
            continue
        later = row + 1 + np.flatnonzero((is_kept & (things.objects == things.objects[row]))[row + 1 :])
        halves = (boxes[[row, other]] for other in later if logits[other] > logits[row] - _PAIR_GAP)
        boxes[row] = next(map(around, filter(_are_halves, halves)), boxes[row])
        smaller = np.minimum(areas(boxes[later]), areas(boxes[[row]]))
        is_kept[later] = shared_areas(boxes[[row]], boxes[later])[0] <= _WITHIN * smaller
    return np.flatnonzero(is_kept), boxes[is_kept]


def _are_halves(two: Vectors) -> bool:
    small, large = np.sort(areas(two))
    is_close = areas(around(two)[None])[0] < _PAIR_SPAN * (small + large)
    return bool(is_close and large < _PAIR_FACTOR * small and shared_areas(two, two)[0, 1] < _WITHIN * small)
