"""How often `describe` finds what is not there, on photos that `fit_finders` has not seen."""

import random
from functools import partial

import numpy as np

from benchmarks.fit_finders import all_photos, asked_but_absent, objects_of
from ovczsl import Vocabulary
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL
from ovczsl.embeddings.values import Embeddings, Located
from ovczsl.evaluation.boxes import LEAST_CALIBRATED
from ovczsl.evaluation.confidence import calibration_error
from ovczsl.inputs.questions import Question
from ovczsl.model.model import Model

PHOTOS = {"coco": slice(200, 300), "street": slice(251, 351), "fruit": slice(50, 150)}


def things_of(model: Model, photo: Embeddings, objects: list[str], min_score: float) -> list[Located]:
    locator = model.locator(Vocabulary(["plain"], objects))
    return locator.locate(photo.patches[0], photo.pictures[0], None, Question(min_score=min_score))


def main() -> None:
    model = Model.load(DEFAULT_MODEL)
    choice = random.Random(1)
    for name, part in PHOTOS.items():
        are_empty, have_two_kinds, answers = [], [], []
        for path, labels in all_photos(name)[part]:
            photo = model.scene_images.embed_one(path)
            things_among = partial(things_of, model, photo)
            are_empty.append(not things_among(choice.sample(asked_but_absent(name, labels), 10), DEFAULT_MIN_SCORE))
            if name == "fruit":
                things = things_among(objects_of(name), LEAST_CALIBRATED)
                have_two_kinds.append(len({thing.object for thing in things if thing.score >= DEFAULT_MIN_SCORE}) > 1)
                # These photos have no boxes, so only the surest thing of each kind can be judged.
                surest = {thing.object: thing.score for thing in reversed(things)}
                answers += [(score, word == labels[0].object) for word, score in surest.items()]
        print(f"{name}: no thing for ten absent objects in {np.mean(are_empty):.0%} of the photos", flush=True)
        if answers:
            error = calibration_error(*map(np.array, zip(*answers, strict=True)))
            print(f"{name}: a second kind in {np.mean(have_two_kinds):.0%}, calibration error {error:.3f}")


if __name__ == "__main__":
    main()
