import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ovczsl
from ovczsl.inputs.questions import Question
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.helpers import APPLE, GROUPS, ROOT, SCENE, encoded, run_cli, scores

STORED = ROOT / "tests/stored/v1"


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_a_scene_has_its_promised_shape(folders, family):
    settings = {"model": folders[family], "precision": "fp32"}
    scene = ovczsl.describe(SCENE, GROUPS, min_score=0, **settings)
    assert {thing.object for thing in scene} == set(GROUPS["objects"])
    assert [thing.score for thing in scene] == sorted((thing.score for thing in scene), reverse=True)
    for thing in scene:
        left, top, right, bottom = thing.box
        assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1 and 0 <= thing.score <= 1
        assert list(thing.attributes) == (["colour", "sleeves"] if thing.object == "shirt" else ["colour"])
        for group, ranking in thing.attributes.items():
            assert sorted(word.name for word in ranking) == sorted(GROUPS["attributes"][group])
            assert sum(word.score for word in ranking) == pytest.approx(1)
    middle = scene[1].score
    assert list(ovczsl.describe(SCENE, GROUPS, min_score=middle, **settings)) == [t for t in scene if t.score >= middle]
    assert json.loads(json.dumps(scene.to_dict()))["things"][0]["box"] == list(scene[0].box)


def test_known_objects_and_boxes_are_answered_in_their_order(model):
    known, boxes = ["BAG", "shirt", "bag"], [(0, 0, 0.5, 0.5), (0.5, 0.5, 1, 1), (0.3, 0.3, 0.301, 0.301)]
    assert [thing.object for thing in model.describe(SCENE, GROUPS, known=known, min_score=1)] == [
        "bag",
        "shirt",
        "bag",
    ]
    assert [thing.box for thing in model.describe(SCENE, GROUPS, boxes=np.array(boxes))] == boxes
    both = model.describe(SCENE, GROUPS, known=known, boxes=boxes)
    assert [(thing.object, thing.box) for thing in both] == list(zip(["bag", "shirt", "bag"], boxes, strict=True))
    assert both[0].attributes != both[2].attributes
    assert not model.describe(SCENE, GROUPS, boxes=[]) and not model.describe(SCENE, GROUPS, known=[])
    without_objects = {name: GROUPS[name] for name in ("attributes", "applies_to")}
    assert [list(thing.attributes) for thing in model.describe(SCENE, without_objects, known=["kite"])] == [["colour"]]


@pytest.mark.parametrize("name", ["pretrained", "adapter", "finetune", "compcos", "epica"])
def test_a_released_folder_describes_with_the_logits_that_predict_gives_a_vector(name, tmp_path):
    folder, photo = shutil.copytree(STORED / name, tmp_path / name), STORED / "photos/1.png"
    model = Model.load(folder, LoadOptions("cpu", "fp32"))
    words = ovczsl.Vocabulary({"warm": ["red", "pink"], "cold": ["blue", "green"]}, ["coal", "snow"])
    [found] = model.scenes(words).locate(model.scene_images.embed_one(photo), Question(("snow",)))
    [thing] = ovczsl.describe(photo, words, known=["snow"], model=folder, device="cpu", precision="fp32")
    for group, pair in [("warm", ["red", "pink"]), ("cold", ["blue", "green"])]:
        [ranking] = model.pairs(ovczsl.Vocabulary(pair, ["snow"])).rank(found.vector[None], 1)
        expected = dict(zip(pair, ranking.best.attribute_scores, strict=True))
        assert {word.name: word.score for word in thing.attributes[group]} == pytest.approx(expected, abs=1e-4)
    assert model.can_localise == (name not in {"compcos", "epica"})
    if not model.can_localise:
        assert thing.box == (0, 0, 1, 1)
        with pytest.raises(ovczsl.OvczslError, match="takes no boxes"):
            ovczsl.describe(photo, words, boxes=[(0, 0, 1, 1)], model=folder, device="cpu", precision="fp32")


def test_a_photos_things_do_not_depend_on_its_batch(folder):
    model = Model.load(folder, LoadOptions("cpu", "int8"))
    index, encoder = model.scenes(ovczsl.Vocabulary.load(GROUPS)), model.scene_images
    pictures = [encoder.picture(photo) for photo in (APPLE, SCENE)]
    alone, together = (
        index.locate([*encoder.embed(batch)][-1], Question(min_score=0)) for batch in (pictures[1:], pictures)
    )
    assert [(one.object, one.box) for one in alone] == [(one.object, one.box) for one in together]
    assert np.allclose([one.vector for one in alone], [one.vector for one in together], atol=1e-5)


def test_many_photos_and_their_errors(model):
    first, bad, last = model.describe_many([SCENE, b"no", APPLE], GROUPS, min_score=0, return_errors=True)
    assert [first, last] == [model.describe(photo, GROUPS, min_score=0) for photo in (SCENE, APPLE)]
    assert isinstance(bad, ovczsl.ImageError)
    with pytest.raises(ovczsl.ImageError, match="several"):
        model.describe_many(SCENE, GROUPS)


