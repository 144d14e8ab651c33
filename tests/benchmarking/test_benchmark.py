"""`ovczsl benchmark` and `--method module:Class`, on the toy photos."""

import csv
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import ovczsl
from ovczsl.benchmarking.api import Protocol, benchmark
from ovczsl.benchmarking.entries import read_entries
from ovczsl.cli import app
from ovczsl.research.loop.trainer import Trainer
from ovczsl.training import registry
from tests import toy
from tests.helpers import ROOT

TABLE_OF_WORDS = '\n\nclass Table(Prototypes):\n    reads_new_words = "no"\n'


@pytest.fixture
def settings(tiny_settings):
    return [*tiny_settings, "epochs=3"]


@pytest.fixture(autouse=True)
def _documented_method(tmp_path, monkeypatch):
    """The example of the docs, in the working folder."""
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/benchmarking.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    Path("prototypes.py").write_text(code + TABLE_OF_WORDS)
    with toy.one_thread():
        yield
    forget_own_methods()


def forget_own_methods():
    sys.modules.pop("prototypes", None)
    for name in [name for name in registry.METHODS if ":" in name]:
        del registry.METHODS[name]
        registry._ON_SIGLIP.pop(name, None)


def rows_of(out):
    return {row["Method"]: row for row in csv.DictReader(Path(out, "table.csv").read_text().splitlines())}


def matrix(out, method, seed=0):
    return Path(out, rows_of(out)[method]["Scores"].split()[seed])


def test_the_table_has_what_train_and_evaluate_give(toy_photos, settings):
    name = "prototypes:Prototypes"
    flags = ["--methods", f"le,{name}", "--seeds", "2", "--out", "out", *toy.as_flags(settings)]
    done = CliRunner().invoke(app, ["benchmark", str(toy_photos), *flags], catch_exceptions=False)
    assert done.exit_code == 0
    aucs = [100 * ovczsl.evaluate_scores(matrix("out", name, seed)).auc for seed in range(2)]
    row = rows_of("out")[name]
    assert [float(row["AUC"]), float(row["AUC sd"])] == pytest.approx([np.mean(aucs), np.std(aucs, ddof=1)], abs=1e-3)
    assert not list(Path("out").rglob("*.onnx"))

    ovczsl.train(toy_photos, "mine", name, seed=1, settings=settings)
    forget_own_methods()
    Path("prototypes.py").write_text("raise SystemExit")
    served, stored = ovczsl.evaluate(toy_photos, "mine"), ovczsl.evaluate_scores(matrix("out", name, 1))
    assert served.to_dict()["curve"]["bias"] == pytest.approx(stored.to_dict()["curve"]["bias"], abs=1e-2)
    assert served.to_dict()["exact"] == pytest.approx(stored.to_dict()["exact"])


def test_the_untaught_model_and_the_adapter_are_rows(toy_photos, folder):
    methods = ["untaught,adapter,adapter+transductive,adapter+nel,adapter+resnet18"]
    caps = ["images.photos_per_pair=5"]
    benchmark(toy_photos, methods, Path("out"), Protocol(1, open_world=True), backbone=str(folder), settings=caps)
    rows = rows_of("out")
    expected = ovczsl.evaluate(toy_photos, folder, open_world=True).to_dict()["curve"]
    found = ovczsl.evaluate_scores(matrix("out", "untaught"), open_world=True).to_dict()["curve"]
    assert found["bias"] == pytest.approx(expected["bias"], abs=1e-4)
    assert [row["Setting"] for row in rows.values()] == ["inductive", "inductive", "transductive", "", ""]
    assert "capped at 5 photos" in rows["adapter"]["Note"]
    assert not rows["untaught"]["Note"]
    assert "does not use nel" in rows["adapter+nel"]["Note"]
    assert "no ResNet" in rows["adapter+resnet18"]["Note"]


