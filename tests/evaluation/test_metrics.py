import json

import numpy as np
import pytest

from ovczsl import DatasetError, evaluate_scores
from ovczsl.evaluation import top_scores
from ovczsl.evaluation.clusters import cluster_words
from tests.brute_force import BruteForce, random_case
from tests.helpers import real_data


def figures(case, **settings):
    return evaluate_scores(case, **settings).to_dict()


def assert_holds(found, expected, key=""):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value, name)
    else:
        assert found == pytest.approx(expected, abs=1e-5 if key in {"bias", "hm_bias"} else 1e-6, rel=0), key


@pytest.mark.parametrize("number", range(1, 9))
@pytest.mark.parametrize("k", ["1", "2", "3"])
def test_the_fields_own_evaluators(number, k):
    path = real_data("golden") / f"case_0{number}.npz"
    golden = json.loads(path.with_suffix(".json").read_text())
    found = figures(path, phase=golden["phase"], open_world=golden["open_world"], top_k=int(k))
    assert_holds(found, golden["expected"][k] | {"exact": golden["exact"][k]})


@pytest.mark.parametrize("seed", range(30))
def test_random_cases_equal_brute_force(seed):
    ties, k, open_world = seed % 2 == 1, [1, 2, 3, 1, 7][seed % 5], seed % 3 == 0
    case = random_case(seed, images=160 if ties and seed > 20 else 24, ties=ties)
    found, plain = figures(case, top_k=k, open_world=open_world), BruteForce(case, k, open_world)
    assert_holds(found, plain.binned() | {"exact": plain.exact()})
    for bias in (0, 1000):
        expected = plain.at(bias)
        if ties:  # Which of two tied wrong pairs is kept is left open.
            del expected["attr"], expected["obj"]
        assert_holds(found[f"at_bias_{bias}"], expected)


def test_a_large_k_equals_brute_force():
    case = random_case(0, attributes=10, objects=12)
    assert_holds(figures(case, top_k=30), BruteForce(case, 30, False).binned())


def test_files_and_small_chunks_change_nothing(tmp_path, monkeypatch):
    case = random_case(1, images=101)
    expected = figures(case, top_k=2)
    monkeypatch.setattr(top_scores, "_CELLS_PER_CHUNK", 130)
    monkeypatch.setattr(top_scores, "_CELLS_PER_BLOCK", 50)
    for scores in (case["scores"].astype(">f8"), np.asfortranarray(case["scores"])):
        np.savez_compressed(tmp_path / "s.npz", **case | {"scores": scores})
        assert figures(tmp_path / "s.npz", top_k=2) | {"model": "scores"} == expected


def test_the_scale_of_the_scores_does_not_matter_to_the_exact_curve():
    case = random_case(2, images=80)
    for factor in (2.0**20, 2.0**-60):
        scaled = figures(case | {"scores": case["scores"] * factor})
        assert (scaled["exact"], scaled["at_bias_1000"]) == (figures(case)["exact"], figures(case)["at_bias_1000"])


def test_softmax_is_over_all_columns():
    case = random_case(3, images=80)
    weights = np.exp(case["scores"].astype(float) / 0.5)
    assert_holds(
        figures(case, softmax=0.5),
        {"exact": figures(case | {"scores": weights / weights.sum(1, keepdims=True)})["exact"]},
    )


def test_the_validation_bias_comes_from_validation_alone():
    test = random_case(4, images=80)
    val = test | {"scores": test["scores"][::-1] + test["pair_train"], "labels": test["labels"][::-1]}
    found, bias = figures(test, val_scores=val)["at_validation_bias"], figures(val, phase="val")["hm_bias"]
    assert found["bias"] == bias != figures(test)["hm_bias"]
    assert_holds(found, BruteForce(test, 1, False).at(bias))


@pytest.mark.slow
def test_intervals_are_as_wide_as_the_spread_between_samples():
    whole = random_case(5, images=30_000)
    parts = [whole | {key: whole[key][start::30] for key in ("scores", "labels")} for start in range(30)]
    results = [figures(part) for part in parts]
    widths = [np.ptp(result["intervals"]["auc"]) for result in results]
    assert np.mean(widths) == pytest.approx(3.92 * np.std([result["auc"] for result in results]), rel=0.35)
    assert all(low < result["auc"] < high for result in results for low, high in [result["intervals"]["auc"]])


