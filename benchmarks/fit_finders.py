"""Fit the weights with which the finders `auto` and `detector` join their evidence, by logistic regression.

It reads only photos on which no benchmark reports. Besides its set's own objects, each photo is asked for ten that it
does not have, and a `coco` photo also for a short list. It prints each set's figures with the weights of all sets,
and with those of the other sets alone.
"""

import argparse
import json
import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import data_folder
from ovczsl import Vocabulary
from ovczsl.arrays import logistic
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL
from ovczsl.evaluation.boxes import BoxedPhoto, Found, box_figures
from ovczsl.files import write_atomically
from ovczsl.inputs.data.scenes import Label, read_scenes
from ovczsl.model.model import Model
from ovczsl.progress import track
from ovczsl.scenes.boxes import areas, overlaps, shared_areas
from ovczsl.scenes.finders import WEIGHTS_FILE, Weights, instances_by
from ovczsl.scenes.instances import names_a_pair
from ovczsl.scenes.proposals import Proposals

# How many photos of each set, and how much each counts. The sets without boxes have only one thing in a photo.
SETS = {"coco": (120, 1), "street": (70, 2), "fruit": (35, 3), "chop": (21, 3), "fashion": (35, 2)}
ABSENT_WEIGHT = 3
# These may be in a photo of another set without a label.
UNLABELLED = {"person", "handbag", "backpack", "tie", "suitcase", "umbrella", "cell phone", "clock", "bottle", "bowl"}
UNLABELLED |= {"car", "truck", "bicycle", "motorcycle", "traffic light", "bench", "chair", "potted plant", "knife"}
UNLABELLED |= {"dining table", "apple", "banana", "orange", "carrot", "broccoli"}
_PROPOSAL = ["constant", "detector", "best name for the box", "area"]
_THING = ["constant", "proposal", "holds a surer one", "has another name", "crowd", "detector, if large"]
_THING += ["holds two others", "best name for the box", "best box for the name"]
EVIDENCE = {
    "detector": (_PROPOSAL, _THING),
    "auto": (
        [*_PROPOSAL, "patches' share", "pooled lead", "whole photo, if the subject", "detector, if the subject"],
        [*_THING, "patches' look", "pooled share", "pooled share, if large", "whole photo", "whole photo, if large"],
    ),
}
RIDGE = 0.3
# A row that is neither right nor wrong.
UNKNOWN = -1


class Asked(NamedTuple):
    set: str
    kind: str
    objects: tuple[str, ...]
    labels: list[Label]
    proposals: Proposals

    @property
    def weight(self) -> float:
        return SETS[self.set][1] if self.labels else ABSENT_WEIGHT

    def instances(self, weights: dict[str, float]) -> Proposals:
        return instances_by(weights, self.proposals, np.array(list(map(names_a_pair, self.objects))))

    def are_alike(self, things: Proposals) -> np.ndarray:
        """[things, labels]"""
        return np.array(self.objects)[things.objects, None] == np.array([one.object for one in self.labels], str)


@cache
def all_photos(name: str) -> list[tuple[Path, list[Label]]]:
    """The benchmarks report on the last photos of each set. Those without boxes come sorted by label."""
    photos = list(read_scenes(data_folder(name), "test").items())
    if name not in {"coco", "street"}:
        photos.sort()
        random.Random(0).shuffle(photos)
    return photos


@cache
def objects_of(name: str) -> list[str]:
    return sorted({label.object for _, labels in all_photos(name) for label in labels})


def asked_but_absent(name: str, labels: list[Label]) -> list[str]:
    may_be_there = {label.object for label in labels} if name == "coco" else UNLABELLED
    return [word for word in objects_of("coco") if word not in may_be_there]


def questions(model: Model) -> Iterator[Asked]:
    choice = random.Random(0)
    photos = [(name, *photo) for name, (count, _) in SETS.items() for photo in all_photos(name)[:count]]
    for name, path, labels in track(photos, "Looking at photos", len(photos), "photo"):
        photo = model.scene_images.embed_one(path)
        there = sorted({label.object for label in labels})
        absent = asked_but_absent(name, labels)
        lists = {"all": objects_of(name), "absent": choice.sample(absent, 10)}
        if name == "coco":
            lists["few"] = choice.sample(there, min(len(there), 2)) + choice.sample(absent, 3)
        for kind, objects in lists.items():
            locator = model.locator(Vocabulary(["plain"], objects))
            proposals = locator.proposer().propose(photo.pictures[0], locator.reader.look_at(photo.patches[0]), None)
            yield Asked(name, kind, tuple(objects), [one for one in labels if one.object in objects], proposals)