def test_a_killed_benchmark_goes_on_and_replaces_only_its_own_files(toy_photos, settings, monkeypatch):
    def run(out, *more, phase="test"):
        benchmark(toy_photos, ["le"], Path(out), Protocol(2, phase), settings=[*settings, *more])

    epochs = []
    run_epoch = Trainer.run_epoch

    def dying(trainer, module, optimiser, finished):
        epochs.append(finished)
        if len(epochs) == 6:
            raise KeyboardInterrupt
        return run_epoch(trainer, module, optimiser, finished)

    run("whole")
    monkeypatch.setattr(Trainer, "run_epoch", dying)
    with pytest.raises(KeyboardInterrupt):
        run("out")
    Path("out/notes.txt").write_text("mine")
    run("out")
    assert len(epochs) <= 9
    assert np.array_equal(*(np.load(matrix(out, "le", 1))["scores"] for out in ("whole", "out")))
    epochs.clear()
    run("out", phase="val")
    assert not epochs
    run("out", "epochs=1")
    assert epochs == [0, 0]

    Path("out/table.tex").write_text("edited")
    with pytest.raises(ovczsl.OvczslError, match=r"table\.tex has been edited"):
        run("out")
    with pytest.raises(ovczsl.OvczslError, match="is no benchmark"):
        run(".")
    assert [Path("out", name).read_text() for name in ("notes.txt", "table.tex")] == ["mine", "edited"]


def test_a_table_of_words_is_refused_new_words(toy_photos, settings, monkeypatch):
    photos = shutil.copytree(toy_photos, Path("photos"))
    rows = toy.read_rows(photos / "labels.csv")
    renamed = [[row[0], "navy", *row[2:]] if row[1:3] == ["blue", "coal"] else row for row in rows]
    toy.write_rows(photos / "labels.csv", renamed)
    benchmark(photos, ["prototypes:Table,le"], Path("out"), Protocol(1), settings=settings)
    rows = rows_of("out")
    assert "navy" in rows["prototypes:Table"]["Note"]
    assert (rows["prototypes:Table"]["AUC"], bool(rows["le"]["A*O"])) == ("", True)
    monkeypatch.delattr(Trainer, "fit")
    with pytest.raises(ovczsl.OvczslError, match="navy"):
        ovczsl.train(photos, "model", "prototypes:Table", settings=settings)
    assert not Path("model").exists()


def test_no_file_makes_us_import_code(toy_photos):
    Path("recipe.toml").write_text('method = "prototypes:Prototypes"')
    with pytest.raises(ovczsl.OvczslError, match="only when you type"):
        ovczsl.train(toy_photos, "model", recipe="recipe.toml")
    with pytest.raises(ovczsl.OvczslError, match="only when you type"):
        benchmark(toy_photos, ["le,recipe.toml"], Path("out"), Protocol())
    assert "prototypes" not in sys.modules


def test_a_row_lays_its_own_settings_over_the_shared_ones_and_those_over_its_file():
    Path("a+b.toml").write_text('method = "oadis"\nepochs = 1\nbatch_size = 2\ntop_k = 2')
    typed = ["a+b.toml+NEL+epochs=5+optimiser.milestones=[1,2]+optimiser.factor=1e+0, adapter"]
    first, second = (entry.recipe() for entry in read_entries(typed, {"epochs": 3, "batch_size": 4}))
    assert (first.method, first.nel.enabled, first.epochs, first.batch_size, first.top_k) == ("oadis", True, 5, 4, 2)
    assert (first.optimiser.milestones, first.optimiser.factor, second.method) == ([1, 2], 1, "adapter")


@pytest.mark.parametrize(
    ("methods", "setting", "message"),
    [
        ("le,compcoss", "epochs=1", "Unknown method"),
        ("le,le", "epochs=1", "twice"),
        ("le+nell", "epochs=1", "unknown part"),
        ("le,adapter", "epoch=1", "is no setting"),
        ("adapter", "epochs=1", "None of these methods uses epochs"),
        ("le", "seed=1", "--seeds"),
        ("adapter+nel", "images.val_photos=1", "None of the methods can run"),
        ("absent:Method", "epochs=1", "Cannot import"),
        ("prototypes.py:Table", "epochs=1", "names no class"),
        ("prototypes:Task", "epochs=1", "no subclass"),
        ("prototypes:Method", "epochs=1", "lacks the methods"),
    ],
)
def test_a_typing_error_stops_it_at_once(toy_photos, methods, setting, message):
    with pytest.raises(ovczsl.OvczslError, match=message):
        benchmark(toy_photos, [methods], Path("out"), Protocol(), settings=[setting])
    assert not Path("out").exists()
