"""The trainer as users meet it: recipes, resuming, several processes and bad input."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ovczsl
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.research import run
from ovczsl.research.backbones import features
from ovczsl.research.loop import trainer
from ovczsl.research.loop.averaging import WeightMean
from ovczsl.research.loop.checkpoints import Epoch, RunCheckpoint
from ovczsl.research.nel.neighbours import find_neighbours
from ovczsl.runs.recipe import NelSettings, OptimiserSettings
from ovczsl.training.registry import load_recipe
from tests import toy
from tests.helpers import ROOT, real_data

CHECKPOINT = Path("training", "checkpoint.safetensors")


class Killed(BaseException):
    pass


@pytest.fixture
def train(toy_photos, tiny_settings, monkeypatch):
    """Stops short of the export, as a kill at that point would."""
    monkeypatch.setattr(run.Run, "export", lambda *_: None)
    monkeypatch.setattr(trainer, "_SAVE_SECONDS", 0)

    def go(out, *settings, photos=toy_photos):
        return toy.train_by_epochs(photos, load_recipe(None, [*tiny_settings, "method=compcos", *settings]), out)

    return go


@pytest.mark.parametrize("file", sorted((ROOT / "training").glob("*.toml")), ids=lambda p: p.stem)
def test_a_shipped_recipe_loads(file):
    assert load_recipe(file).method in file.stem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "epoch is no setting.*epochs"),
        ("[nel]\nkk = 3", "nel.kk is no setting"),
        ('method = "le"\n[model]\nhidden = 3', "model.hidden is no setting"),
        ('epochs = "many"', "epochs is 'many'"),
        ("[optimiser]\nrate = nan", "optimiser.rate"),
        ('method = "oadis2"', "Unknown method"),
        ("epochs 3", "not valid TOML"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(ovczsl.OvczslError, match=message):
        load_recipe(tmp_path / "recipe.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epochs": 3}, "adapter does not use epochs.*--method linear or finetune"),
        ({"nel": False}, r"adapter does not use nel.enabled \(--nel\)"),
        ({"settings": ["keep=last", "top_k=2"]}, "adapter does not use keep, top_k"),
        ({"settings": ["model.dropout=0.1"]}, "adapter does not use model.dropout"),
        ({"method": "linear", "settings": ["text.template=a {}"]}, "text.template.*--method finetune"),
        ({"method": "linear", "group_columns": ["size"]}, "--group-columns.*--method adapter"),
        ({"method": "finetune", "settings": ["nel.similarity=x"]}, "finetune does not use nel.similarity"),
        ({"method": "le", "settings": ["nel.word_weight=0.1"]}, "--method oadis"),
        ({"method": "le", "thin": True}, "--thin.*--method adapter or linear or finetune"),
        ({"method": "oadis", "settings": ["transductive.self_training=true"]}, "self_training.*--method epica"),
        ({"transductive": True, "settings": ["transductive.shares=false"]}, "has nothing to do"),
        ({"method": "compcos", "settings": ["transductive.q=0.1"]}, "--method epica"),
    ],
)
def test_what_a_method_does_not_use_is_refused_before_any_work(tmp_path, arguments, message):
    with pytest.raises(ovczsl.OvczslError, match=message):
        ovczsl.train(tmp_path / "no photos", tmp_path / "out", **arguments)
    assert not list(tmp_path.iterdir())


def test_the_rate_falls_at_milestones_and_with_growing_patience():
    history = [Epoch(0, figure, 0, 0) for figure in (0.3, 0.2, 0.2, 0.2, 0.2, 0.2)]

    def rates(**settings):
        return [trainer.rate_after(history[:n], OptimiserSettings(rate=8, factor=0.5, **settings)) for n in range(7)]

    assert rates(milestones=[2, 5]) == [8, 8, 4, 4, 4, 2, 2]
    assert rates(patience=2) == [8, 8, 8, 4, 4, 4, 2]


def test_the_mean_of_the_weights_stands_in_for_a_while():
    layer = torch.nn.Linear(1, 1, bias=False)
    mean = WeightMean(layer)
    for value in (1, 2, 6):
        torch.nn.init.constant_(layer.weight, value)
        mean.add()
    with mean.in_place():
        assert layer.weight.item() == 3
    assert layer.weight.item() == 6


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(train, tmp_path, monkeypatch):
    settings = (
        "method=oadis",
        "model.hidden=16",
        "nel.enabled=true",
        "images.views=2",
        "epochs=5",
        "optimiser.average=true",
    )
    train(tmp_path / "whole", *settings)
    run_epoch = trainer.Trainer.run_epoch

    def die_in_the_fourth(self, module, optimiser, finished):
        loss = run_epoch(self, module, optimiser, finished)
        if finished == 3:
            raise Killed
        return loss

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(trainer.Trainer, "run_epoch", die_in_the_fourth)
        train(tmp_path / "cut", *settings)
    assert len(RunCheckpoint.load(tmp_path / "cut" / CHECKPOINT).history) == 3
    train(tmp_path / "cut", *settings)
    whole, cut = (RunCheckpoint.load(tmp_path / name / CHECKPOINT) for name in ("whole", "cut"))
    assert cut.figures == whole.figures
    torch.testing.assert_close((cut.last, cut.best), (whole.last, whole.best), rtol=0, atol=0)


def test_a_run_is_not_resumed_with_another_recipe_or_other_photos(train, toy_photos, tmp_path):
    train(tmp_path / "out", "epochs=1")
    with pytest.raises(ovczsl.OvczslError, match="batch_size was 14 and is 9"):
        train(tmp_path / "out", "epochs=1", "batch_size=9")
    fewer = shutil.copytree(toy_photos, tmp_path / "fewer")
    header, _, *rows = toy.read_rows(fewer / "labels.csv")
    toy.write_rows(fewer / "labels.csv", [header, *rows])
    with pytest.raises(ovczsl.OvczslError, match="photos or their labels differ"):
        train(tmp_path / "out", "epochs=1", photos=fewer)
    assert len(train(tmp_path / "out", "epochs=2").history) == 2


def test_an_existing_folder_is_left_alone(train, folder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt", folder):
        with pytest.raises(ovczsl.OvczslError, match="already"):
            train(out)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_loss_that_turns_nan_stops_the_run(train, tmp_path):
    with pytest.raises(ovczsl.OvczslError, match="NaN"):
        train(tmp_path / "out", "optimiser.rate=1e30")


def test_data_problems_are_named_before_the_first_epoch(train, toy_photos, tmp_path):
    vectors = toy.save_word_vectors(tmp_path / "vectors.txt", [*toy.COLOURS, "coal", "snow"])
    with pytest.raises(ovczsl.DatasetError, match="stone"):
        train(tmp_path / "out", f"text.encoder={vectors}")
    broken = shutil.copytree(toy_photos, tmp_path / "broken")
    (broken / "1.png").write_bytes(b"no picture")
    with pytest.raises(ovczsl.DatasetError, match=r"1\.png"):
        train(tmp_path / "out", photos=broken)
    assert not (tmp_path / "out").exists()


def test_a_word_without_a_partner_photo_is_named_and_trains(train, toy_photos, tmp_path, capsys):
    lone = shutil.copytree(toy_photos, tmp_path / "lone")
    rows = toy.read_rows(lone / "labels.csv")
    rows[1][1:3] = "pink", "rock"
    toy.write_rows(lone / "labels.csv", rows)
    checkpoint = train(tmp_path / "out", "method=oadis", "model.hidden=16", "epochs=2", photos=lone)
    assert "pink; rock" in capsys.readouterr().err
    assert np.isfinite(checkpoint.history[-1].loss)


def test_the_feature_cache_goes_on_where_it_stopped(toy_photos, tiny_settings, empty_cache, monkeypatch):
    monkeypatch.setattr(features, "_READ_AT_ONCE", 8)
    started = toy.new_run(toy_photos, [*tiny_settings, "method=oadis", "model.hidden=8"])
    expected, view_of, decoded = torch.cat(list(features.in_order(started.trainer.features))), features.view_of, []
    (table,) = empty_cache.glob("features/*.bin")
    os.truncate(table, 2 * expected[:16].numel() + 5)
    monkeypatch.setattr(features, "view_of", lambda *view: decoded.append(view) or view_of(*view))
    again = started.encoders.features(started.photos.hashed("train"))
    torch.testing.assert_close(torch.cat(list(features.in_order(again))), expected, rtol=1e-3, atol=1e-3)
    assert len(decoded) == len(expected) - 16


@pytest.mark.slow
def test_two_processes_train_one_model(toy_photos, tiny_settings, tmp_path):
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    arguments = ["train", toy_photos, "--method", "CompCos", "--nel", "--device", "cpu", "--out", tmp_path / "out"]
    command = [sys.executable, "-m", *launch, "--local-addr=127.0.0.1", "-m", "ovczsl", *arguments]
    done = subprocess.run([*command, *toy.as_flags(tiny_settings)], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("compcos + NEL (neighbours: unfiltered)") == 1
    assert "2 processes" in json.loads((tmp_path / "out" / "manifest.json").read_text())["provenance"]["hardware"]
    assert (tmp_path / "out" / "training" / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert ovczsl.evaluate(toy_photos, tmp_path / "out").best_seen > 0.85


@pytest.mark.parametrize(
    ("policy", "has_word", "has_pair"),
    [("unfiltered", True, True), ("no-held-out-pairs", True, False), ("no-held-out-words", False, False)],
)
def test_a_leakage_policy_keeps_held_out_names_from_the_neighbours(tmp_path, policy, has_word, has_pair):
    (tmp_path / "words.yaml").write_text("attributes: [red, pink, navy]\nobjects: [shirt, t-shirt, coat]")
    photos = [Photo(Path("1"), ("red", "shirt"), "train"), Photo(Path("2"), ("Pink", "Tshirts"), "test")]
    settings = NelSettings(words=str(tmp_path / "words.yaml"), leakage=policy)
    lists = find_neighbours(
        Dataset.from_photos(tmp_path, photos), settings, lambda words: {w: np.array([1.0, len(w)]) for w in words}
    )
    assert "red" not in lists.attributes["red"]
    assert ("navy", "coat") in lists.pairs["red", "shirt"]
    assert ("pink" in lists.attributes["red"]) == ("t-shirt" in lists.objects["shirt"]) == has_word
    assert (("pink", "t-shirt") in lists.pairs["red", "shirt"]) == has_pair


@pytest.mark.slow
def test_the_published_neighbour_lists_leak_as_many_test_pairs_as_is_known():
    lists = real_data("published") / "ov-czsl" / "CGQA"
    dataset = load_dataset(lists / "CGQA_splits.pkl")
    named = set().union(*find_neighbours(dataset, NelSettings(lists=str(lists)), None).pairs.values())
    unseen = dataset.listed["test"] - dataset.listed["train"]
    assert len(named & unseen) / len(unseen) == pytest.approx(0.50, abs=0.02)