def test_boxes_are_of_the_upright_photo_which_is_drawn_after_its_file_is_closed(model):
    upright, exif = Image.open(SCENE), Image.Exif()
    exif[0x0112] = 6
    with io.BytesIO(encoded(upright.rotate(90, expand=True), "PNG", exif=exif)) as file:
        scene = model.describe(file, GROUPS, boxes=[(0.5, 0.5, 0.75, 0.9)])
    assert scene == model.describe(upright, GROUPS, boxes=[(0.5, 0.5, 0.75, 0.9)])
    changed = (np.asarray(scene.draw()) != np.asarray(upright)).any(axis=2)
    assert changed[250, 320] and changed[250, 480] and not changed[250, 400] and not changed[:, :300].any()


@pytest.mark.usefixtures("whole_photo")
def test_a_word_gets_the_sum_of_its_readings(model):
    spelt_out = {"attributes": ["red", "maroon", "blue"], "objects": ["shirt", "bag", "purse"]}
    spelt_out["exclude"] = [("blue", "bag"), ("blue", "purse")]
    coded = {"attributes": ["R", "blue"], "objects": ["shirt", "B"], "exclude": [("blue", "B")]}
    coded["read_as"] = {"r": ["red", "maroon"], "B": ["bag", "purse"]}
    expected, owner = {}, {"red": "R", "maroon": "R", "bag": "B", "purse": "B"}
    for pair, score in scores(model.predict(APPLE, spelt_out, 99)).items():
        pair = tuple(owner.get(word, word) for word in pair)
        expected[pair] = expected.get(pair, 0) + score
    assert scores(model.predict(APPLE, coded, 99)) == pytest.approx(expected)
    listed = {"pairs": list(expected), "read_as": coded["read_as"]}
    assert scores(model.predict(APPLE, listed, 99)) == pytest.approx(expected, abs=1e-5)
    one, other = ({"attributes": words["attributes"]} for words in (spelt_out, coded))
    plain = {word.name: word.score for word in model.describe(APPLE, one, known=["hat"])[0].attributes["attribute"]}
    [thing] = model.describe(APPLE, other | {"read_as": {"R": ["red", "maroon"]}}, known=["hat"])
    assert {word.name: word.score for word in thing.attributes["attribute"]}["R"] == pytest.approx(1 - plain["blue"])


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"boxes": [(10, 20, 200, 300)]}, "not as pixels"),
        ({"boxes": [(0.5, 0, 0.5, 1)]}, "is empty"),
        ({"boxes": [(0, 0, float("nan"), 1)]}, "leaves the photo"),
        ({"boxes": (0, 0, 1, 1)}, "not four numbers"),
        ({"boxes": [("0", "0", "1", "1")]}, "not four numbers"),
        ({"boxes": "0,0,1,1"}, "list of boxes"),
        ({"boxes": [(0, 0, 1, 1)] * 101}, "limit of 100"),
        ({"known": ["shirt"], "boxes": []}, "a box for each"),
        ({"known": "shirt"}, "must be a list"),
        ({"known": [" "]}, "empty word"),
        ({"known": [7]}, "not text"),
        ({"known": ["shrit"]}, "'shrit', which is not among the objects"),
        ({"min_score": 50}, "from 0 to 1"),
        ({"vocabulary": {"attributes": ["red"], "objects": list(map(str, range(2001)))}}, "limit of 2,000"),
        ({"vocabulary": {"attributes": {str(n): ["red"] for n in range(51)}, "objects": ["bag"]}}, "limit of 50"),
    ],
)
def test_bad_questions(model, question, message):
    with pytest.raises(ovczsl.OvczslError, match=message):
        model.describe(SCENE, **{"vocabulary": GROUPS} | question)


@pytest.mark.slow
def test_the_command(folder, model, tmp_path):
    flags = ["--model", folder, "--precision", "fp32", "--group", "colour=red,blue", "--group", "size=big,small"]
    done = run_cli("describe", SCENE, "gone.png", *flags, "--known", "bag,hat", "--json", "--draw", tmp_path / "drawn")
    words = {"attributes": {"colour": ["red", "blue"], "size": ["big", "small"]}}
    good, bad = map(json.loads, done.stdout.splitlines())
    assert good == {"image": str(SCENE), **model.describe(SCENE, words, known=["bag", "hat"]).to_dict()}
    assert (done.returncode, bad["error"]["code"]) == (1, "bad_image")
    assert [path.name for path in (tmp_path / "drawn").iterdir()] == ["1-scene.png"]
    rows = [line.split()[:2] for line in run_cli("describe", SCENE, *flags, "--known", "bag,hat").stdout.splitlines()]
    assert ["1", "bag"] in rows and ["2", "hat"] in rows
    assert "Nothing found" in run_cli("describe", SCENE, *flags, "-o", "bag", "--min-score", "1").stdout
