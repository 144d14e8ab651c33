"""How well a word is told from its negation. Constants are chosen on the even photos, and the odd ones are reported."""

import argparse
import random
from collections.abc import Container
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.common import labelled_photos, print_machine, vectors_of
from benchmarks.fit_measures import FITTING, HELD_OUT, Measure, training_photos
from ovczsl import Vocabulary
from ovczsl.arrays import Vectors
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.fitted import ABSENCE
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions

WORDS = {"fruit": ("rotten", "fresh"), "chop": ("whole",), "fashion": ("black", "white", "red", "blue", "green")}
# Two words of which a list holds the second, and only the negation of the first.
BESIDE = {"fruit": ("rotten", "fresh"), "chop": ("whole", "julienne"), "fashion": ("black", "red")}
_SAME = {"navy blue": "blue", "maroon": "red", "olive": "green"}
_RIVAL_WEIGHTS = (0, 0.25, 0.5, 0.75, 1)


class Sample(NamedTuple):
    name: str
    vectors: Vectors
    attributes: np.ndarray
    objects: np.ndarray

    @classmethod
    def of(cls, model: Model, name: str, count: int, among: Container[Path] | None = None) -> "Sample":
        photos = [photo for photo in labelled_photos(name) if among is None or photo.path.resolve() in among]
        photos = random.Random(0).sample(photos, min(count, len(photos)))
        attributes = np.array([_SAME.get(photo.attribute.lower(), photo.attribute.lower()) for photo in photos])
        vectors = vectors_of(model.images, [photo.path for photo in photos])
        return cls(name, vectors, attributes, np.array([photo.object for photo in photos]))

    def answers(self, model: Model, attributes: list[str], part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each photo's best attribute among all pairs, whether the object is right, and `match`."""
        words = Vocabulary(attributes, sorted(set(self.objects)))
        rankings = model.scorer.ranker(words).rank(self.vectors[part], 1)
        best = np.array([found.pairs[0] for found, _ in rankings])
        is_named = np.array(words.objects)[best[:, 1]] == self.objects[part]
        return np.array(attributes)[best[:, 0]], is_named, np.array([match for _, match in rankings])

    def told_apart(self, model: Model, word: str, part: slice) -> float:
        """Balanced accuracy."""
        says, has = self.answers(model, [word, f"not {word}"], part)[0] == word, self.attributes[part] == word
        return mean(float((says == has)[side].mean()) for side in (has, ~has) if side.any())

    def quality(self, model: Model, part: slice) -> float:
        """The mean of that over the set's words, and of the share of right objects."""
        words = WORDS[self.name]
        named = mean(float(self.answers(model, [word, f"not {word}"], part)[1].mean()) for word in words)
        return (mean(self.told_apart(model, word, part) for word in words) + named) / 2


def absence_measures(model: Model, count: int) -> dict[str, Measure]:
    allowed = {Path(path).resolve() for name in WORDS for path, _ in training_photos(name)}
    return {name: partial(Sample.of(model, name, count, allowed).quality, model) for name in WORDS}


def report(model: Model, sample: Sample) -> None:
    print(f"{sample.name}, {len(sample.vectors[HELD_OUT])} photos")
    truth = sample.attributes[HELD_OUT]
    for word in WORDS[sample.name]:
        said, is_named, match = sample.answers(model, [word, f"not {word}"], HELD_OUT)
        with patch("ovczsl.embeddings.absence.split_negation", return_value=None):
            before = sample.told_apart(model, word, HELD_OUT)
            _, was_named, match_before = sample.answers(model, [word, f"not {word}"], HELD_OUT)
        print(
            f"  {word} / not {word}: balanced {100 * sample.told_apart(model, word, HELD_OUT):.1f} "
            f"(read whole {100 * before:.1f}), right {100 * ((said == word) == (truth == word)).mean():.1f}, "
            f"objects {100 * is_named.mean():.1f} ({100 * was_named.mean():.1f}), "
            f"median match {np.median(match):.2f} ({np.median(match_before):.2f})"
        )
    absent, other = BESIDE[sample.name]
    said, _, match = sample.answers(model, [f"not {absent}", other], HELD_OUT)
    for kind, its in [(other, truth == other), (absent, truth == absent), ("other", ~np.isin(truth, [absent, other]))]:
        if its.any():
            share = 100 * (said[its] == other).mean()
            print(f"  not {absent} / {other}, {kind} photos: {share:.0f}% {other}, match {np.median(match[its]):.2f}")


def leave_one_out(model: Model, samples: list[Sample]) -> None:
    grid = [{"rival_weight": weight} for weight in _RIVAL_WEIGHTS]
    fitted = []
    for values in grid:
        with patch.multiple(ABSENCE, **values):
            fitted.append({sample.name: sample.quality(model, FITTING) for sample in samples})
        print(f"  {values}: " + ", ".join(f"{name} {100 * value:.1f}" for name, value in fitted[-1].items()))
    for sample in samples:
        best = grid[np.argmax([sum(row.values()) - row[sample.name] for row in fitted])]
        with patch.multiple(ABSENCE, **best):
            balanced = mean(sample.told_apart(model, word, HELD_OUT) for word in WORDS[sample.name])
        print(f"{sample.name}, with {best} from the other sets: balanced {100 * balanced:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.negation", description=__doc__)
    parser.add_argument("--photos", type=int, default=1000, help="the most of each set")
    parser.add_argument("--encoding", default="words", choices=["words", "phrases"])
    parser.add_argument("--leave-one-out", action="store_true", help="also choose the constants without each set")
    options = parser.parse_args()
    print_machine()
    model = Model.load(DEFAULT_MODEL, LoadOptions(precision="int8", encoding=options.encoding))
    samples = [Sample.of(model, name, options.photos) for name in WORDS]
    for sample in samples:
        report(model, sample)
    if options.leave_one_out:
        leave_one_out(model, samples)


if __name__ == "__main__":
    main()
