"""The papers' methods on SigLIP, against the untaught model and against torch."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import avg_pool2d

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.cells import cells_of
from ovczsl.embeddings.values import Embeddings, Patches
from ovczsl.model.copies import write_copy
from ovczsl.model.first_use import open_folder
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.training.registry import load_recipe
from tests import toy
from tests.helpers import APPLE, WORDS, assert_still_holds
from tests.servers import running
from tests.training.test_pretrained_methods import MIXED, folder_scores, torch_scores, without_bias

STORED = Path(__file__).parents[1] / "stored"
# Features are cached in float16.
CLOSE = {"atol": 2e-3}


@pytest.fixture(scope="module")
def settings(folder, tmp_path_factory):
    words = tmp_path_factory.mktemp("words") / "words.yaml"
    words.write_text("attributes: [pink, lime, navy]\nobjects: [soot, rock, ice]\n")
    training = ["batch_size=14", "epochs=15", "optimiser.rate=0.01", "model.width=24"]
    return [f"images.backbone={folder}", f"nel.words={words}", *training]


@pytest.fixture(scope="module", params=["oadis", "epica"])
def exported(request, toy_photos, settings, tmp_path_factory):
    """One method that scores by a dot product, and one that does not."""
    out = tmp_path_factory.mktemp("thin")
    chosen = [*settings, f"method={request.param}", "nel.enabled=true", "keep=last"]
    run, _ = toy.fitted_run(toy_photos, chosen, tmp_path_factory.mktemp("run"), out=out, thin=True)
    run.export(out)
    return run, out


def test_cells_are_the_vector_and_the_pooled_patches():
    values = np.random.default_rng(0).normal(size=(196, 5)).astype(np.float32)
    [cells] = cells_of(Embeddings(values[:1] + 1, [Patches(None, None, values, None, None)]))
    pooled = avg_pool2d(torch.from_numpy(values).T.reshape(5, 14, 14), 2).flatten(1).T
    np.testing.assert_allclose(cells, np.vstack([values[:1] + 1, pooled]), atol=1e-6)


@pytest.mark.parametrize("method", ["oadis", "epica", "compcos", "le"])
def test_a_method_starts_as_the_untaught_model_and_learns(method, toy_photos, settings, folder, tmp_path):
    run = toy.new_run(toy_photos, [*settings, f"method={method}"])
    val = run.photos.hashed("val")
    untaught = Model.load(folder, LoadOptions("cpu"))
    vectors = Embeddings.join(photo for _, photo in untaught.scene_images.embed_each([path for path, _ in val])).vectors
    expected = untaught.scorer.index(MIXED).scores(vectors)
    np.testing.assert_allclose(torch_scores(run, MIXED), expected, **CLOSE)
    checkpoint = run.fit(RunCheckpoint(run.recipe, ""), tmp_path / "checkpoint")
    assert max(checkpoint.figures) > checkpoint.at_start + 0.2


@pytest.mark.slow
def test_a_thin_folder_scores_as_torch_does(exported):
    run, out = exported
    found = folder_scores(out, run.photos.hashed("val"), MIXED)
    np.testing.assert_allclose(without_bias(run, out, found, MIXED), torch_scores(run, MIXED), **CLOSE)
    assert abs(run.method.gain) > 0.01
    assert not [*out.glob("image.*"), *out.glob("text.*")]


@pytest.mark.slow
def test_its_folder_evaluates_describes_and_stands_alone(exported, toy_photos, folder, tmp_path):
    run, out = exported
    assert ovczsl.evaluate(toy_photos, out).auc > ovczsl.evaluate(toy_photos, folder).auc
    assert ovczsl.describe(APPLE, MIXED, min_score=0, model=out)[0].box == (0, 0, 1, 1)
    if run.method.cross_scoring():
        weights = ovczsl.Recognizer.load(out).heat_maps(APPLE, "red", "coal").weights
        np.testing.assert_allclose(weights.sum(axis=(1, 2)), 1, atol=1e-4)
    write_copy(open_folder(out), tmp_path, ["int8"])
    thin, whole = (ovczsl.predict(APPLE, MIXED, model=model, precision="int8") for model in (out, tmp_path))
    assert whole.to_dict() == thin.to_dict()


@pytest.mark.slow
def test_a_collection_knows_its_vectors_from_those_of_the_base(exported, folder, tmp_path):
    _, out = exported
    for name, own, other in [("a", out, folder), ("b", folder, out)]:
        ovczsl.Collection.open(tmp_path / name, own).update([APPLE])
        assert len(ovczsl.Collection.open(tmp_path / name).search(attribute="red", object="coal")) == 1
        with pytest.raises(ovczsl.OvczslError, match="another encoder"):
            ovczsl.Collection.open(tmp_path / name, other)


def test_the_seen_pairs_keep_their_probability_and_foreign_words_their_score(toy_photos, settings, tmp_path):
    chosen = [*settings, "method=compcos"]
    before, after = toy.new_run(toy_photos, chosen), toy.fitted_run(toy_photos, chosen, tmp_path)[0]
    scale, seen = after.encoders.logit_scale, after.method.task.pairs
    untaught, taught = (torch.from_numpy(scale * torch_scores(run, seen)) for run in (before, after))
    assert (taught - untaught).abs().max() > 1
    torch.testing.assert_close(taught.logsumexp(dim=1), untaught.logsumexp(dim=1))
    foreign = [("quizzically", "xylophone")]
    np.testing.assert_allclose(torch_scores(after, foreign), torch_scores(before, foreign), atol=1e-6)


def test_a_backbone_may_be_named_by_the_registry():
    on_siglip, on_resnet = (load_recipe(None, ["method=le", f"images.backbone={n}"]) for n in ("siglip2", "resnet18"))
    assert (on_siglip.images.backbone, on_siglip.text.input) == (DEFAULT_MODEL, "words")
    assert on_resnet == load_recipe(None, ["method=le"])


def test_what_cannot_run_on_it_is_refused(toy_photos, settings, folders):
    for setting, message in [
        ("text.encoder=glove.txt", "On SigLIP, the method le does not use text.encoder"),
        ("images.views=3", "does not use images.views"),
        (f"images.backbone={folders['clip']}", "no SigLIP model"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            toy.new_run(toy_photos, [*settings, "method=le", setting])


@pytest.fixture
def stored(tmp_path):
    for part in ("v2/models/small", "v3/models/corrected"):
        shutil.copytree(STORED / part, tmp_path / part)
    return tmp_path / "v3/models/corrected"


@pytest.mark.slow
def test_the_server_gives_the_librarys_answer(stored):
    expected = ovczsl.predict(APPLE, WORDS, model=stored, device="cpu", precision="fp32")
    with running("serve", "--model", stored) as server:
        assert_still_holds(server.predict().json(), expected.to_dict())


def test_a_stored_folder_gives_its_answer(stored):
    words = {"attributes": ["red", "Pink"], "objects": ["coal", "ice"]}
    result = ovczsl.predict(STORED / "v1/photos/1.png", words, model=stored, device="cpu", precision="fp32")
    assert_still_holds(result.to_dict(), json.loads((STORED / "v3/models/answers.json").read_text())["corrected"])
