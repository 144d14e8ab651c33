"""The methods that train by epochs on a pretrained model, against that model itself."""

import shutil

import numpy as np
import pytest
import torch

import ovczsl
from ovczsl.cli.train import _print_summary
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.research import run as training
from tests import toy
from tests.helpers import APPLE, WORDS, run_cli, save_labelled_photos, scores

pytestmark = pytest.mark.slow

MIXED = ovczsl.Vocabulary(["Blue", "pink", "red", "green"], ["rock", "snow", "coal", "stone", "ice"])


@pytest.fixture(scope="module")
def settings(folder, tmp_path_factory):
    words = tmp_path_factory.mktemp("words") / "words.yaml"
    words.write_text("attributes: [pink, lime, navy]\nobjects: [soot, rock, ice]\n")
    return ["method=linear", f"images.backbone={folder}", f"nel.words={words}", "batch_size=8"]


@pytest.fixture(scope="module")
def adapted(toy_photos, settings, tmp_path_factory):
    run, _ = toy.fitted_run(toy_photos, [*settings, "nel.enabled=true"], tmp_path_factory.mktemp("run"))
    run.export(out := tmp_path_factory.mktemp("adapted"))
    return run, out


def folder_scores(folder, photos, vocabulary, encoding="auto"):
    model = Model.load(folder, LoadOptions("cpu", encoding=encoding))
    return model.scorer.index(vocabulary).scores(embed_photos(model.images, photos).vectors)


@torch.no_grad()
def torch_scores(run, vocabulary):
    features = run.trainer.validation.features
    return run.method.eval().scorer(list(vocabulary))(*features.batches([torch.arange(len(features))])).numpy()


def without_bias(run, out, found, vocabulary):
    is_seen = np.array([(a.lower(), o) in run.method.task.pairs for a, o in vocabulary])
    return found + ModelFolder(out).manifest.calibration.seen_bias * is_seen


@pytest.mark.parametrize(
    ("method", "encoding"), [([], "words"), (["method=finetune", "text.template={}"], "phrases")], ids=str
)
def test_training_starts_at_zero_shot(toy_photos, settings, folder, method, encoding):
    run = toy.new_run(toy_photos, [*settings, *method])
    expected = folder_scores(folder, run.photos.hashed("val"), MIXED, encoding)
    np.testing.assert_allclose(torch_scores(run, MIXED), expected, atol=1e-5)


def test_linear_learns_and_its_folder_scores_as_torch_does(adapted, toy_photos, folder):
    run, out = adapted
    found = folder_scores(out, run.photos.hashed("val"), MIXED)
    np.testing.assert_allclose(without_bias(run, out, found, MIXED), torch_scores(run, MIXED), atol=1e-5)
    assert ovczsl.evaluate(toy_photos, out).auc > 0.7 > 0.5 > ovczsl.evaluate(toy_photos, folder).auc


@pytest.mark.usefixtures("whole_photo")
def test_predict_gives_the_softmax_of_the_evaluated_scores(adapted):
    run, out = adapted
    photo, model = run.photos.hashed("val")[0], ovczsl.Recognizer.load(out, "cpu")
    logits = ModelFolder(out).manifest.calibration.logit_scale * folder_scores(out, [photo], MIXED)[0]
    expected = dict(zip(MIXED, torch.from_numpy(logits).softmax(dim=0).tolist(), strict=True))
    for words in (MIXED, {"pairs": list(MIXED)}):
        assert scores(model.predict(photo[0], words, len(MIXED))) == pytest.approx(expected, abs=1e-4)


def test_words_that_training_never_had_keep_their_order_and_match(adapted, folder):
    words = {"attributes": ["sliced", "whole"], "objects": WORDS["objects"]}
    before, after = (ovczsl.predict(APPLE, words, 8, model=model) for model in (folder, adapted[1]))
    assert list(scores(after)) == list(scores(before))
    assert after.match == pytest.approx(before.match, abs=1e-5)


def test_training_words_take_no_probability_from_the_others(adapted, folder):
    run, _ = adapted
    # The heads are balanced on the commonest object, in the context of the training words.
    words = ovczsl.Vocabulary(run.method.task.attributes, run.method.task.objects)
    columns = [thing == run.method.task.pairs[0][1] for _, thing in words]
    before = run.method.scale * torch.from_numpy(folder_scores(folder, run.photos.hashed("val"), words)[:, columns])
    [features] = run.trainer.validation.features.batches([torch.arange(len(before))])
    added = run.method.eval().image(features).detach()[:, features.shape[1] :]
    trained = before + run.method.scale * added[:, :3]
    assert (trained.softmax(dim=1) - before.softmax(dim=1)).abs().max() > 0.3
    torch.testing.assert_close(trained.logsumexp(dim=1), before.logsumexp(dim=1), atol=1e-4, rtol=0)


