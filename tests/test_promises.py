"""What a release stored keeps opening."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ovczsl
from ovczsl.evaluation.scenes import evaluate_scenes
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.research import run
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.training.registry import METHODS
from tests import toy
from tests.helpers import assert_still_holds

STORED = Path(__file__).with_name("stored")
WORDS = ovczsl.Vocabulary(["red", "Pink"], ["coal", "ice"], exclude=[("Pink", "coal")])
EXACT = {"device": "cpu", "precision": "fp32"}


@pytest.fixture(autouse=True)
def _in_a_copy_of_version_1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v1", tmp_path / "v1"))


@pytest.mark.parametrize("name", ["pretrained", "adapter", "finetune", "compcos", "epica"])
@pytest.mark.usefixtures("whole_photo")
def test_a_stored_model_gives_its_answer(name):
    result = ovczsl.predict("photos/1.png", WORDS, model=Path(name).absolute(), **EXACT)
    assert_still_holds(result.to_dict(), json.loads(Path("answers.json").read_text())[name])


@pytest.mark.parametrize("method", ["adapter", "finetune", "oadis", "le", "compcos", "epica"])
@pytest.mark.slow
def test_a_stored_checkpoint_resumes(method, monkeypatch):
    monkeypatch.setattr(run.Run, "export", lambda *_: None)
    Path("out/training").mkdir(parents=True)
    stored = RunCheckpoint.load(Path(f"checkpoints/{method}.safetensors").rename("out/training/checkpoint.safetensors"))
    model = METHODS[stored.recipe.method].completed(stored.recipe).model
    resumed = toy.train_by_epochs(
        Path("split"), stored.recipe.model_copy(update={"epochs": 4, "model": model}), Path("out")
    )
    assert resumed.history[:-1] == stored.history
    assert len(stored.history) == 3


def test_a_stored_split_is_read_whole():
    photos = [
        [photo.path.name, *photo.pair, photo.phase] for photo in load_dataset("split").photos if photo.path.exists()
    ]
    assert sorted(photos) == sorted(toy.read_rows(Path("split/labels.csv"))[1:])


@pytest.mark.parametrize("name", ["lists", "pairs"])
def test_a_stored_vocabulary_has_its_pairs(name):
    assert sorted(VocabularyStore(Path("vocabularies")).get(name)) == [("Pink", "ice"), ("red", "coal"), ("red", "ice")]


@pytest.mark.parametrize(
    ("ending", "read"),
    [("csv", pyarrow.csv.read_csv), ("jsonl", pyarrow.json.read_json), ("parquet", pyarrow.parquet.read_table)],
)
@pytest.mark.usefixtures("whole_photo")
def test_tagging_writes_what_it_did(ending, read):
    ovczsl.tag(["photos/1.png", "/gone/2.png"], f"new.{ending}", WORDS, 2, model="pretrained", **EXACT)
    found, stored = (read(f"{name}.{ending}").to_pylist() for name in ("new", "tags"))
    # The wording of a message is no promise.
    assert [bool(row.pop("error")) for row in found] == [bool(row.pop("error")) for row in stored] == [False, True]
    assert_still_holds(found, stored)


def test_a_stored_tagging_job_goes_on():
    summary = ovczsl.tag(["/gone/1.png", "photos/2.png"], "unfinished.jsonl", WORDS, 2, model="pretrained", **EXACT)
    assert (summary.photos, summary.errors) == (2, 0)


def test_newer_versions_are_refused():
    def newer(text):
        return json.dumps(json.loads(text) | {"format_version": 99})

    for path in map(Path, ["pretrained/manifest.json", "split/split.json", "vocabularies/lists.json"]):
        path.write_text(newer(path.read_text()))
    with safe_open("checkpoints/le.safetensors", "pt") as file:
        save_file(load_file("checkpoints/le.safetensors"), "newer", {"ovczsl": newer(file.metadata()["ovczsl"])})
    for opening in [
        lambda: ovczsl.Recognizer.load("pretrained"),
        lambda: load_dataset("split"),
        lambda: VocabularyStore(Path("vocabularies")).get("lists"),
        lambda: RunCheckpoint.load(Path("newer")),
    ]:
        with pytest.raises(Exception, match="Upgrade"):
            opening()


def test_a_job_that_began_with_the_first_built_in_words_goes_on():
    with closing(sqlite3.connect("unfinished.jsonl.progress")) as database, database:
        digest = "c30103d42fc52dc8121e326d3695d5e62519627487b3696d4b1dc3c70829d3fc"
        database.execute("UPDATE job SET value = ? WHERE setting = 'vocabulary'", [digest])
    assert ovczsl.tag(["/gone/1.png"], "unfinished.jsonl", top_k=2, model="pretrained", **EXACT).errors == 0


@pytest.fixture
def second_release():
    """Beside the copy of the first, whose models and photos its files were made with."""
    return shutil.copytree(STORED / "v2", Path("../v2").resolve())


def test_a_stored_collection_opens_whole(second_release, monkeypatch):
    # The stored hits of the text are those of whole photos.
    monkeypatch.setattr("ovczsl.collection.free_text.Reader._pair", lambda *_: None)
    photos = ovczsl.Collection.open(second_release / "collection", "pretrained", **EXACT)
    searches = {"text": photos.search("red ice"), "pair": photos.search(attribute="red", object="ice")}
    found = {name: [hit.to_dict() for hit in hits] for name, hits in searches.items()}
    assert_still_holds(found, json.loads((second_release / "hits.json").read_text()))
    for ending, read in [("csv", pyarrow.csv.read_csv), ("jsonl", pyarrow.json.read_json)]:
        settings = {"describe": True, "known_column": "type", "id_column": "sku", "keep_columns": True}
        ovczsl.tag(second_release / "collection", f"new.{ending}", model="pretrained", **settings, **EXACT)
        assert_still_holds(*(read(path).to_pylist() for path in (f"new.{ending}", second_release / f"things.{ending}")))
    # Its things were found without crops, so the first update renews them.
    assert [photos.update(["photos/1.png", "photos/2.png"]).encoded for _ in range(2)] == [2, 0]


def test_stored_groups_and_a_stored_job_with_things_go_on(second_release):
    words = VocabularyStore(second_release / "vocabularies").get("groups")
    groups = {"colour": ["red", "Pink"], "size": ["big"]}
    assert words == ovczsl.Vocabulary(groups, ["coal", "ice"], applies_to={"size": ["ice"]}, read_as={"big": ["tall"]})
    out = second_release / "unfinished.jsonl"
    assert (
        ovczsl.tag(["/gone/1.png", "photos/2.png"], out, words, model="pretrained", describe=True, **EXACT).errors == 0
    )


def test_an_evaluation_of_scenes_keeps_its_fields(second_release):
    stored = json.loads((second_release / "scenes.json").read_text())
    found = evaluate_scenes(second_release / "labels.csv", "pretrained", "test", False, **EXACT)
    assert found.keys() >= stored.keys()
    assert all(found[way].keys() >= stored[way].keys() for way in ("describe", "whole_photo"))


@pytest.mark.parametrize("name", ["small", "thin"])
@pytest.mark.usefixtures("whole_photo")
def test_a_stored_model_of_version_2_gives_its_answer(second_release, name):
    result = ovczsl.predict("photos/1.png", WORDS, model=second_release / "models" / name, **EXACT)
    assert_still_holds(result.to_dict(), json.loads((second_release / "models/answers.json").read_text())[name])


def test_a_stored_split_with_quoted_names_is_read_whole():
    photos = load_dataset(shutil.copytree(STORED / "v3" / "split", Path("../v3/split"))).photos
    assert [(os.fsencode(photo.path.name), photo.phase) for photo in photos] == [
        (b"caf\xe9\n.png", "train"),
        (b"5%.png", "test"),
    ]


def test_a_stored_job_of_the_third_version_goes_on():
    shutil.copy(STORED / "v3" / "third.jsonl.progress", ".")
    assert ovczsl.tag(["/gone/1.png", "photos/2.png"], "third.jsonl", WORDS, 2, model="pretrained", **EXACT).errors == 0


@pytest.mark.slow
def test_a_stored_checkpoint_of_the_second_version_resumes(monkeypatch):
    monkeypatch.setattr(run.Run, "export", lambda *_: None)
    Path("out/training").mkdir(parents=True)
    stored = RunCheckpoint.load(Path(shutil.copy(STORED / "v3" / "checkpoint.safetensors", "out/training")))
    resumed = toy.train_by_epochs(Path("split"), stored.recipe.model_copy(update={"epochs": 5}), Path("out"))
    assert (resumed.history[:-1], resumed.encoders) == (stored.history, stored.encoders)


def test_a_report_writes_the_mistakes_that_it_did():
    ovczsl.write_report(ovczsl.evaluate("split", "pretrained", **EXACT), "report")
    found, stored = (
        pyarrow.csv.read_csv(folder / "mistakes.csv").drop_columns("image")
        for folder in (Path("report"), STORED / "v3")
    )
    assert_still_holds(found.to_pylist(), stored.to_pylist())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "settings"),
    [
        (
            "v1/checkpoints/adapter.safetensors",
            ["optimiser.rate=0.01", "optimiser.average=false", "nel.true_share=0.8"],
        ),
        ("v4/checkpoint.safetensors", []),
    ],
)
def test_a_stored_run_of_linear_heads_says_how_it_is_resumed(sample, settings):
    Path("out/training").mkdir(parents=True)
    path = Path(shutil.copy(STORED / sample, "out/training/checkpoint.safetensors"))
    stored = RunCheckpoint.load(path)
    with pytest.raises(ovczsl.OvczslError, match="Resume it with --method linear and"):
        ovczsl.train("split", "out", model="pretrained")
    ovczsl.train("split", "out", "linear", model="pretrained", epochs=4, settings=["keep=last", *settings], thin=True)
    assert RunCheckpoint.load(path).history[:-1] == stored.history
    assert ovczsl.predict("photos/1.png", WORDS, model=Path("out").absolute())


def test_a_stored_setting_that_its_method_never_read_does_not_stop_a_run():
    with safe_open("checkpoints/le.safetensors", "pt") as file:
        fields = json.loads(file.metadata()["ovczsl"])
    fields["recipe"]["nel"]["word_weight"] = fields["recipe"]["transductive"]["q"] = 0.9
    save_file(load_file("checkpoints/le.safetensors"), "idle", {"ovczsl": json.dumps(fields)})
    assert RunCheckpoint.load(Path("idle")).recipe == RunCheckpoint.load(Path("checkpoints/le.safetensors")).recipe
