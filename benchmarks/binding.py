"""What binding does to `predict`'s first pair, and how many photos take its second pass."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.common import labelled_photos, run_parts, street_half, words_of
from benchmarks.fit_measures import Measure, training_photos
from ovczsl import Vocabulary
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.values import Picture
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.model import binding
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.model.results import POOR_MATCH
from ovczsl.scoring.ranking import Ranking

SETS = ("street", "chop", "fashion", "fruit")
# A path, and the attribute of each of its objects. An empty one is unknown.
Photos = list[tuple[Path, dict[str, str]]]
_SAMPLE = 160
# What a second pass over every photo is worth in accuracy, when the constants are fitted.
_COST = 0.1


class Answers(NamedTuple):
    """One photo, ranked both ways."""

    picture: Picture
    whole: Ranking
    bound: Ranking
    truth: dict[str, str]

    @property
    def takes_second_pass(self) -> bool:
        return binding.needs_second_look(self.picture, self.whole)

    @property
    def served(self) -> Ranking:
        return self.bound if self.takes_second_pass else self.whole


def answers_of(model: Model, words: Vocabulary, photos: Photos) -> Iterator[Answers]:
    for path, truth in photos:
        photo = model.images.embed_one(path)
        with patch.object(binding, "needs_second_look", lambda *_: True):
            [bound] = model.binder(words).rank(photo, 1)
        yield Answers(photo.pictures[0], model.pairs(words).rank(photo.vectors, 1)[0], bound, truth)


def hits(name: str, words: Vocabulary, answers: list[Answers], way: str) -> list[bool]:
    """On `street`, only first pairs count that name a garment whose colour is known."""
    found = []
    for one in answers:
        attribute, thing = getattr(one, way).best.pairs[0]
        truth = one.truth.get(words.objects[thing])
        if truth or name != "street":
            found.append(truth == words.attributes[attribute])
    return found


def binding_measures(model: Model, count: int) -> dict[str, Measure]:
    """Accuracy, less a cost for each second pass."""

    def worth(name: str, words: Vocabulary, answers: list[Answers], part: slice) -> float:
        right = hits(name, words, answers[part], "served")
        return np.mean(right or [0]) - _COST * np.mean([one.takes_second_pass for one in answers[part]])

    measures = {}
    for name in SETS:
        photos = [
            (path, {label.object: label.attributes.get(PLAIN_GROUP, "") for label in labels})
            for path, labels in training_photos(name)
        ]
        words = words_of([{"attribute": a, "object": o} for _, truth in photos for o, a in truth.items()])
        measures[name] = partial(worth, name, words, list(answers_of(model, words, photos[: max(count // 10, 2)])))
    return measures


def reported_photos(name: str) -> Photos:
    """The constants were chosen on the other half of each sample, and on the first half of `street`."""
    if name != "street":
        sample = random.Random(0).sample(labelled_photos(name), _SAMPLE)
        return [(photo.path, {photo.object: photo.attribute}) for photo in sample[1::2]]
    photos: dict[Path, dict[str, str]] = {}
    for row in street_half(second=True):
        photos.setdefault(Path(row["image"]), {})[row["object"]] = row["attribute"]
    return random.Random(0).sample([photo for photo in sorted(photos.items()) if any(photo[1].values())], _SAMPLE)


def words_for(name: str) -> Vocabulary:
    return words_of([photo._asdict() for photo in labelled_photos(name)])


def measure_accuracy(_: Path) -> None:
    model = Model.load(DEFAULT_MODEL, LoadOptions(precision="int8"))
    for name in SETS:
        words = words_for(name)
        answers = list(answers_of(model, words, reported_photos(name)))
        before, after = (hits(name, words, answers, way) for way in ("whole", "served"))
        print(
            f"{name}, {len(answers)} photos: whole photo {np.mean(before):.1%} of {len(before)}, "
            f"predict {np.mean(after):.1%} of {len(after)}, "
            f"second pass {np.mean([one.takes_second_pass for one in answers]):.1%}",
            flush=True,
        )


def measure_match(_: Path) -> None:
    """Binding can only raise `match`, so it must not do that for words that fit nothing."""
    model = Model.load(DEFAULT_MODEL, LoadOptions(precision="int8"))
    for photos, words in [("fruit", "fashion"), ("fashion", "fruit"), ("street", "chop")]:
        answers = list(answers_of(model, words_for(words), reported_photos(photos)[:40]))
        whole, served = (
            np.mean([getattr(one, way).match < POOR_MATCH for one in answers]) for way in ("whole", "served")
        )
        print(f"{len(answers)} {photos} photos, {words} words: poor match {whole:.1%} whole, {served:.1%} predict")


if __name__ == "__main__":
    run_parts({"accuracy": measure_accuracy, "match": measure_match})
