"""These need only torch's CUDA. With OVCZSL_TEST_DEVICE=cpu they run without a GPU, to check the tests."""

import os

import pytest
import torch

from ovczsl import evaluate
from ovczsl.research.loop.checkpoints import RunCheckpoint
from tests import toy
from tests.helpers import run_cli

DEVICE = os.environ.get("OVCZSL_TEST_DEVICE", "cuda")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a CUDA GPU"),
]


def train(photos, out, settings, *flags):
    """A process of its own: accelerate keeps one device per process."""
    done = run_cli("train", photos, "--device", DEVICE, "--out", out, *toy.as_flags(settings), *flags)
    assert done.returncode == 0, done.stderr
    return out


@pytest.mark.parametrize(
    "settings",
    [
        "method=le",
        "method=compcos images.live=true",
        "method=oadis model.hidden=32 nel.enabled=true",
        " ".join([*toy.EPICA, "transductive.enabled=true", "transductive.epochs=2"]),
    ],
    ids=["le", "compcos", "oadis", "epica"],
)
def test_a_papers_method_learns_in_mixed_precision(toy_photos, tiny_settings, tmp_path, settings):
    model = train(toy_photos, tmp_path / "model", [*tiny_settings, "precision=bf16", *settings.split()])
    assert evaluate(toy_photos, model).best_seen > 0.6


@pytest.mark.parametrize(
    "settings", ["method=adapter", "method=linear epochs=8", "method=finetune epochs=8 optimiser.rate=0.01"]
)
def test_a_pretrained_model_learns(toy_photos, folder, tmp_path, settings):
    model = train(toy_photos, tmp_path / "model", settings.split(), "--model", folder)
    assert evaluate(toy_photos, model).best_seen > evaluate(toy_photos, folder).best_seen


def test_a_resumed_run_ends_with_the_same_weights(toy_photos, tiny_settings, tmp_path):
    settings = [*tiny_settings, "method=oadis", "model.hidden=32"]
    (train(toy_photos, tmp_path / "resumed", [*settings, "epochs=2"]) / "manifest.json").unlink()
    folders = [train(toy_photos, tmp_path / name, [*settings, "epochs=4"]) for name in ("resumed", "whole")]
    resumed, whole = (RunCheckpoint.load(folder / "training" / "checkpoint.safetensors").last for folder in folders)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
