"""Measuring `describe` on labelled scenes, beside the whole-photo answer of the same pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ovczsl.arrays import Flags, Floats
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_SHARE_RIGHT
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import DatasetError, ImageError, message_of
from ovczsl.evaluation.boxes import BOX_FIGURES, LOW_SCORE, BoxedPhoto, Found, box_figures
from ovczsl.evaluation.thresholds import threshold_of
from ovczsl.files import sha256_of
from ovczsl.formats.folder.names import ModelName
from ovczsl.formats.folder.trained_photos import trained_warnings
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.inputs.data.scenes import Label, Scenes, read_scene_set, words_by_group
from ovczsl.inputs.questions import Question, check_finder
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model
from ovczsl.model.options import LoadKeywords, LoadOptions
from ovczsl.progress import track
from ovczsl.scenes.index import SceneIndex
from ovczsl.scenes.regions import overlap
from ovczsl.scenes.results import Thing, label_of

FORMAT_VERSION = 1
GOOD_OVERLAP = 0.5
_MISTAKES_KEPT = 36
Fields = dict[str, Any]
_FINDING_FIGURES = ("presence_map", "presence_f1", "presence_best_f1", "good_boxes", "mean_iou", *BOX_FIGURES)
_Matched = list[tuple[Label, Thing]]


@dataclass
class _Answers:
    """One way of answering. A `finder` of None finds nothing, and is only asked about the labelled boxes.

    For each photo, `presence` has every object's score, and `matched` each label with the thing given for its object.
    `in_boxes` has those given for their box too. `outcomes` has, by group, each answer's score on the words
    `in_use`, and whether it is right.
    """

    index: SceneIndex
    in_use: SceneIndex
    finder: str | None
    presence: list[list[float]] = field(default_factory=list)
    photos: list[BoxedPhoto] = field(default_factory=list)
    matched: list[_Matched] = field(default_factory=list)
    in_boxes: _Matched = field(default_factory=list)
    outcomes: dict[str, list[tuple[float, bool]]] = field(default_factory=dict)

    def add(self, photo: Embeddings, labels: list[Label], crowds: list[Label]) -> None:
        in_boxes = _in_boxes(self.index, photo, labels)
        self.in_boxes += in_boxes
        if self.finder:
            located = self.index.locate(photo, Question(min_score=LOW_SCORE, finder=self.finder, crops=False))
            self.photos.append(BoxedPhoto(labels, crowds, [Found(one.object, one.score, one.box) for one in located]))
            self.presence.append(self._presence(photo, self.photos[-1].found, self.finder))
        answer = partial(_matched, finder=self.finder) if self.finder else _in_boxes
        self.matched.append(answer(self.index, photo, labels) if self.finder else in_boxes)
        for label, thing in self.matched[-1] if self.in_use is self.index else answer(self.in_use, photo, labels):
            truths = {word_key(group): word_key(word) for group, word in label.attributes.items()}
            for group, (best, *_) in thing.attributes.items():
                if word_key(group) in truths:
                    is_right = word_key(best.name) == truths[word_key(group)]
                    self.outcomes.setdefault(group, []).append((best.score, is_right))

    def _presence(self, photo: Embeddings, found: Sequence[Found], finder: str) -> list[float]:
        """That of each object's surest thing. Objects without one come after, in the order of their scores as known."""
        objects = self.index.vocabulary.objects
        best = {thing.object: thing.score for thing in sorted(found, key=lambda thing: thing.score)}
        others = Question(tuple(word for word in objects if word not in best), finder=finder, crops=False)
        best |= {thing.object: min(thing.score, LOW_SCORE) for thing in self.index.locate(photo, others)}
        return [best[word] for word in objects]

    def figures(self, share_right: float) -> Fields:
        pairs = [pair for photo in self.matched for pair in photo]
        right = defaultdict[tuple[str, str], list[bool]](list)
        for label, thing in pairs:
            for group, word in label.attributes.items():
                right[group, word].append(thing.attributes[group][0].name == word)
        groups = {name: threshold_of(outcomes, share_right) for name, outcomes in sorted(self.outcomes.items())}
        names = sorted({group for label, _ in self.in_boxes for group in label.attributes})
        return (self._of_finding(pairs) if self.finder else dict.fromkeys(_FINDING_FIGURES)) | {
            "attribute_accuracy": _mean([hit for hits in right.values() for hit in hits]),
            "attribute_mean_accuracy": _mean([_mean(hits) for hits in right.values()]),
            "boxes_given": {name: _group_figures(name, self.in_boxes) for name in names},
            "thresholds": {"share_right": share_right, "groups": groups},
        }

    def _of_finding(self, pairs: _Matched) -> Fields:
        scores = np.array(self.presence)
        truth = np.array([[word in there for word in self.index.vocabulary.objects] for there in self._there()])
        order = np.argsort(-scores.ravel(), kind="stable")
        f1_by_rank = 2 * truth.ravel()[order].cumsum() / (np.arange(1, truth.size + 1) + truth.sum())
        is_cut = np.append(np.diff(scores.ravel()[order]) < 0, True)
        found = scores >= DEFAULT_MIN_SCORE
        overlaps = [overlap(label.box, thing.box) for label, thing in pairs if label.box]
        return {
            "presence_map": _mean(
                [average_precision(*columns) for columns in zip(scores.T, truth.T, strict=True) if columns[1].any()]
            ),
            "presence_f1": float(2 * (found & truth).sum() / (found.sum() + truth.sum())),
            "presence_best_f1": float(f1_by_rank[is_cut].max()),
            "good_boxes": _mean([value >= GOOD_OVERLAP for value in overlaps]),
            "mean_iou": _mean(overlaps),
        } | box_figures(self.photos)

    def _there(self) -> list[set[str]]:
        return [{label.object for label in [*photo.labels, *photo.crowds]} for photo in self.photos]

    def mistakes(self, paths: list[Path]) -> list[Fields]:
        extra: list[list[str] | None] = [None] * len(paths)
        for number, (scores, there) in enumerate(zip(self.presence, self._there(), strict=True)):
            scored = zip(self.index.vocabulary.objects, scores, strict=True)
            extra[number] = [word for word, score in scored if score >= DEFAULT_MIN_SCORE and word not in there]
        faulty = [one for one in map(_mistakes, paths, self.matched, extra) if one["faults"]]
        return sorted(faulty, key=lambda one: -len(one["faults"]))[:_MISTAKES_KEPT]


