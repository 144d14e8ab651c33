import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import ovczsl
from ovczsl.embeddings.values import Embeddings, Located, Picture
from ovczsl.fitted import BINDING, SCENES
from ovczsl.inputs.questions import WHOLE_PHOTO, Question
from ovczsl.model import binding
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.scoring.ranking import Ranking
from ovczsl.scoring.search import BestPairs
from tests.helpers import APPLE, GROUPS, ROOT, SCENE, scores

COLOURS, THINGS = ["red", "blue", "green"], ["coal", "snow", "grass", "sky"]
LISTS = {"attributes": COLOURS, "objects": THINGS}
FORMS = {
    "lists": LISTS,
    "pairs": {"pairs": [["red", "coal"], ["blue", "coal"], ["red", "snow"], ["green", "snow"], ["blue", "sky"]]},
    "all bound": {"attributes": COLOURS, "objects": THINGS[:2], "exclude": [["red", "snow"]]},
    "groups": {
        "attributes": {"warm": COLOURS[:1], "cold": COLOURS[1:]},
        "objects": THINGS,
        "applies_to": {"warm": ["coal"]},
    },
    "read_as": LISTS | {"read_as": {"red": ["red", "pink"], "snow": ["snow", "ice"]}},
}


@pytest.fixture(scope="module")
def loaded(folder):
    return Model.load(folder, LoadOptions("cpu", "fp32"))


@pytest.fixture
def finds_everything(monkeypatch):
    """A tiny model's patches show nothing in particular."""
    monkeypatch.setattr(BINDING, "sure_match", 2)
    monkeypatch.setattr(SCENES, "presence_bias", 60)
    monkeypatch.setattr(SCENES, "subject_share", 2)


def check_against_brute_force(model, words):
    pictures = np.random.default_rng(0).integers(256, size=(3, 4, 4, 3), dtype=np.uint8)
    whole, *own = (model.images.embed_one(picture).vectors for picture in pictures)
    vectors = dict(zip(THINGS, own, strict=False))
    things = [Located(word.upper(), 0.9, WHOLE_PHOTO, vector[0]) for word, vector in vectors.items()]
    things += [
        Located(word, score, WHOLE_PHOTO, whole[0]) for word, score in [("coal", 0.6), ("kite", 1), ("sky", 0.1)]
    ]
    predict = model.predictor(words, 1000)
    [before], [result] = predict(Embeddings(whole)), predict(Embeddings(whole, things=[things]))

    expected = {}
    for thing in before.objects:
        [alone] = predict(Embeddings(vectors.get(thing.name, whole)))
        its = {pair: score for pair, score in scores(alone).items() if pair[1] == thing.name}
        expected |= {pair: thing.score * score / sum(its.values()) for pair, score in its.items()}
    assert len(result) == len(words) and scores(result) == pytest.approx(expected, rel=1e-4)
    assert scores(result) != pytest.approx(scores(before), rel=1e-4)
    assert [pair.score for pair in result] == sorted(scores(result).values(), reverse=True)
    assert result.objects == before.objects and result.match == max(before.match, 0.9)
    for word in result.attributes:
        assert word.score == pytest.approx(sum(pair.score for pair in result if pair.attribute == word.name))
    assert list(model.predictor(words, 2)(Embeddings(whole, things=[things]))[0]) == list(result[:2])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("encoding", "in_bulk"), [("words", 99), ("words", 0), ("phrases", 99), ("phrases", 0)])
def test_each_object_shares_its_probability_by_its_own_vector(folder, monkeypatch, form, encoding, in_bulk):
    for module in ("indexes", "held"):
        monkeypatch.setattr(f"ovczsl.scoring.{module}.MOST_PAIRS_IN_BULK", in_bulk)
    model = Model.load(folder, LoadOptions("cpu", "fp32", encoding))
    check_against_brute_force(model, ovczsl.Vocabulary.load(FORMS[form]))


