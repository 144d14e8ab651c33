"""How well found boxes fit the labelled ones, by COCO's own matching."""

import io
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.evaluation.confidence import calibration_error
from ovczsl.inputs.data.scenes import Label
from ovczsl.inputs.questions import Box

# AP counts things down to the first score, and the calibration error down to the second.
LOW_SCORE = 0.02
LEAST_CALIBRATED = 0.1
BOX_FIGURES = ("ap50", "ap", "boxed", "box_precision", "calibration_error")
_MOST_OF_A_KIND = 100


class Found(NamedTuple):
    object: str
    score: float
    box: Box


class BoxedPhoto(NamedTuple):
    labels: Sequence[Label]
    crowds: Sequence[Label]
    found: Sequence[Found]


def box_figures(photos: Iterable[BoxedPhoto]) -> dict[str, float | None]:
    """Only photos whose things all have a box count. A thing found in a crowd is neither right nor wrong."""
    whole = [photo for photo in photos if all(label.box for label in [*photo.labels, *photo.crowds])]
    labelled = sum(len(photo.labels) for photo in whole)
    if not labelled:
        return dict.fromkeys(BOX_FIGURES)
    evaluation = _evaluated(whole)
    precision = evaluation.eval["precision"]  # By IoU first. It is -1 for a kind without labels.
    matches = [[one["dtScores"], one["dtMatches"][0] > 0, one["dtIgnore"][0]] for one in evaluation.evalImgs if one]
    scores, right, is_in_crowd = np.concatenate(matches, axis=1)
    scores, right = scores[is_in_crowd == 0], right[is_in_crowd == 0]
    shown, judged = scores >= DEFAULT_MIN_SCORE, scores >= LEAST_CALIBRATED
    return {
        "ap50": float(precision[0][precision[0] >= 0].mean()),
        "ap": float(precision[precision >= 0].mean()),
        "boxed": float(right[shown].sum() / labelled),
        "box_precision": float(right[shown].mean()) if shown.any() else None,
        "calibration_error": calibration_error(scores[judged], right[judged] > 0) if judged.any() else None,
    }


def _evaluated(photos: Sequence[BoxedPhoto]) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    kinds: dict[str, int] = {}
    true: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []

    def add(entries: list[dict[str, Any]], image: int, thing: Label | Found, **more: float) -> None:
        assert thing.box
        left, top, right, bottom = map(float, thing.box)  # Fractions will do, as stretching leaves an IoU as it is.
        entry = {"id": len(entries) + 1, "image_id": image, "category_id": kinds.setdefault(thing.object, len(kinds))}
        entries.append(entry | {"bbox": [left, top, right - left, bottom - top], "area": 1} | more)

    for image, photo in enumerate(photos):
        for label in photo.labels:
            add(true, image, label, iscrowd=0)
        for label in photo.crowds:
            add(true, image, label, iscrowd=1)
        for thing in photo.found:
            add(found, image, thing, score=thing.score)
    lists = {"images": [{"id": n} for n in range(len(photos))], "categories": [{"id": n} for n in kinds.values()]}
    with redirect_stdout(io.StringIO()):  # It prints its progress.
        sides = COCO(), COCO()
        for side, entries in zip(sides, (true, found), strict=True):
            side.dataset = lists | {"annotations": entries}
            side.createIndex()
        evaluation = COCOeval(*sides, "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [_MOST_OF_A_KIND]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation
