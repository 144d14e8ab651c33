"""Attributes of things: what crops add, and how well `match` tells that the true word is missing.

`paco` has its boxes given, and the other sets their objects. Constants are chosen on the first halves.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.common import data_folder, labelled_photos, print_machine, street_half
from benchmarks.fit_measures import Measure, Photos, training_photos
from benchmarks.scenes import coco_part
from ovczsl import Vocabulary
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.values import Embeddings, Located
from ovczsl.fitted import CROPS
from ovczsl.inputs.data.scenes import Label, read_scenes, words_by_group
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.model.model import Model
from ovczsl.scenes.results import Thing

SETS = ("paco", "street", "fashion", "fruit", "chop")
WAYS = {
    "one pass": {"crop_weight": 0},
    "every crop": {"crop_weight": 1, "large_area": 2, "crop_margin": 0.15},
    "default": {"crop_weight": CROPS.crop_weight},
}
_PHOTOS_PER_SCENE = 5
Found = list[tuple[Label, Located]]


def photos_of(name: str, second: bool) -> Photos:
    """Shuffled, with only the labels that have an attribute."""
    if name == "paco":
        middle = len(json.loads((data_folder(name) / "annotations.json").read_text())["images"]) // 2
        with TemporaryDirectory() as scratch:
            half = coco_part(name, slice(middle, None) if second else slice(middle), Path(scratch))
            photos = dict(read_scenes(half, "test"))
    elif not second:
        photos = dict(training_photos(name))
    elif name == "street":
        photos = defaultdict(list)
        for row in street_half(second):
            attributes = {PLAIN_GROUP: row["attribute"]} if row["attribute"] else {}
            photos[Path(row["image"])].append(Label(attributes, row["object"]))
    else:
        used = {path.resolve() for path, _ in training_photos(name)}
        others = [photo for photo in labelled_photos(name) if photo.path.resolve() not in used]
        photos = {photo.path: [Label({PLAIN_GROUP: photo.attribute}, photo.object)] for photo in others}
    useful = [(path, [label for label in labels if label.attributes]) for path, labels in sorted(photos.items())]
    return [photo for photo in random.Random(0).sample(useful, len(useful)) if photo[1]]


class Sample:
    def __init__(self, model: Model, name: str, second: bool, count: int) -> None:
        labels = [label for half in {False, second} for _, its in photos_of(name, half) for label in its]
        self.groups = {group: sorted(words) for group, words in words_by_group(labels).items()}
        self._objects = sorted({label.object for label in labels})
        self._model = model
        self._has_boxes = name == "paco"
        self._photos = photos_of(name, second)[:count]
        self._embedded = cache(model.scene_images.embed_one)

    def found(self, part: slice = slice(None)) -> Found:
        index = self._model.scenes(Vocabulary(self.groups, self._objects))
        found = []
        for path, labels in self._photos[part]:
            boxes = tuple(label.box for label in labels) if self._has_boxes else None
            question = Question(tuple(label.object for label in labels), boxes)
            found += zip(labels, index.locate(self._embedded(path), question), strict=True)
        return found

    def answers(self, found: Found, group: str, without_truth: bool = False) -> Iterator[tuple[str, Thing]]:
        """Each true word of the group, with the thing that is described."""
        for truth in self.groups[group]:
            words = [word for word in self.groups[group] if word != truth or not without_truth]
            its = [one for label, one in found if label.attributes.get(group) == truth]
            for one in its if words else ():
                index = self._model.scenes(Vocabulary(self.groups | {group: words}, self._objects))
                yield truth, index.describe(Embeddings(one.vector[None], things=[[one]]), Question((one.object,)))[0]

    def accuracy(self, found: Found, group: str) -> float:
        return mean(thing.attributes[group][0].name == truth for truth, thing in self.answers(found, group))

    def flagged(self, found: Found, group: str, without_truth: bool) -> float:
        return mean([thing.words[group] is None for _, thing in self.answers(found, group, without_truth)] or [0])


def crop_measures(model: Model, count: int) -> dict[str, Measure]:
    """The accuracy of the groups."""

    def accuracy(sample: Sample, part: slice) -> float:
        found = sample.found(part)
        return mean(sample.accuracy(found, group) for group in sample.groups)

    return _measures(accuracy, model, ("paco", "street"), count)


def matching_measures(model: Model, count: int) -> dict[str, Measure]:
    """The share flagged without the true word, less three times the share flagged with it."""
    found_in = cache(lambda sample, start: sample.found(slice(start, None, 2)))

    def quality(sample: Sample, part: slice) -> float:
        flagged = partial(sample.flagged, found_in(sample, part.start))
        return mean(flagged(group, True) - 3 * flagged(group, False) for group in sample.groups)

    return _measures(quality, model, SETS, count)


def _measures(
    measure: Callable[[Sample, slice], float], model: Model, names: tuple[str, ...], count: int
) -> dict[str, Measure]:
    if not model.can_localise:
        raise SystemExit(f"{model.name} cannot localise. Leave crops and matching out of --parts.")
    return {name: partial(measure, Sample(model, name, False, max(count // _PHOTOS_PER_SCENE, 2))) for name in names}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.attributes", description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--photos", type=int, default=250, help="the most of each set's second half")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args(arguments)
    model = Model.load(options.model)
    print_machine()
    for name in options.sets:
        sample = Sample(model, name, True, options.photos)
        for way, values in WAYS.items():
            with patch.multiple(CROPS, **values):
                found = sample.found()
            print(name, f"{way}:", *(f"{group} {sample.accuracy(found, group):.1%}" for group in sample.groups))
        for group in sample.groups:
            missing, there = (sample.flagged(found, group, without_truth) for without_truth in (True, False))
            print(f"{name} {group}: none fits for {missing:.1%} without the true word, and {there:.1%} with it")


if __name__ == "__main__":
    main()
