from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

import ovczsl
from ovczsl.embeddings.detector import Detector
from ovczsl.inputs.questions import MAX_THINGS
from ovczsl.scenes.boxes import overlaps
from ovczsl.scenes.instances import instances_by, names_a_pair
from ovczsl.scenes.proposals import Proposals
from ovczsl.scenes.regions import overlap
from tests.helpers import APPLE, GROUPS, SCENE

FRUIT = {"attributes": ["red", "green"], "objects": ["apple", "banana", "blood orange", "red delicious"]}


def instances(boxes, objects, logits, pairs=(), are_known=False):
    logits = np.array(logits, np.float32)
    proposals = Proposals(np.array(boxes, np.float32), np.array(objects), {"logit": logits}, np.zeros_like(logits))
    return instances_by({"logit": 1}, proposals, np.isin(range(9), pairs), are_known)


@pytest.mark.parametrize("seed", range(5))
def test_no_two_things_clash_and_each_loser_lost_to_a_surer_thing(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 0.3, (80, 2))
    boxes = np.hstack([corners, corners + random.uniform(0.3, 0.6, (80, 2))]).astype(np.float32)
    objects, logits = random.integers(3, size=80), random.uniform(-5, 5, 80)
    expected = []
    for row in np.argsort(-logits):
        if all(overlap(boxes[row], boxes[n]) <= (0.5 if objects[row] == objects[n] else 0.7) for n in expected):
            expected.append(row)
    things = instances(boxes, objects, logits)
    assert np.array_equal(things.boxes, boxes[expected]) and np.array_equal(things.objects, objects[expected])
    assert overlaps(boxes, boxes)[3, 7] == pytest.approx(overlap(boxes[3], boxes[7]), abs=1e-6)


def test_known_objects_keep_a_box_that_they_share():
    boxes = [(0, 0, 1, 1)] * 2
    assert instances(boxes, [0, 1], [1, 2]).objects.tolist() == [1]
    assert instances(boxes, [0, 1], [-9, 2], are_known=True).objects.tolist() == [1, 0]


def test_shoes_are_one_thing_and_a_shoe_is_each():
    boxes = [(0, 0, 0.125, 0.25), (0.125, 0, 0.25, 0.25), (0.75, 0.75, 0.875, 1)]
    assert instances(boxes, [0] * 3, [2, 1, 1], pairs=[0]).boxes.tolist() == [[0, 0, 0.25, 0.25], list(boxes[2])]
    assert len(instances(boxes, [0] * 3, [2, 1, 1]).boxes) == 3
    assert list(map(names_a_pair, ["Running Shoes", "Flip_Flops", "shoe", "shoes rack"])) == [True, True, False, False]


def test_trained_heads_decide_between_two_names_of_a_box():
    logits = np.array([2, 1], np.float32)
    proposals = Proposals(np.array([(0, 0, 1, 1)] * 2, np.float32), np.arange(2), {"logit": logits}, 0 * logits)
    taught = replace(proposals, learnt=np.array([-1, 1], np.float32))
    assert [instances_by({"logit": 1}, one, np.zeros(2, bool)).objects.tolist() for one in (proposals, taught)] == [
        [0],
        [1],
    ]


@pytest.fixture
def detecting(folder, tiny_detector):
    with pytest.MonkeyPatch.context() as patch:
        # A model with random weights cannot tell that the words are English.
        patch.setattr("ovczsl.scenes.locators.foreignness", lambda *_: 0)
        yield ovczsl.Recognizer.load(folder, "cpu", "fp32", detector=tiny_detector)


@pytest.mark.parametrize("finder", ["auto", "detector"])
def test_known_objects_take_the_detectors_boxes_in_their_order(detecting, model, finder):
    known = ["bag", "shirt", "bag"]
    scene = detecting.describe(SCENE, GROUPS, known=known, finder=finder)
    assert [thing.object for thing in scene] == known
    assert scene[0].box != model.describe(SCENE, GROUPS, known=known)[0].box


def test_a_higher_min_score_only_leaves_things_out(detecting):
    scene = detecting.describe(SCENE, GROUPS, min_score=0, finder="detector")
    assert 1 < len(scene) <= MAX_THINGS
    middle = scene[len(scene) // 2].score
    higher = detecting.describe(SCENE, GROUPS, min_score=middle, finder="detector")
    assert [(thing.object, thing.box) for thing in higher] == [(t.object, t.box) for t in scene if t.score >= middle]


def test_patches_boxes_and_predict_never_run_the_detector(detecting, model, monkeypatch):
    monkeypatch.setattr(Detector, "look_at", lambda *_: pytest.fail("The detector ran."))
    for question in [{"finder": "patches", "min_score": 0}, {"boxes": [(0, 0, 0.5, 0.5)]}]:
        assert detecting.describe(SCENE, GROUPS, **question) == model.describe(SCENE, GROUPS, **question)
    assert detecting.predict(SCENE, GROUPS) == model.predict(SCENE, GROUPS)


def test_the_finder_detector_needs_one(model):
    with pytest.raises(ovczsl.OvczslError, match="needs a detector"):
        model.describe(SCENE, GROUPS, finder="detector")


@pytest.mark.default_model
def test_three_apples_are_three_things_whatever_else_the_words_hold(users_cache):
    photo = Image.new("RGB", (768, 512), "white")
    for place in [(10, 20), (280, 250), (540, 40)]:
        photo.paste(ImageOps.pad(Image.open(APPLE).convert("RGB"), (220, 220), color="white"), place)
    scene = ovczsl.describe(photo, FRUIT)
    assert len(scene) == 3 and {thing.object for thing in scene} <= {"apple", "red delicious"}
    assert sorted(round(3 * (thing.box[0] + thing.box[2]) / 2 - 0.5) for thing in scene) == [0, 1, 2]
    assert not ovczsl.describe(photo, {"attributes": ["red"], "objects": ["giraffe", "bus", "laptop"]})


@pytest.mark.default_model
def test_words_that_the_detector_cannot_read_still_find_their_things(users_cache):
    scene = ovczsl.describe(APPLE, {"attributes": ["红色", "绿色"], "objects": ["苹果", "香蕉", "汽车"]})
    assert [thing.object for thing in scene] == ["苹果"]
