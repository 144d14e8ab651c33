import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import ovczsl
from ovczsl.evaluation.metrics import best_bias
from ovczsl.research.backbones.features import in_order
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.loop.transductive import Pool, TransductiveTrainer, generalised_cross_entropy
from tests import toy
from tests.literal_epica import literal_concepts, literal_scores

TRANSDUCTIVE = [*toy.EPICA, "transductive.enabled=true", "transductive.epochs=2", "transductive.ratio=2.0"]


def test_generalised_cross_entropy_has_the_worked_value():
    assert generalised_cross_entropy(torch.tensor([0.25, 1.0]).log(), 0.5).item() == pytest.approx(0.5)


@pytest.mark.slow
def test_the_transductive_phase_cannot_read_test_labels(toy_photos, tiny_settings, tmp_path):
    shuffled = shutil.copytree(toy_photos, tmp_path / "shuffled")
    rows = toy.read_rows(shuffled / "labels.csv")
    tests = [row for row in rows if row[3] == "test"]
    for row, pair in zip(tests, np.random.default_rng(0).permutation([row[1:3] for row in tests]), strict=True):
        row[1:3] = pair
    assert toy.read_rows(toy.write_rows(shuffled / "labels.csv", rows)) != toy.read_rows(toy_photos / "labels.csv")
    settings = [*tiny_settings, *TRANSDUCTIVE]
    (run, first), (_, second) = (
        toy.fitted_run(photos, settings, tmp_path / name) for name, photos in [("1", toy_photos), ("2", shuffled)]
    )
    assert run.title == "epica, transductive (self-training)"
    torch.testing.assert_close(first.best, second.best, rtol=0, atol=0)

    (some := tmp_path / "unlabelled").mkdir()
    toy.draw("green", "stone", seed=999).save(some / "photo.png")
    _, other = toy.fitted_run(toy_photos, [*settings, f"transductive.photos={some}"], tmp_path / "3")
    assert not torch.equal(first.best["hidden.weight"], other.best["hidden.weight"])


def test_without_a_confident_photo_the_inductive_model_is_kept(toy_photos, tiny_settings, tmp_path, capsys):
    settings = [*tiny_settings, *TRANSDUCTIVE, "epochs=1", "transductive.ratio=1e30", "nel.enabled=true"]
    run, checkpoint = toy.fitted_run(toy_photos, settings, tmp_path)
    assert "the inductive model is kept" in capsys.readouterr().err
    assert "transductive" not in run.title
    torch.testing.assert_close(run.method.state_dict(), checkpoint.best)


def test_a_folder_without_photos_is_refused_before_training(toy_photos, tiny_settings, tmp_path):
    with pytest.raises(ovczsl.DatasetError, match="no unlabelled photos"):
        toy.new_run(toy_photos, [*tiny_settings, *TRANSDUCTIVE, f"transductive.photos={tmp_path}"])


@pytest.mark.parametrize("setting", ["balance=true", "balance=false", "candidates=unseen"])
def test_pseudo_labels_are_those_of_the_rule(toy_photos, tiny_settings, tmp_path, setting):
    run, _ = toy.fitted_run(toy_photos, [*tiny_settings, *toy.EPICA, "epochs=5", f"transductive.{setting}"], tmp_path)
    method, features = run.method.eval(), run.trainer.features
    pairs = list(toy.UNSEEN) if "unseen" in setting else run.trainer.validation.pairs
    second = TransductiveTrainer.after(run.trainer, Pool(features, pairs))
    bias = best_bias(second.balancing.top_scores(method)) if setting == "balance=true" else 0
    concepts, answers = literal_concepts(method, method.texts_of(pairs)), []
    for cells in method.embed_cell(torch.cat(list(in_order(features))) - method.centre):
        scores = zip(literal_scores(method, cells, concepts)[0].tolist(), pairs, strict=True)
        odds = sorted((math.exp(score - bias * (pair not in toy.UNSEEN)), pair) for score, pair in scores)
        answers.append((odds[-1][0] / odds[-2][0], odds[-1][1]))
    ratio = float(np.median([odds for odds, _ in answers]))
    settings = run.recipe.transductive.model_copy(update={"ratio": ratio})
    method.task = replace(method.task, recipe=run.recipe.model_copy(update={"transductive": settings}))

    photos, guesses = second.pseudo_labels()[0]
    expected = {photo: pair for photo, (odds, pair) in enumerate(answers) if odds > ratio}
    assert {photo: pairs[guess] for photo, guess in zip(photos.tolist(), guesses, strict=True)} == expected
    assert len(expected) == len(answers) // 2


def test_the_photos_that_set_the_balance_are_not_adapted_to(toy_photos, tiny_settings):
    run = toy.new_run(toy_photos, [*tiny_settings, *TRANSDUCTIVE, "transductive.photos=val"])
    whole = run.trainer.validation
    second = TransductiveTrainer.after(run.trainer, Pool(whole.features, whole.pairs))
    [pool] = second.pools
    adapted, balancing = (set(part.photos.tolist()) for part in (pool.features, second.balancing.features))
    assert adapted == set(range(18)) - balancing
    assert sorted(second.validation.labels) == sorted(second.balancing.labels)


@pytest.mark.parametrize("keep", ["best", "last"])
def test_a_phase_that_harms_validation_is_undone(toy_photos, tiny_settings, tmp_path, capsys, keep):
    settings = [*tiny_settings, *TRANSDUCTIVE, "transductive.rate=3.0", f"keep={keep}"]
    run, kept = toy.fitted_run(toy_photos, settings, tmp_path)
    assert "lowered the validation AUC, so the inductive model is kept" in capsys.readouterr().err
    assert run.title == "epica"
    torch.testing.assert_close(run.method.state_dict(), RunCheckpoint.load(tmp_path / "checkpoint").best)
    assert len(kept.history) == 15