@pytest.mark.usefixtures("whole_photo")
def test_the_calibration_error_is_that_of_predicts_own_scores(adapted, toy_photos, folder):
    dataset = load_dataset(toy_photos)
    words = {"pairs": sorted(dataset.listed["train"] | dataset.listed["test"])}
    for model in (folder, adapted[1]):
        gaps = [0.0] * 16
        for photo in dataset.photos_of("test"):
            best = ovczsl.predict(photo.path, words, model=model)[0]
            gaps[min(int(15 * best.score), 14)] += ((best.attribute, best.object) == photo.pair) - best.score
        expected = sum(map(abs, gaps)) / len(dataset.photos_of("test"))
        assert ovczsl.evaluate(toy_photos, model).to_dict()["calibration_error"] == pytest.approx(expected, abs=1e-3)


def test_a_fine_tuned_clip_exports(toy_photos, settings, folders, tmp_path):
    clip = [f"images.backbone={folders['clip']}", "method=finetune", "nel.enabled=true", "optimiser.rate=0.01"]
    run, checkpoint = toy.fitted_run(toy_photos, [*settings, *clip], tmp_path)
    assert checkpoint.best_epoch > 0
    (out := tmp_path / "out").mkdir()
    run.export(out)
    found = folder_scores(out, run.photos.hashed("val"), MIXED)
    np.testing.assert_allclose(without_bias(run, out, found, MIXED), torch_scores(run, MIXED), atol=1e-4)


def test_one_command_goes_from_raw_photos_to_a_folder_that_stands_alone(settings, folder, tmp_path):
    for number in range(24):
        thing = list(toy.THINGS)[number % 3]
        (tmp_path / "photos" / f"red_{thing}").mkdir(parents=True, exist_ok=True)
        toy.draw("red", thing, number).save(tmp_path / "photos" / f"red_{thing}" / f"{number}.png")
    (tmp_path / "photos" / "red_soot").mkdir()
    toy.draw("red", "coal", 99).rotate(90).save(tmp_path / "photos" / "red_soot" / "only.png")
    base = shutil.copytree(folder, tmp_path / "base")
    flags = toy.as_flags([*settings, f"images.backbone={base}"])
    done = run_cli("train", tmp_path / "photos", "--out", tmp_path / "out", *flags)
    assert done.returncode == 0, done.stderr
    assert "Zero-shot" in done.stdout
    assert "did not beat" not in done.stdout
    shutil.rmtree(base)
    result = ovczsl.predict(toy.draw("red", "snow", 100), model=tmp_path / "out")
    assert (result[0].object, len(result.objects)) == ("snow", 4)


def test_training_that_does_not_help_says_so(toy_photos, settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(training.Run, "export", lambda run, _: run.zero_shot)
    _print_summary(ovczsl.train(toy_photos, tmp_path / "out", epochs=2, settings=[*settings, "optimiser.rate=1e-12"]))
    assert "did not beat zero-shot" in capsys.readouterr().out


def test_an_untrained_folder_answers_like_its_base_and_may_be_thin(toy_photos, settings, folder, tmp_path):
    ovczsl.train(toy_photos, tmp_path / "out", epochs=0, settings=settings, thin=True)
    before, after = (ovczsl.predict(APPLE, MIXED, len(MIXED), model=model) for model in (folder, tmp_path / "out"))
    assert ModelFolder(folder).manifest.prompts.context
    assert scores(after) == pytest.approx(scores(before), abs=1e-5)
    assert after.match == pytest.approx(before.match, abs=1e-5)
    assert not list((tmp_path / "out").glob("image.*"))


def test_what_cannot_work_is_refused(adapted, toy_photos, settings, tmp_path):
    few = save_labelled_photos(tmp_path, ["red", "blue"], ["cup"], per_pair=2)
    for photos, setting, message in [
        (few, "seed=0", "too few photos.*keep=last"),
        (toy_photos, f"images.backbone={adapted[1]}", "trained already"),
        (toy_photos, "text.encoder=glove.txt", "linear does not use text.encoder"),
        (toy_photos, "images.views=3", "linear does not use images.views"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            toy.new_run(photos, [*settings, setting])