@pytest.mark.parametrize(("label", "present", "absent"), [(0, "seen", "unseen"), (1, "unseen", "seen")])
def test_undefined_figures_are_none_with_the_reason(label, present, absent):
    case = random_case(6)
    found = figures(case | {"labels": np.full_like(case["labels"], label)})
    assert [found[key] for key in ("auc", "best_hm", f"best_{absent}", "curve")] == [None] * 4
    assert found[f"best_{present}"] > 0
    assert f"no images of {absent} pairs" in found["warnings"][-1]
    assert "NaN" not in json.dumps(found)


def test_ties_and_labels_that_cannot_win_are_counted():
    case = random_case(7, ties=True)
    outside = (~(case["pair_train"] | case["pair_test"])[case["labels"]]).sum()
    found = figures(case)
    assert f"pair lists ({outside})" in found["warnings"][0]
    assert "ties with a wrong one" in found["warnings"][1]
    assert sum(found["group_images"].values()) == 30 - outside


CASE = random_case(8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": np.where(np.arange(30)[:, None] == 9, np.nan, CASE["scores"])}, "NaN at row 9"),
        ({"scores": CASE["scores"] + np.inf}, "infinity"),
        ({"scores": CASE["scores"].T}, "Give numbers with shape"),
        ({"scores": CASE["scores"].astype(object)}, "object"),
        ({"labels": CASE["labels"] - 1}, "labels are outside"),
        ({"labels": CASE["labels"][:0]}, "labels is int64"),
        ({"pairs": CASE["pairs"] * 0}, "repeated row"),
        ({"pair_train": np.arange(len(CASE["pairs"]))}, "not a list of indices"),
        ({"attr_seen": np.ones(1, bool)}, "has only 1"),
        ({"pair_test": None}, "'pair_test' is missing"),
    ],
)
def test_bad_scores_are_refused(change, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **{key: value for key, value in (CASE | change).items() if value is not None})
    with pytest.raises(DatasetError, match=f"bad.npz.*{message}"):
        evaluate_scores(tmp_path / "bad.npz")


def test_a_file_that_is_no_archive_is_named(tmp_path):
    (tmp_path / "text.npz").write_text("1,2")
    with pytest.raises(DatasetError, match=r"Cannot read .*text\.npz"):
        evaluate_scores(tmp_path / "text.npz")


def test_clusters_do_not_chain():
    arc = {word: np.array([np.cos(0.5 * step), np.sin(0.5 * step)]) for step, word in enumerate("abcdefg")}
    assert [sorted(cluster) for cluster in cluster_words(arc, 0.8)] == [["a", "b", "c"], ["d", "e", "f"]]


def test_cluster_accuracy_confusions_and_mistakes_on_a_worked_case(tmp_path):
    (tmp_path / "glove.txt").write_text("3 2\nold 1 0\nnew 1 0.1\nvery 1 0\nancient 1 0.2\nred 0 1\n")
    case = {
        "attributes": ["old", "new", "very ancient", "red"],
        "objects": ["car"],
        "pairs": [[0, 0], [1, 0], [2, 0], [3, 0]],
        "pair_train": [1, 1, 0, 1],
        "pair_test": [1, 1, 1, 1],
        "labels": [0, 0, 1, 2, 2, 3],
        # At the best bias, just under -0.5, the second unseen image would be a miss. As served, it is a hit.
        "scores": [[5, 0, -9, 0], [0, 2, -9, 0], [0, 0, -9, 7], [0, 0, 1, 0], [0, 0, 0.5, 0], [0, 0, -9, 5]],
    }
    found = figures(case, word_vectors=tmp_path / "glove.txt")
    [cluster] = found["clusters"]["attributes"]
    assert (sorted(cluster["words"]), cluster["unseen_words"]) == (["new", "old", "very ancient"], ["very ancient"])
    assert (cluster["seen"], cluster["unseen"]) == ({"accuracy": 1 / 3, "images": 3}, {"accuracy": 1, "images": 2})
    assert [mistake["row"] for mistake in found["worst_mistakes"]] == [2, 1]
    assert found["confusions"]["attributes"][0] == {"true": "old", "predicted": "new", "images": 1}
    assert "lack of a vector (1): car" in found["warnings"][0]