def evaluate_scenes(
    dataset: Path,
    model: ModelName,
    phase: str,
    skip_bad_images: bool,
    share_right: float = DEFAULT_SHARE_RIGHT,
    group_columns: list[str] | None = None,
    vocabulary: Vocabulary | None = None,
    finder: str = "auto",
    boxes_given: bool = False,
    **loading: Unpack[LoadKeywords],
) -> Fields:
    finder = check_finder(finder)
    scenes, crowds, objects = read_scene_set(dataset, phase, group_columns)
    # Without any attribute, one stands in that is never compared.
    words = Vocabulary(words_by_group(label for photo in scenes.values() for label in photo) or ["plain"], objects)
    warnings = _of_missing_boxes(scenes, boxes_given)
    if boxes_given:
        scenes = {path: boxed for path, labels in scenes.items() if (boxed := list(filter(_can_be_given, labels)))}
        if not scenes:
            raise DatasetError(f"No thing of {dataset} has both a box and an attribute. Leave out --boxes-given.")
    loaded = Model.load(model, LoadOptions(**loading))
    index = loaded.scenes(words)
    in_use = loaded.scenes(vocabulary) if vocabulary else index
    described = _Answers(index, in_use, None if boxes_given else finder)
    whole = _Answers(index, in_use, None if boxes_given else "patches")
    paths = list[Path]()
    asked = set(map(word_key, in_use.vocabulary.objects))
    left_out = {thing for thing in words.objects if word_key(thing) not in asked}
    warnings += name_and_count("Objects that the vocabulary lacks, and the scores to act on leave out", left_out)
    outcomes = loaded.scene_images.embed_each(scenes)
    for path, photo in track(outcomes, "Describing", len(scenes), "photo"):
        if isinstance(photo, ImageError):
            if not skip_bad_images:
                raise DatasetError(f"{photo} Or leave out such photos with --skip-bad-images.")
            warnings.append(f"Left out: {message_of(photo)}")
            continue
        paths.append(path)
        described.add(photo, scenes[path], crowds.get(path, []))
        whole.add(Embeddings(photo.vectors), scenes[path], crowds.get(path, []))
    warnings += trained_warnings(loaded.folder, map(sha256_of, paths))
    if not any(scenes[path] for path in paths):
        raise DatasetError(f"None of the labelled photos of {dataset} can be read. Check their paths.")
    return {
        "format_version": FORMAT_VERSION,
        "model": str(model),
        "dataset": str(dataset),
        "photos": len(paths),
        "things": sum(len(scenes[path]) for path in paths),
        "min_score": DEFAULT_MIN_SCORE,
        "finder": described.finder,
        "describe": described.figures(share_right),
        "whole_photo": whole.figures(share_right),
        "mistakes": described.mistakes(paths),
        "warnings": warnings,
    }


