import json
import os
import shutil

import pytest
from matplotlib.figure import Figure

import ovczsl
from ovczsl.formats.folder.files import ModelFolder, stored_manifest, write_manifest
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.loop.curves import plot_curves
from ovczsl.research.publish.output_folder import claimed, exporting
from ovczsl.runs.replacing import replacing, settle
from tests import toy
from tests.helpers import ROOT

PAIRS = [("red", "coal"), ("blue", "coal"), ("red", "snow")]
MINE = {"notes.txt", "mine.onnx", "vectors.npy", "training/labels.csv", "training/deep/curves.png"}
CHECKPOINT = ROOT / "tests/stored/v4/checkpoint.safetensors"
OUR_NAMES = ["heads.npy", "scorer.onnx", "training/curves.png", "training/transductive.safetensors"]


def rows(count):
    return [(toy.draw(*pair, seed), *pair) for seed in range(count) for pair in PAIRS]


def put(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def put_run(folder, checkpoint="checkpoint.safetensors"):
    put(folder, ["training/.run"])
    shutil.copyfile(CHECKPOINT, folder / "training" / checkpoint)


def holds(folder, names):
    return all((folder / name).read_text() == name for name in names)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def answer(model):
    recognizer = ovczsl.Recognizer.load(model, "cpu", "fp32")
    return recognizer.predict(toy.draw("red", "coal", 99), {"pairs": PAIRS}).to_dict()["predictions"]


@pytest.fixture(scope="module")
def old_and_new(folder, tmp_path_factory):
    root = tmp_path_factory.mktemp("two")
    for name, count in [("old", 3), ("new", 5)]:
        ovczsl.train(rows(count), root / name, model=folder, thin=True)
    return root / "old", root / "new"


def test_a_data_set_inside_the_model_outlives_the_model(old_and_new, toy_photos, folder, tmp_path):
    out = shutil.copytree(old_and_new[0], tmp_path / "m")
    shutil.copytree(toy_photos, out / "training")
    ovczsl.train(out / "training", out, model=folder, thin=True, overwrite=True)
    assert files_in(out / "training") == files_in(toy_photos)
    assert (out / "training/labels.csv").read_bytes() == (toy_photos / "labels.csv").read_bytes()
    assert answer(out) != answer(old_and_new[0])


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_a_whole_model_and_the_users_files(old_and_new, tmp_path, monkeypatch):
    old, new = old_and_new
    out = shutil.copytree(old, tmp_path / "live/m")
    put(out, MINE)
    put_run(out, "transductive.safetensors")
    run_files = {"training/.run", "training/checkpoint.safetensors"}
    moments = []
    is_copying = False

    def with_snapshot(step):
        """What the disk holds before a step is what a kill there leaves: no clean-up has run."""

        def stepping(*args, **keywords):
            nonlocal is_copying
            if not is_copying:
                is_copying = True
                moments.append(shutil.copytree(out.parent, tmp_path / str(len(moments))) / "m")
                is_copying = False
            return step(*args, **keywords)

        return stepping

    def train(place):
        with replacing(place, overwrite=True) as into, claimed(into):
            put_run(into)
            with exporting(into) as staging:
                shutil.copytree(new, staging, dirs_exist_ok=True)

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir", "fsync", "utime"):
            patch.setattr(os, name, with_snapshot(getattr(os, name)))
        train(out)
    answers = [answer(old), answer(new)]
    found = [answers.index(answer(moment)) for moment in [*moments, out]]
    assert found == sorted(found)
    assert set(found) == {0, 1}
    for moment in moments:
        assert holds(moment, MINE)
        train(moment)
        assert files_in(moment) - {"training/.run.lock"} == files_in(new) | MINE | run_files
        assert holds(moment, MINE)
        assert ModelFolder(moment).manifest == stored_manifest(new)
        assert [path.name for path in moment.parent.iterdir()] == ["m"]


@pytest.mark.parametrize("name", ["head.onnx", "training/curves.png", "training"])
def test_a_users_file_with_a_name_of_ours_is_refused_before_the_work(old_and_new, tmp_path, name):
    out = shutil.copytree(old_and_new[0], tmp_path / "m")
    put(out, [name])
    with pytest.raises(ovczsl.OvczslError, match="no part of the model"):
        ovczsl.train("no-such-photos", out, overwrite=True)
    assert holds(out, [name])


def test_a_users_backup_and_files_that_the_manifest_lists_stay(old_and_new, folder, tmp_path):
    out = shutil.copytree(old_and_new[0], tmp_path / "m")
    backup = shutil.copytree(out, tmp_path / ".m.old")
    fields = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").unlink()
    put(out, MINE)
    write_manifest(out, **fields)
    assert "notes.txt" in stored_manifest(out).files
    ovczsl.train(rows(4), out, model=folder, thin=True, overwrite=True)
    assert holds(out, MINE)
    assert files_in(backup) == files_in(old_and_new[0])


@pytest.mark.parametrize("mine", [set(), MINE, set(OUR_NAMES)])
def test_a_failed_run_removes_only_its_own_files(tmp_path, mine):
    def fail():
        with claimed(tmp_path / "m"):
            put(tmp_path / "m", mine)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert files_in(tmp_path / "m") == mine
    assert (tmp_path / "m").exists() == bool(mine)


def test_an_export_keeps_the_run_and_the_users_files(old_and_new, tmp_path):
    put(tmp_path, MINE)
    put_run(tmp_path)
    kept = files_in(tmp_path)
    with exporting(tmp_path) as staging:
        shutil.copytree(old_and_new[1], staging, dirs_exist_ok=True)
    assert files_in(tmp_path) == kept | files_in(old_and_new[1])
    assert holds(tmp_path, MINE)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", [*OUR_NAMES, "training/checkpoint.safetensors"])
def test_a_users_file_with_a_name_of_ours_in_an_unfinished_run_is_refused_before_the_work(tmp_path, name, overwrite):
    put_run(out := tmp_path / "m")
    put(out, [name])
    with pytest.raises(ovczsl.OvczslError, match="no part of the model"):
        ovczsl.train("no-such-photos", out, "le", overwrite=overwrite, device="cpu")
    assert holds(out, [name])


@pytest.mark.parametrize("name", OUR_NAMES)
def test_a_users_file_that_comes_during_the_export_stays_and_no_work_is_lost(old_and_new, tmp_path, name):
    put_run(tmp_path)
    with pytest.raises(ovczsl.OvczslError, match="no part of the model"), exporting(tmp_path) as staging:
        shutil.copytree(old_and_new[1], staging, dirs_exist_ok=True)
        put(tmp_path, [name])
    assert holds(tmp_path, [name])
    (tmp_path / name).unlink()
    settle(tmp_path)
    assert ModelFolder(tmp_path).contents == tmp_path
    assert stored_manifest(tmp_path) == stored_manifest(old_and_new[1])


def test_only_our_own_plot_is_drawn_over(tmp_path):
    checkpoint, path = RunCheckpoint.load(CHECKPOINT), tmp_path / "curves.png"
    Figure(figsize=(8, 3.2)).savefig(path)  # As it was drawn before it had our mark.
    for _ in range(2):
        before = path.read_bytes()
        plot_curves(checkpoint, str(len(before)), None, path)
        assert path.read_bytes() != before
    Figure().savefig(path)
    before = path.read_bytes()
    with pytest.raises(ovczsl.OvczslError, match="no part of the model"):
        plot_curves(checkpoint, "title", None, path)
    assert path.read_bytes() == before
