"""Measuring `describe` on labelled scenes, beside the whole-photo answer of the same pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ovczsl.arrays import Flags, Floats
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_SHARE_RIGHT
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import DatasetError, ImageError, message_of
from ovczsl.evaluation.thresholds import threshold_of
from ovczsl.files import sha256_of
from ovczsl.formats.folder.names import ModelName
from ovczsl.formats.folder.trained_photos import trained_warnings
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.inputs.data.scenes import Label, read_scenes, words_by_group
from ovczsl.inputs.questions import Question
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


@dataclass
class _Answers:
    """One way of answering: each photo's score for every object, and each label with the thing given for it.

    `outcomes` has, by group, each answer's score on the words in use, and whether it is right.
    """

    presence: list[list[float]] = field(default_factory=list)
    matched: list[list[tuple[Label, Thing]]] = field(default_factory=list)
    outcomes: dict[str, list[tuple[float, bool]]] = field(default_factory=dict)

    def add(self, index: SceneIndex, in_use: SceneIndex, photo: Embeddings, labels: list[Label]) -> None:
        self.presence.append([found.score for found in index.locate(photo, Question(index.vocabulary.objects))])
        self.matched.append(_matched(index, photo, labels))
        for label, thing in self.matched[-1] if in_use is index else _matched(in_use, photo, labels):
            truths = {word_key(group): word_key(word) for group, word in label.attributes.items()}
            for group, (best, *_) in thing.attributes.items():
                if word_key(group) in truths:
                    is_right = word_key(best.name) == truths[word_key(group)]
                    self.outcomes.setdefault(group, []).append((best.score, is_right))

    def figures(self, truth: Flags, share_right: float) -> Fields:
        scores = np.array(self.presence)
        pairs = [pair for photo in self.matched for pair in photo]
        order = np.argsort(-scores.ravel(), kind="stable")
        f1_by_rank = 2 * truth.ravel()[order].cumsum() / (np.arange(1, truth.size + 1) + truth.sum())
        is_cut = np.append(np.diff(scores.ravel()[order]) < 0, True)
        found = scores >= DEFAULT_MIN_SCORE
        right = defaultdict[tuple[str, str], list[bool]](list)
        for label, thing in pairs:
            for group, word in label.attributes.items():
                right[group, word].append(thing.attributes[group][0].name == word)
        groups = {name: threshold_of(outcomes, share_right) for name, outcomes in sorted(self.outcomes.items())}
        overlaps = [overlap(label.box, thing.box) for label, thing in pairs if label.box]
        return {
            "presence_map": _mean(
                [average_precision(*columns) for columns in zip(scores.T, truth.T, strict=True) if columns[1].any()]
            ),
            "presence_f1": float(2 * (found & truth).sum() / (found.sum() + truth.sum())),
            "presence_best_f1": float(f1_by_rank[is_cut].max()),
            "attribute_accuracy": _mean([hit for hits in right.values() for hit in hits]),
            "attribute_mean_accuracy": _mean([_mean(hits) for hits in right.values()]),
            "good_boxes": _mean([value >= GOOD_OVERLAP for value in overlaps]),
            "mean_iou": _mean(overlaps),
            "thresholds": {"share_right": share_right, "groups": groups},
        }


def evaluate_scenes(
    dataset: Path,
    model: ModelName,
    phase: str,
    skip_bad_images: bool,
    share_right: float = DEFAULT_SHARE_RIGHT,
    group_columns: list[str] | None = None,
    vocabulary: Vocabulary | None = None,
    **loading: Unpack[LoadKeywords],
) -> Fields:
    scenes = read_scenes(dataset, phase, group_columns)
    labels = [label for photo in scenes.values() for label in photo]
    # Without any attribute, one stands in that is never compared.
    words = Vocabulary(words_by_group(labels) or ["plain"], sorted({label.object for label in labels}))
    loaded = Model.load(model, LoadOptions(**loading))
    index = loaded.scenes(words)
    in_use = loaded.scenes(vocabulary) if vocabulary else index
    described = _Answers()
    whole = _Answers()
    paths = list[Path]()
    asked = set(map(word_key, in_use.vocabulary.objects))
    left_out = {thing for thing in words.objects if word_key(thing) not in asked}
    warnings = name_and_count("Objects that the vocabulary lacks, and the scores to act on leave out", left_out)
    outcomes = loaded.scene_images.embed_each(scenes)
    for path, photo in track(outcomes, "Describing", len(scenes), "photo"):
        if isinstance(photo, ImageError):
            if not skip_bad_images:
                raise DatasetError(f"{photo} Or leave out such photos with --skip-bad-images.")
            warnings.append(f"Left out: {message_of(photo)}")
            continue
        paths.append(path)
        described.add(index, in_use, photo, scenes[path])
        whole.add(index, in_use, Embeddings(photo.vectors), scenes[path])
    warnings += trained_warnings(loaded.folder, map(sha256_of, paths))
    truth = np.array(
        [[any(label.object == thing for label in scenes[path]) for thing in words.objects] for path in paths]
    )
    if not truth.any():
        raise DatasetError(f"None of the labelled photos of {dataset} can be read. Check their paths.")
    mistakes = [
        _mistakes(*photo, words.objects) for photo in zip(paths, described.matched, described.presence, strict=True)
    ]
    return {
        "format_version": FORMAT_VERSION,
        "model": str(model),
        "dataset": str(dataset),
        "photos": len(paths),
        "things": sum(len(scenes[path]) for path in paths),
        "min_score": DEFAULT_MIN_SCORE,
        "describe": described.figures(truth, share_right),
        "whole_photo": whole.figures(truth, share_right),
        "mistakes": sorted((one for one in mistakes if one["faults"]), key=lambda one: -len(one["faults"]))[
            :_MISTAKES_KEPT
        ],
        "warnings": warnings,
    }


def average_precision(scores: Floats, truth: Flags) -> float:
    """The mean, over the true cases, of the share that is true among all cases with at least their score."""
    true = np.sort(-scores[truth])
    return float(np.mean(np.searchsorted(true, true, "right") / np.searchsorted(np.sort(-scores), true, "right")))


def _matched(index: SceneIndex, photo: Embeddings, labels: list[Label]) -> list[tuple[Label, Thing]]:
    """Each label whose object the vocabulary has, with the thing that is given for it."""
    objects = set(map(word_key, index.vocabulary.objects))
    asked = [label for label in labels if word_key(label.object) in objects]
    waiting = list(index.describe(photo, Question(tuple(label.object for label in asked))))
    return [(label, _take_closest(waiting, label)) for label in asked]


def _take_closest(things: list[Thing], label: Label) -> Thing:
    places = [place for place, thing in enumerate(things) if word_key(thing.object) == word_key(label.object)]
    return things.pop(max(places, key=lambda place: overlap(label.box, things[place].box) if label.box else 0))


def _mistakes(path: Path, matched: list[tuple[Label, Thing]], presence: list[float], objects: Sequence[str]) -> Fields:
    faults = []
    there = {label.object for label, _ in matched}
    for label, thing in matched:
        if thing.score < DEFAULT_MIN_SCORE:
            faults.append(f"missed the {label.object}")
        for group, word in label.attributes.items():
            if (answer := thing.attributes[group][0].name) != word:
                faults.append(f"called the {word} {label.object} {answer}")
        if label.box and overlap(label.box, thing.box) < GOOD_OVERLAP:
            faults.append(f"misplaced the {label.object}")
    extra = [
        name for name, score in zip(objects, presence, strict=True) if score >= DEFAULT_MIN_SCORE and name not in there
    ]
    return {
        "image": str(path),
        "faults": faults + [f"saw {name}, which is not labelled" for name in extra],
        "labelled": [
            {"box": label.box, "label": " ".join([*label.attributes.values(), label.object])} for label, _ in matched
        ],
        "answered": [{"box": thing.box, "label": label_of(thing)} for _, thing in matched],
    }


def _mean(values: Sequence[Any]) -> float | None:
    return float(np.mean(values)) if values else None
