"""The real default model, end to end."""

import csv

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw

import ovczsl
from ovczsl.arrays import cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.export.download import find_checkpoint
from ovczsl.export.references import open_checkpoint, original_of
from ovczsl.formats.folder.names import PINNED_REVISIONS
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.scenes.regions import overlap
from tests.helpers import APPLE, GROUPS, SCENE, real_data, run_cli

pytestmark = [pytest.mark.default_model, pytest.mark.usefixtures("users_cache")]

FRUIT = {"attributes": ["fresh", "rotten"], "objects": ["apple", "banana", "orange"]}
FASHION = {"attributes": ["black", "blue", "white"], "objects": ["shirt", "shoes", "watch"]}


def test_the_readme_example():
    done = run_cli("predict", APPLE)
    assert done.stdout.splitlines()[3].split()[:2] == ["red", "apple"]


@pytest.mark.parametrize(
    ("attributes", "objects"),
    [
        (["verde", "Roja"], ["coche", "manzana"]),
        (["绿色", "红色"], ["汽车", "苹果"]),
        (["Faux.Fur", "RED"], ["coffee cup", "Apple"]),
    ],
)
def test_words_in_any_language(attributes, objects):
    best = ovczsl.predict(APPLE, {"attributes": attributes, "objects": objects})[0]
    assert (best.attribute, best.object) == (attributes[1], objects[1])


def test_phrases_read_a_foreign_word_that_is_also_an_english_one():
    best = ovczsl.predict(APPLE, {"attributes": ["grün", "rot"], "objects": ["Auto", "Apfel"]}, encoding="phrases")[0]
    assert (best.attribute, best.object) == ("rot", "Apfel")


def test_match_tells_fitting_words_from_others():
    assert ovczsl.predict(APPLE, FASHION).match < 0.5 < ovczsl.predict(APPLE, FRUIT).match


def test_embeddings_equal_the_original_model():
    pinned = {"pretrained_model_name_or_path": DEFAULT_MODEL, "revision": PINNED_REVISIONS[DEFAULT_MODEL]}
    inputs = transformers.AutoProcessor.from_pretrained(**pinned)(
        text=["grün coffee cup"], images=Image.open(APPLE), padding="max_length", max_length=64, return_tensors="pt"
    )
    with torch.no_grad():
        original = transformers.AutoModel.from_pretrained(**pinned)(**inputs)
    for precision, lowest in [("fp32", 0.9999), ("auto", 0.98)]:
        model = Model.load(DEFAULT_MODEL, LoadOptions(precision=precision, encoding="phrases"))
        text, _ = model.scorer.pair_vectors(ovczsl.Vocabulary(["Grün"], ["coffee cup"]))
        assert cosines(model.images.embed_one(APPLE).vectors, original.image_embeds.numpy()) > lowest
        assert cosines(text, original.text_embeds.numpy()) > lowest


def test_the_stored_reference_is_the_original_models():
    folder = find_checkpoint(DEFAULT_MODEL)
    (read, stored), (loaded, original) = open_checkpoint(folder), original_of(folder)
    assert cosines(np.concatenate(stored), np.concatenate(original)).min() > 0.99999
    assert (read.text_window, read.preprocessing) == (loaded.text_window, loaded.preprocessing)


@pytest.mark.parametrize(
    ("words", "lowest"),
    [(FRUIT, 0.9), ({"attributes": ["frisch", "verfault"], "objects": ["Apfel", "Banane", "Orange"]}, 0.8)],
    ids=["English", "German"],
)
def test_real_photos_are_named(words, lowest):
    folder = real_data("fruit")
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))[:40]
    results = list(ovczsl.Recognizer.load().predict_many((folder / row["image"] for row in rows), words))
    names = {english: word for side in FRUIT for english, word in zip(FRUIT[side], words[side], strict=True)}
    right = [
        (r[0].attribute, r[0].object) == (names[row["attribute"]], names[row["object"]])
        for r, row in zip(results, rows, strict=True)
    ]
    assert np.mean(right) >= lowest
    assert np.mean([result.match > 0.5 for result in results]) >= 0.95


def best_of(scene):
    from_the_left = sorted(scene, key=lambda thing: thing.box)
    return [(next(iter(thing.attributes.values()))[0].name, thing.object) for thing in from_the_left]


def test_each_thing_gets_its_own_colour_and_box():
    words = GROUPS | {"objects": ["shirt", "trousers", "handbag", "hat"]}
    drawn = [(0.04, 0.08, 0.38, 0.61), (0.42, 0.12, 0.63, 0.91), (0.71, 0.4, 0.96, 0.86)]
    for scene in (ovczsl.describe(SCENE, words), ovczsl.describe(SCENE, words, boxes=drawn)):
        assert best_of(scene) == [("red", "shirt"), ("blue", "trousers"), ("green", "handbag")]
        assert min(map(overlap, sorted(thing.box for thing in scene), drawn)) > 0.5
    assert not ovczsl.describe(APPLE, FASHION)


@pytest.mark.parametrize("second", ["triangle", "circle"])
def test_two_shapes_are_two_things(second):
    pen = ImageDraw.Draw(picture := Image.new("RGB", (448, 300), "white"))
    pen.circle((112, 150), 75, "red")
    pen.regular_polygon((336, 160, 85), 3 if second == "triangle" else 200, fill="blue")
    scene = ovczsl.describe(picture, {"attributes": ["red", "green", "blue"], "objects": ["circle", "triangle"]})
    assert best_of(scene) == [("red", "circle"), ("blue", second)]
