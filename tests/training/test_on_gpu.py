"""These need only torch's CUDA. With OVCZSL_TEST_DEVICE=cpu they run without a GPU, to check the tests."""

import math
import os

import pytest
import torch

from ovczsl import evaluate
from ovczsl.model.options import LoadOptions
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.runs.plan import Plan
from ovczsl.runtime.devices import count_gpus
from ovczsl.training.registry import METHODS, ByEpochs, load_recipe, uses
from tests import toy

DEVICE = os.environ.get("OVCZSL_TEST_DEVICE", "cuda")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(DEVICE == "cuda" and not count_gpus(), reason="needs a CUDA GPU")]

# Small networks, with each optional term of their losses.
OWN_SETTINGS = {
    "oadis": "model.hidden=32 model.unseen_weight=0.1",
    "compcos": "open_world=true feasibility=mask",
    "tmn": "model.modules=4 model.negatives=3",
    "attoperator": "model.inverse=1.0",
    "analog": "model.rank=3 model.sweeps=5",
    "sekg": "model.hidden=[32]",
    "tfvaegan": "model.width=8 model.generated=4",
}
BY_EPOCHS = [name for name, learner in METHODS.items() if type(learner) is ByEpochs]
RUNS = [(name, name in {"linear", "finetune"}) for name in BY_EPOCHS]
RUNS += [(name, True) for name in ("oadis", "le", "compcos", "epica")]


def train(photos, out, settings):
    recipe = load_recipe(None, settings)
    METHODS[recipe.method].train(Plan(photos, out, recipe, LoadOptions(DEVICE)))
    return out


@pytest.mark.parametrize(("method", "on_siglip"), RUNS)
def test_one_epoch_in_mixed_precision(method, on_siglip, toy_photos, tiny_settings, request, tmp_path):
    """With NEL, the mean of the weights and unlabelled photos, wherever the method takes them."""
    backbone = str(request.getfixturevalue("folder")) if on_siglip else tiny_settings[0].partition("=")[2]
    wanted = [setting for setting in tiny_settings[1:] if not setting.startswith("model.")]
    wanted += ["epochs=1", "precision=bf16", "nel.enabled=true", "optimiser.average=true", "transductive.enabled=true"]
    wanted += ["transductive.epochs=1", "transductive.ratio=1.0", *OWN_SETTINGS.get(method, "").split()]
    given = {"method": method, "images.backbone": backbone}
    taken = [setting for setting in wanted if uses(given, setting.partition("=")[0])]
    run, checkpoint = toy.fitted_run(
        toy_photos, [f"method={method}", f"images.backbone={backbone}", *taken], tmp_path, DEVICE
    )
    assert {weight.device.type for weight in run.method.parameters()} == {DEVICE}
    assert [math.isfinite(epoch.loss) for epoch in checkpoint.history] == [True]
    calibration, priors = run.calibrated()
    run.shares(calibration, priors)
    assert calibration.logit_scale > 0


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
    model = train(toy_photos, tmp_path / "model", [*settings.split(), f"images.backbone={folder}"])
    assert evaluate(toy_photos, model).best_seen > evaluate(toy_photos, folder).best_seen


def test_a_resumed_run_ends_with_the_same_weights(toy_photos, tiny_settings, tmp_path):
    settings = [*tiny_settings, "method=oadis", "model.hidden=32"]
    toy.fitted_run(toy_photos, [*settings, "epochs=2"], tmp_path, DEVICE)
    run, stopped = toy.new_run(toy_photos, [*settings, "epochs=4"], DEVICE), RunCheckpoint.load(tmp_path / "checkpoint")
    stopped.recipe = run.recipe
    resumed = run.fit(stopped, tmp_path / "resumed")
    _, whole = toy.fitted_run(toy_photos, [*settings, "epochs=4"], tmp_path, DEVICE)
    ends = [RunCheckpoint.load(tmp_path / name).last for name in ("resumed", "checkpoint")]
    assert len(resumed.history) == len(whole.history) == 4
    torch.testing.assert_close(*ends, rtol=0, atol=0)