@pytest.mark.parametrize("name", ["adapter", "compcos"])
def test_trained_heads_apply_to_a_bound_object(name, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/v1" / name, tmp_path / name)
    check_against_brute_force(Model.load(folder, LoadOptions("cpu", "fp32")), ovczsl.Vocabulary(COLOURS, THINGS[:2]))


@pytest.mark.usefixtures("finds_everything")
def test_predict_reads_the_patches_that_describe_reads(loaded):
    words = ovczsl.Vocabulary(COLOURS, GROUPS["objects"])
    [result] = loaded.predictor(words, 9)(loaded.images.embed_one(SCENE))
    without_crops = replace(loaded.scene_images.embed_one(SCENE), pictures=None)
    question = Question(words.objects, finder="patches")
    things = loaded.scenes(words).describe(without_crops, question)
    of_objects = {word.name: word.score for word in result.objects}
    expected = {
        (word.name, thing.object): of_objects[thing.object] * word.score
        for thing in things
        for word in thing.attributes["attribute"]
    }
    assert scores(result) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("squares", "match", "best_object", "expected"),
    [
        (1, 0.9, 0.5, False),
        (1, 0.1, 1, True),
        (1, 0.001, 1, False),
        (2, 0.001, 1, True),
        (0, 0.001, 1, True),
        (2, 0.9, 1, True),
        (2, 0.999, 1, False),
        (0, 0.9, 0.5, True),
        (0, 0.9, 0.99, False),
        (0, 0.999, 0.5, False),
    ],
)
def test_which_photos_get_a_second_look(squares, match, best_object, expected):
    noise = np.random.default_rng(0).integers(256, size=(28, 28, 3), dtype=np.uint8)
    picture = Image.new("RGB", (224, 224), "white") if squares else Image.fromarray(noise).resize((224, 224))
    for left in [20, 140][:squares]:
        ImageDraw.Draw(picture).rectangle((left, 80, left + 60, 140), "red")
    whole = Ranking(BestPairs(None, None, None, np.array([best_object, 1 - best_object])), match)
    assert binding.needs_second_look(Picture(np.asarray(picture)), whole) == expected


@pytest.mark.usefixtures("finds_everything")
def test_only_the_leading_objects_of_a_long_list_are_sought(loaded, monkeypatch):
    monkeypatch.setattr("ovczsl.inputs.questions.MAX_OBJECTS", 2)
    monkeypatch.setattr(binding, "_MOST_SOUGHT", 2)
    predict, photo = loaded.predictor(ovczsl.Vocabulary.load(LISTS), 12), loaded.images.embed_one(SCENE)
    [result], [whole] = predict(photo), predict(Embeddings(photo.vectors))
    before = scores(whole)
    changed = {pair[1] for pair, score in scores(result).items() if score != pytest.approx(before[pair], rel=1e-4)}
    assert changed == {word.name for word in whole.objects[:2]}


@pytest.mark.default_model
@pytest.mark.usefixtures("users_cache")
def test_the_trousers_of_the_example_are_blue():
    result = ovczsl.predict(SCENE, {"attributes": COLOURS, "objects": GROUPS["objects"]}, 9)
    colours = {pair.object: pair.attribute for pair in reversed(result)}
    assert colours == {"shirt": "red", "trousers": "blue", "bag": "green"} and result.match > 0.9


def test_a_photo_of_one_thing_opens_no_patch_graph(folder, monkeypatch):
    opened = []
    monkeypatch.setattr(binding, "POOR_MATCH", 0)
    monkeypatch.setattr(BINDING, "sure_match", 2)
    monkeypatch.setattr("ovczsl.model.model.open_patch_encoder", lambda *given: opened.append(given))
    model = Model.load(folder, LoadOptions("cpu", "fp32"))
    predict = model.predictor(ovczsl.Vocabulary.load(LISTS), 5)
    predict(model.images.embed_one(APPLE))
    assert not opened
    # None is also what a model that cannot localise gives.
    photo = model.images.embed_one(SCENE)
    assert predict(photo) == predict(replace(photo, pictures=None)) and opened


@pytest.mark.usefixtures("finds_everything")
def test_tagged_files_get_the_answer_of_predict(folder, model, tmp_path):
    ovczsl.tag([SCENE], tmp_path / "tags.jsonl", LISTS, model=folder, device="cpu", precision="fp32", top_k=5)
    row, expected = json.loads((tmp_path / "tags.jsonl").read_text()), model.predict(SCENE, LISTS)
    assert scores(ovczsl.Prediction(**pair) for pair in row["predictions"]) == pytest.approx(scores(expected), rel=1e-3)
    assert row["match"] == pytest.approx(expected.match)