def average_precision(scores: Floats, truth: Flags) -> float:
    """The mean, over the true cases, of the share that is true among all cases with at least their score."""
    true = np.sort(-scores[truth])
    return float(np.mean(np.searchsorted(true, true, "right") / np.searchsorted(np.sort(-scores), true, "right")))


def _can_be_given(label: Label) -> bool:
    return bool(label.box and label.attributes)


def _of_missing_boxes(scenes: Scenes, boxes_given: bool) -> list[str]:
    if not any(label.box for labels in scenes.values() for label in labels):
        return []
    figures = "the figures with boxes given leave those things out" if boxes_given else "AP leaves those photos out"
    partly = [path.name for path, labels in scenes.items() if not all(label.box for label in labels)]
    return name_and_count(f"Some photos have a thing without a box, and {figures}", partly)


def _askable(index: SceneIndex, labels: list[Label]) -> list[Label]:
    objects = set(map(word_key, index.vocabulary.objects))
    return [label for label in labels if word_key(label.object) in objects]


def _matched(index: SceneIndex, photo: Embeddings, labels: list[Label], finder: str) -> _Matched:
    """Each label whose object the vocabulary has, with the thing that is given for it."""
    asked = _askable(index, labels)
    known = [label.object for label in asked]
    # Attributes may cost a pass over a crop, so they are read only for the objects that have some labelled.
    read = {label.object for label in asked if label.attributes}
    waiting = list(index.describe(photo, Question(tuple(word for word in known if word in read), finder=finder)))
    bare = index.locate(photo, Question(tuple(word for word in known if word not in read), finder=finder, crops=False))
    waiting += [Thing(one.object, one.score, one.box, {}) for one in bare]
    return [(label, _take_closest(waiting, label)) for label in asked]


def _in_boxes(index: SceneIndex, photo: Embeddings, labels: list[Label]) -> _Matched:
    """A photo without patches has only its one vector for every box."""
    asked = list(filter(_can_be_given, _askable(index, labels)))
    boxes = tuple(label.box for label in asked if label.box) if photo.patches else None
    question = Question(tuple(label.object for label in asked), boxes, finder="patches")
    return list(zip(asked, index.describe(photo, question), strict=True))


def _group_figures(group: str, pairs: _Matched) -> Fields:
    """The mAP is the mean, over the words, of how well a word's score sorts its things before the others."""
    own = [(label.attributes[group], thing.attributes[group]) for label, thing in pairs if group in label.attributes]
    truths = np.array([word for word, _ in own])
    scores = [{word.name: word.score for word in ranking} for _, ranking in own]
    precisions = [
        average_precision(np.array([one[word] for one in scores]), truths == word) for word in np.unique(truths)
    ]
    return {
        "things": len(own),
        "accuracy": _mean([word == best.name for word, (best, *_) in own]),
        "map": _mean(precisions),
    }


def _take_closest(things: list[Thing], label: Label) -> Thing:
    places = [place for place, thing in enumerate(things) if word_key(thing.object) == word_key(label.object)]
    return things.pop(max(places, key=lambda place: overlap(label.box, things[place].box) if label.box else 0))


def _mistakes(path: Path, matched: _Matched, extra: list[str] | None) -> Fields:
    """`extra` are the objects that were seen and are not labelled, or None if nothing was looked for."""
    faults = []
    for label, thing in matched:
        if extra is not None and thing.score < DEFAULT_MIN_SCORE:
            faults.append(f"missed the {label.object}")
        for group, word in label.attributes.items():
            if (answer := thing.attributes[group][0].name) != word:
                faults.append(f"called the {word} {label.object} {answer}")
        if extra is not None and label.box and overlap(label.box, thing.box) < GOOD_OVERLAP:
            faults.append(f"misplaced the {label.object}")
    return {
        "image": str(path),
        "faults": faults + [f"saw {name}, which is not labelled" for name in extra or ()],
        "labelled": [
            {"box": label.box, "label": " ".join([*label.attributes.values(), label.object])} for label, _ in matched
        ],
        "answered": [{"box": thing.box, "label": label_of(thing)} for _, thing in matched],
    }


def _mean(values: Sequence[Any]) -> float | None:
    return float(np.mean(values)) if values else None
