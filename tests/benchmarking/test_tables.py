"""Figures, intervals and tables, from made-up scores."""

import csv
import io
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import ovczsl
from ovczsl.benchmarking.comparison import Row, differences, figures_of
from ovczsl.benchmarking.published import recognise
from ovczsl.benchmarking.tables import Results
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.score_files import write_scores
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.inputs.data.dataset import GROUPS, Dataset, Photo
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.runs.recipe import NelSettings, Recipe, TransductiveSettings
from tests.helpers import real_data

PAIRS = list(product("abc", "xyz"))


def protocol(tested, seen=(("a", "x"), ("b", "y"), ("a", "y")), each=40):
    photos = [Photo(Path(), pair, "train") for pair in seen] + [Photo(Path(), pair, "test") for pair in tested] * each
    return PairColumns.of_dataset(Dataset.from_photos(Path(), photos), "test", open_world=False)


def test_the_figures_are_those_of_evaluate(tmp_path):
    columns, labels = protocol(PAIRS)
    scores = (np.random.default_rng(0).normal(size=(len(labels), 9)) + 1.5 * np.eye(9)[labels]).astype(np.float32)
    write_scores(tmp_path / "test.npz", "test", columns, labels, np.array_split(scores, 7))
    assert np.array_equal(np.load(tmp_path / "test.npz")["scores"], scores)
    report = ovczsl.evaluate_scores(tmp_path / "test.npz").to_dict()
    figures = figures_of([collect_top_scores([scores], labels, columns, 1)])
    assert list(figures) == ["AUC", "HM", "Seen", "Unseen", *GROUPS]
    expected = [report[key] for key in ("auc", "best_hm", "best_seen", "best_unseen")]
    assert [one[0, 0] / 100 for one in figures.values()] == pytest.approx([*expected, *report["groups_topk"].values()])


def test_an_interval_is_paired_and_counts_the_seeds():
    columns, labels = protocol([("b", "x"), ("c", "x")], each=500)

    def row(*right):
        """In each seed, the first photos are the right ones."""
        truths = np.eye(len(columns.pairs), dtype=np.float32)[labels]
        runs = [truths * np.where(np.arange(1000) < count, 1, -1)[:, None] for count in right]
        return Row("", figures=figures_of([collect_top_scores([one], labels, columns, 1) for one in runs]))

    [steady] = differences([row(500), row(550)])
    # The normal interval of 50 photos that differ among 1,000. Unpaired, it would be three times as wide.
    half = 196 * np.sqrt(0.05 * 0.95 / 1000)
    assert steady[2:] == (
        "Accuracy",
        pytest.approx(5),
        pytest.approx(5 - half, abs=0.25),
        pytest.approx(5 + half, abs=0.25),
    )
    [unsteady] = differences([row(500), row(450, 550, 650)])
    assert unsteady.difference == pytest.approx(5)
    assert unsteady.low < 0 < 10 < unsteady.high


def test_names_stay_text():
    figures = {"A*O": np.array([[30.0] * 1001, [32.0] * 1001])}
    rows = [Row("=a_b|c&d%\\e", figures=figures, published={"A*O": 28.1}), Row("[x]", refusal="No.")]
    files = Results("50% <b>", rows, []).files()
    assert r"| =a\_b\|c\&d%\\e |  | inductive | 31.0 ± 1.4 (28.1) |" in files["table.md"]
    assert r"=a\_b\textbar{}c\&d\%\textbackslash{}e &  & inductive & 31.0 $\pm$ 1.4 (28.1) \\" in files["table.tex"]
    assert r"\caption{50\% \textless{}b\textgreater{}.}" in files["table.tex"]
    assert r"{[}x{]} &  &  & n/a \\" in files["table.tex"]
    first, second = csv.DictReader(io.StringIO(files["table.csv"]))
    assert [first[key] for key in ("Method", "A*O", "A*O sd")] == ["'=a_b|c&d%\\e", "31.0", "1.4142"]
    assert (second["A*O"], second["Note"]) == ("", "No.")


def test_a_published_figure_goes_only_with_its_own_kind_of_run():
    split = recognise(load_dataset(real_data("ut-zappos")))
    transductive = TransductiveSettings(enabled=True)
    assert split.figures_for(Recipe(method="epica"), 1)[0] == {"AUC": 25.59}
    assert split.figures_for(Recipe(method="epica"), 3)[0] == {"AUC": 63.08}
    assert split.figures_for(Recipe(method="epica", transductive=transductive), 1)[0] == {"AUC": 35.04}
    assert not split.figures_for(Recipe(method="compcos", transductive=transductive), 1)[0]
    assert not split.figures_for(Recipe(method="oadis", nel=NelSettings(enabled=True)), 1)[0]
    assert recognise(Dataset.from_photos(Path(), [Photo(Path(), ("a", "x"), "train")])) is None
