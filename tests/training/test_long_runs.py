import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import ovczsl
from ovczsl.research.backbones.feature_table import FeatureTable
from ovczsl.research.backbones.pretrained_encoders import PretrainedEncoders
from ovczsl.research.hardware import Hardware
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.runs.plan import Plan
from ovczsl.training.registry import load_recipe
from tests import toy


def test_a_run_does_not_resume_on_other_weights_in_the_same_place(toy_photos, tiny_settings, tmp_path):
    vectors = toy.save_word_vectors(tmp_path / "vectors.txt", [*toy.COLOURS, *toy.THINGS])
    settings = [*tiny_settings, "method=le", "epochs=1", f"text.encoder={vectors}"]
    toy.fitted_run(toy_photos, settings, tmp_path)
    toy.save_word_vectors(vectors, [*toy.THINGS, *toy.COLOURS])
    with pytest.raises(ovczsl.OvczslError, match="had other weights"):
        toy.new_run(toy_photos, settings).fit(RunCheckpoint.load(tmp_path / "checkpoint"), tmp_path / "checkpoint")


def test_a_model_knows_its_training_photos_and_their_precision(toy_photos, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("ovczsl.runtime.tuning.Tuning.best", "int8-merged")
    ovczsl.train(toy_photos, tmp_path / "model", model=folder, thin=True)
    unsplit = shutil.copytree(toy_photos, tmp_path / "unsplit")
    toy.write_rows(unsplit / "labels.csv", [row[:3] for row in toy.read_rows(unsplit / "labels.csv")])
    fair, unfair = (ovczsl.evaluate(photos, tmp_path / "model").to_dict() for photos in (toy_photos, unsplit))
    assert "trained on 42 of these 78 photos" in json.dumps(unfair["warnings"])
    assert "trained on" not in json.dumps(fair["warnings"])
    assert fair["provenance"]["vectors"] == "int8-adaptive"


def test_a_read_error_leaves_the_feature_cache_whole(empty_cache, monkeypatch):
    (table := FeatureTable("shared")).append(["first"], np.ones((1, 4)))

    def fail(_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(ovczsl.OvczslError, match="Input/output"):
        patch.setattr(Path, "read_bytes", fail)
        table.append(["second"], np.zeros((1, 4)))
    assert FeatureTable("shared").rows(["first"])[np.array([0])].tolist() == [[1] * 4]


def test_photos_are_encoded_on_the_cpu_where_only_torch_has_cuda(folder, monkeypatch, capsys):
    monkeypatch.setattr("ovczsl.research.backbones.pretrained_encoders.cuda_problem", lambda _: "no CUDA support")
    on_gpu = Hardware(None, torch.device("cuda", 0), bf16=False)
    plan = Plan(None, None, load_recipe(None, ["method=linear", f"images.backbone={folder}"]))
    assert PretrainedEncoders(plan, [], on_gpu, False).words(["red"]).any()
    assert "Encoding the photos on the CPU: no CUDA support" in capsys.readouterr().err
