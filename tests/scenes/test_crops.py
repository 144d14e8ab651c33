import numpy as np
import pytest
from PIL import Image

import ovczsl
from ovczsl.embeddings.values import Located
from ovczsl.fitted import CROPS
from ovczsl.inputs.questions import Question
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.scenes import crops
from tests.helpers import GROUPS, SCENE

SMALL, LARGE = (0.25, 0.25, 0.375, 0.375), (0.05, 0.05, 0.95, 0.95)


@pytest.fixture(scope="module")
def tiny(folder):
    return Model.load(folder, LoadOptions("cpu", "int8"))


def vectors(model, photo, boxes):
    found = model.scenes(ovczsl.Vocabulary.load(GROUPS)).locate(photo, Question(("bag",) * len(boxes), tuple(boxes)))
    return np.array([thing.vector for thing in found])


def test_a_small_thing_is_mixed_with_its_crop_and_a_large_one_is_not(tiny, monkeypatch):
    monkeypatch.setattr(CROPS, "crop_margin", 0.25)
    picture = Image.open(SCENE).convert("RGB").resize((640, 320))
    photo = tiny.scene_images.embed_one(picture)
    small, large = vectors(tiny, photo, [SMALL, LARGE])
    one_pass = vectors(tiny, type(photo)(photo.vectors, photo.patches), [SMALL, LARGE])
    [crop] = vectors(
        tiny, tiny.scene_images.embed_one(picture.crop((140, 70, 260, 130))), [(1 / 6, 1 / 6, 5 / 6, 5 / 6)]
    )
    mixed = CROPS.crop_weight * crop + (1 - CROPS.crop_weight) * one_pass[0]
    assert small == pytest.approx(mixed / np.linalg.norm(mixed), abs=1e-5)
    assert np.array_equal(large, one_pass[1])


def test_a_things_vector_does_not_depend_on_the_other_crops(tiny):
    photo = tiny.scene_images.embed_one(SCENE)
    boxes = [SMALL, (0, 0, 0.1, 0.2), (0.9999, 0.9999, 1, 1), SMALL]
    alone = np.concatenate([vectors(tiny, photo, [box]) for box in boxes])
    assert vectors(tiny, photo, boxes) == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    ("are_given", "count", "cropped"),
    [(False, 40, range(40 - crops.MOST_FOUND, 40)), (False, 12, [10, 11]), (True, 40, range(crops.MOST_GIVEN))],
)
def test_the_budget_goes_to_the_surest_things_or_the_smallest_boxes(tiny, monkeypatch, are_given, count, cropped):
    encoder = tiny.scene_images
    photo = encoder.embed_one(SCENE)
    things = [Located("bag", n / 40, (0, 0, 0.1, 0.1 + n / 400), photo.vectors[0]) for n in range(count)]
    batches, embed = [], encoder.embed
    monkeypatch.setattr(encoder, "embed", lambda pictures: batches.append(len(pictures)) or embed(pictures))
    after = crops.with_crops(tiny.locator(ovczsl.Vocabulary.load(GROUPS)), photo.pictures[0], things, are_given)
    assert [thing[:3] for thing in after] == [thing[:3] for thing in things]
    assert [n for n in range(count) if after[n] is not things[n]] == list(cropped)
    assert batches == [len(cropped)]