def proposal_truth(asked: Asked) -> np.ndarray:
    """Where a label has no box, the detector's best box for its word stands in, and only the names there count."""
    boxes, is_alike = asked.proposals.boxes, asked.are_alike(asked.proposals)
    if not asked.labels:
        return np.zeros(len(boxes))
    if asked.labels[0].box is None:
        best = np.where(is_alike[:, 0], asked.proposals.evidence["detector"], -np.inf).argmax()
        return np.where(is_alike.any() & (overlaps(boxes, boxes[[best]])[:, 0] >= 0.5), is_alike[:, 0], UNKNOWN)
    true = np.array([label.box for label in asked.labels])
    is_right = (is_alike & (overlaps(boxes, true) >= 0.5)).any(axis=1)
    is_inside = is_alike & (shared_areas(boxes, true) > 0.8 * areas(boxes)[:, None])
    is_half = (is_inside & [names_a_pair(label.object) for label in asked.labels]).any(axis=1)
    return np.where(is_half & ~is_right, UNKNOWN, is_right)


def thing_truth(asked: Asked, things: Proposals) -> np.ndarray:
    """Each label goes to the surest thing that fits it. A `fashion` photo often shows other garments too."""
    truth, is_alike = np.zeros(len(things.boxes)), asked.are_alike(things)
    if not is_alike.any():
        return truth
    if asked.labels[0].box is None:
        first = is_alike.argmax()
        is_elsewhere = overlaps(things.boxes, things.boxes[[first]])[:, 0] < 0.3
        truth[is_alike[:, 0] | (is_elsewhere & (asked.set == "fashion"))] = UNKNOWN
        truth[first] = 1
        return truth
    fits = is_alike * overlaps(things.boxes, np.array([label.box for label in asked.labels]))
    for row, of_row in enumerate(fits):
        if of_row.max() >= 0.5:
            truth[row] = 1
            fits[:, of_row.argmax()] = 0
    return truth


def regression(names: list[str], rows: list[tuple[Proposals, np.ndarray, float]]) -> dict[str, float]:
    """By Newton's method."""
    evidence = np.concatenate([np.stack([one.evidence[name] for name in names], axis=1) for one, _, _ in rows])
    truth = np.concatenate([truth for _, truth, _ in rows])
    counts = np.concatenate([weight * (truth != UNKNOWN) for _, truth, weight in rows])
    weights = np.zeros(len(names))
    for _ in range(15):
        chances = logistic(evidence @ weights)
        curvature = (evidence.T * counts * chances * (1 - chances)) @ evidence + RIDGE * np.eye(len(names))
        weights -= np.linalg.solve(curvature, evidence.T @ (counts * (chances - truth)) + RIDGE * weights)
    return dict(zip(names, weights.round(3).tolist(), strict=True))


def fit(finder: str, every: list[Asked]) -> Weights:
    every = [asked for asked in every if len(asked.proposals.boxes)]
    of_proposal, of_thing = EVIDENCE[finder]
    boxless = [bool(asked.labels) and asked.labels[0].box is None for asked in every]
    rows = [(one.proposals, proposal_truth(one), 1 + flag) for one, flag in zip(every, boxless, strict=True)]
    proposal = regression(of_proposal, rows)
    things = [asked.instances(proposal) for asked in every]
    rows = [(some, thing_truth(asked, some), asked.weight) for asked, some in zip(every, things, strict=True)]
    return Weights(proposal, regression(of_thing, rows))


def figures(weights: Weights, every: list[Asked]) -> str:
    photos = []
    for asked in every:
        found = []
        if len(asked.proposals.boxes):
            things = asked.instances(weights.proposal)
            rows = zip(things.objects, logistic(things.logits(weights.thing)), things.boxes, strict=True)
            found = [Found(asked.objects[thing], score, tuple(box)) for thing, score, box in rows]
        photos.append(BoxedPhoto(asked.labels, [], found))
    shown = [{one.object for one in photo.found if one.score >= DEFAULT_MIN_SCORE} for photo in photos]
    there = [{label.object for label in photo.labels} for photo in photos]
    if not any(there):
        return f"nothing found {100 * np.mean([not kinds for kinds in shown]):.0f}"
    right = sum(len(ours & true) for ours, true in zip(shown, there, strict=True))
    values = {"F1": 2 * right / sum(map(len, shown + there))} | box_figures(photos)
    return ", ".join(f"{name} {100 * value:.1f}" for name, value in values.items() if value is not None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_finders", description=__doc__)
    parser.add_argument("--write", action="store_true", help=f"store the weights in {WEIGHTS_FILE.name}")
    write = parser.parse_args().write
    every = list(questions(Model.load(DEFAULT_MODEL)))
    fitted = {finder: fit(finder, every) for finder in EVIDENCE}
    for finder, weights in fitted.items():
        for name in SETS:
            left_out = fit(finder, [asked for asked in every if asked.set != name])
            for kind in dict.fromkeys(asked.kind for asked in every if asked.set == name):
                some = [asked for asked in every if (asked.set, asked.kind) == (name, kind)]
                print(f"{finder}, {name}, {kind}: {figures(weights, some)}\n  left out: {figures(left_out, some)}")
    if write:
        stored = {finder: weights._asdict() for finder, weights in fitted.items()}
        write_atomically(WEIGHTS_FILE, json.dumps(stored, indent=2) + "\n")


if __name__ == "__main__":
    main()
