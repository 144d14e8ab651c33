"""The finder and the limit on things, by every way in."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

import ovczsl
from ovczsl.cli import app
from ovczsl.collection.tagging import files
from ovczsl.model.model import Model
from ovczsl.scenes.index import SceneIndex
from ovczsl.serving.answerer import Answerer
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.schemas import Question, SceneQuestion
from ovczsl.serving.settings import Settings
from tests.helpers import APPLE, ROOT, save_photo
from tests.toy import write_rows

WORDS = {"attributes": ["red", "blue"], "objects": ["Tea cup", "bag"]}
EXACT = {"device": "cpu", "precision": "fp32"}


@pytest.fixture
def answerer(folder, tmp_path):
    return Answerer(Settings(model=str(folder), store=tmp_path / "store", max_queue=2, **EXACT))


@pytest.fixture
def finders(monkeypatch):
    """Those that things are looked for with from now on."""
    asked = set()
    locate = SceneIndex.locate

    def noting(self, photo, question):
        asked.add(question.finder)
        return locate(self, photo, question)

    monkeypatch.setattr(SceneIndex, "locate", noting)
    return asked


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0
    return done.stdout


def test_every_way_in_passes_the_finder_on(folder, model, answerer, finders, tmp_path, empty_cache):
    (tmp_path / "words.json").write_text(json.dumps(WORDS))
    flags = ["--vocabulary", tmp_path / "words.json", "--model", folder, "--precision=fp32", "--finder=Patches"]
    rows = [[f"{n}.png", ["red", "blue"][n % 2], ["cup", "bag"][n // 2]] for n in range(4)]
    for seed in range(4):
        save_photo(tmp_path / f"photos/{seed}.png", seed)
    table = write_rows(tmp_path / "photos/labels.csv", [["image", "colour", "object"], *rows])
    for way in [
        lambda: ovczsl.describe(APPLE, WORDS, finder="patches", model=folder, **EXACT),
        lambda: list(model.describe_many([APPLE], WORDS, finder="patches")),
        lambda: answerer.describe(SceneQuestion(image=APPLE.read_bytes(), finder="patches", **WORDS)),
        lambda: run("describe", APPLE, *flags),
        lambda: run("index", tmp_path / "photos", "--out", tmp_path / "collection", *flags),
        lambda: run("tag", tmp_path / "photos", "--out", tmp_path / "tags.csv", "--describe", *flags),
        lambda: ovczsl.train(table.parent, tmp_path / "mine", model=folder, finder="patches", thin=True, device="cpu"),
    ]:
        finders.clear()
        way()
        assert finders == {"patches"}


def test_a_finder_that_cannot_work_is_refused(folder, tmp_path):
    photos = ovczsl.Collection.open(tmp_path / "collection", folder, **EXACT)
    for way, message in [
        (lambda: photos.update([APPLE], finder="patches"), "Add --vocabulary"),
        (lambda: photos.update([APPLE], vocabulary=WORDS, finder="owl"), "one of auto, detector, patches"),
        (lambda: photos.update([APPLE], vocabulary=WORDS, finder="detector"), "no detector"),
        (lambda: ovczsl.tag([APPLE], tmp_path / "tags.csv", finder="patches"), "Add --describe"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            way()
    photos.update([APPLE], vocabulary=WORDS)
    with pytest.raises(ovczsl.OvczslError, match="those of the finder 'auto'"):
        ovczsl.tag(tmp_path / "collection", tmp_path / "tags.csv", describe=True, finder="patches", **EXACT)


def test_a_collection_remembers_its_finder_and_renews_the_things_of_another(folder, tiny_detector, tmp_path):
    def encoded(detector=None, **settings):
        photos = ovczsl.Collection.open(tmp_path / "collection", folder, detector=detector, **EXACT)
        return photos.update([APPLE], vocabulary=WORDS, **settings).encoded

    assert [encoded(), encoded(finder="patches"), encoded(tiny_detector)] == [1, 0, 0]
    assert [encoded(finder="auto"), encoded(), encoded(finder="detector"), encoded()] == [1, 0, 1, 0]
    assert encoded("none", finder="auto") == 1


def test_a_released_collection_is_searched_and_tagged_without_the_detector(tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "detector", lambda _: pytest.fail("the detector was loaded"))
    path = shutil.copytree(ROOT / "tests/stored/v2/collection", tmp_path / "collection")
    model = shutil.copytree(ROOT / "tests/stored/v1/pretrained", tmp_path / "model")
    hits = ovczsl.Collection.open(path, model, **EXACT).search(attribute="red", object="ice")
    assert hits and all(hit.box for hit in hits)
    summary = ovczsl.tag(path, tmp_path / "tags.jsonl", describe=True, model=model, **EXACT)
    assert summary.photos - summary.errors == len(hits)


@pytest.mark.parametrize(
    ("first", "refused", "accepted"),
    [
        ({}, [{"finder": "patches"}, {"finder": "detector"}, {"detector": "none"}], {}),
        ({"finder": "patches"}, [{"finder": "detector"}], {"finder": "auto"}),
    ],
)
def test_a_killed_job_goes_on_only_as_it_began(
    first, refused, accepted, folder, tiny_detector, tmp_path, monkeypatch, finders
):
    photos = [APPLE, ROOT / "examples/scene.png"]

    def tag(**settings):
        settings = {"describe": True, "model": folder, "detector": tiny_detector} | EXACT | settings
        return ovczsl.tag(photos, tmp_path / "tags.jsonl", WORDS, **settings)

    records = iter([files.record, lambda *_: 1 / 0])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(files, "record", lambda *arguments: next(records)(*arguments))
        tag(**first)
    for settings in refused:
        with pytest.raises(ovczsl.OvczslError, match="another finder or detector"):
            tag(**settings)
    assert tag(**accepted).photos == 2
    assert finders == {first.get("finder", "auto")}


def test_things_are_counted_by_object(model):
    scene = model.describe(APPLE, WORDS, known=["tea cup", "bag", "tea cup"])
    assert [scene.count(word) for word in (" TEA  cup", "bag", "kite")] == [2, 1, 0]
    assert (scene.count(scene[1]), scene.truncated, list(scene.to_dict())) == (1, False, ["things"])


def test_past_the_limit_the_surest_are_kept_and_the_answer_says_so(folder, model, answerer, monkeypatch):
    whole = model.describe(APPLE, WORDS, min_score=0)
    monkeypatch.setattr("ovczsl.scenes.results.MAX_THINGS", 1)
    scene = model.describe(APPLE, WORDS, min_score=0)
    assert (scene.things, scene.truncated, scene.to_dict()["truncated"]) == (whole[:1], True, True)
    assert answerer.describe(SceneQuestion(image=APPLE.read_bytes(), min_score=0, **WORDS)) == scene.to_dict()
    flags = ["-a", "red", "-o", "cup,bag", "--model", folder, "--precision=fp32", "--min-score=0"]
    assert "has more things" in run("describe", APPLE, *flags)


def test_a_server_keeps_answering_while_its_detector_loads(answerer, monkeypatch):
    has_begun = threading.Event()
    may_end = threading.Event()
    monkeypatch.setattr(Model, "detector", lambda _: None if has_begun.set() or may_end.wait(60) else 1 / 0)
    asked = {"image": APPLE.read_bytes(), **WORDS}
    assert answerer.predict(Question(**asked))["predictions"] and not has_begun.is_set()
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(answerer.describe, SceneQuestion(**asked))
        has_begun.wait(60)
        with pytest.raises(Refusal) as refused:
            answerer.describe(SceneQuestion(**asked))
        assert (refused.value.status, refused.value.code) == (503, "detector_loading")
        assert answerer.predict(Question(**asked))["predictions"]
        by_patches = answerer.describe(SceneQuestion(finder="patches", **asked))
        may_end.set()
        assert first.result() == by_patches
