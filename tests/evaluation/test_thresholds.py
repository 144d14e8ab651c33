import json

import pytest
from typer.testing import CliRunner

import ovczsl
from ovczsl.cli import app
from ovczsl.evaluation import thresholds
from ovczsl.inputs.data.layouts import load_dataset
from tests import toy
from tests.helpers import save_photo


@pytest.fixture
def outcomes(monkeypatch):
    """The scores and hits that the rule is given from now on, a list for each column."""
    given = []
    rule = thresholds.promise_of

    def noting(scores, is_right, share):
        given.append([*scores, *is_right])
        return rule(scores, is_right, share)

    monkeypatch.setattr(thresholds, "promise_of", noting)
    return given


def as_given(answers):
    return pytest.approx([float(value) for side in zip(*answers, strict=True) for value in side], abs=1e-4)


def test_a_few_answers_give_no_threshold():
    found = thresholds.threshold_of([(0.99, True)] * 9, 0.95)
    assert (found["min_score"], found["covered"], found["answers"], found["accuracy"]) == (None, 0, 9, 1)
    assert found["more_labels"] > 0
    found = thresholds.threshold_of([(0.99, True)] * 200 + [(0.2, False)] * 200, 0.95)
    assert (found["min_score"], found["covered"], found["covered_accuracy"], found["accuracy"]) == (0.99, 200, 1, 0.5)


@pytest.mark.parametrize("own", [None, {"attributes": ["RED", "pink", "blue"], "objects": [*toy.THINGS, "ice"]}])
@pytest.mark.usefixtures("whole_photo")
def test_the_scores_are_those_of_predict_and_tag_on_the_words_in_use(
    toy_photos, folder, model, outcomes, own, tmp_path
):
    data = load_dataset(toy_photos)
    photos = data.photos_of("test")
    words = own or {"attributes": data.attributes, "objects": data.objects}
    fields = ovczsl.evaluate(toy_photos, folder, vocabulary=own, precision="fp32").to_dict()
    results = [(model.predict(photo.path, words), *photo.pair) for photo in photos]
    out = tmp_path / "tags.jsonl"
    ovczsl.tag([photo.path for photo in photos], out, words, model=folder, precision="fp32", per_group=True)
    rows = list(zip(map(json.loads, out.read_text().splitlines()), photos, strict=True))
    expected = [
        [(r[0].score, (r[0].attribute.lower(), r[0].object) == (a, o)) for r, a, o in results],
        [(r.attributes[0].score, r.attributes[0].name.lower() == a) for r, a, _ in results],
        [(r.objects[0].score, r.objects[0].name == o) for r, _, o in results],
        [(row["object_score"], row["object"] == photo.pair[1]) for row, photo in rows],
        [(row["attribute_score"], row["attribute"].lower() == photo.pair[0]) for row, photo in rows],
    ]
    assert outcomes == list(map(as_given, expected))
    assert fields["thresholds"]["pairs"] == len(words["attributes"]) * len(words["objects"])
    assert any("green" in warning for warning in fields["warnings"]) == bool(own)


def test_pairs_that_the_sample_lacks_compete_too(folder, tmp_path):
    for seed in range(2):
        save_photo(tmp_path / f"{seed}.png", seed)
    rows = [["image", "attribute", "object"], ["0.png", "red", "cup"], ["1.png", "blue", "bag"]]
    toy.write_rows(tmp_path / "labels.csv", rows)
    fields = ovczsl.evaluate(tmp_path, folder, precision="fp32").to_dict()
    assert (fields["candidate_pairs"], fields["thresholds"]["pairs"]) == (2, 4)
    flags = ["-m", str(folder), "--precision=fp32", "--group", "colour=red,blue,pink", "-o", "cup,bag"]
    printed = " ".join(CliRunner().invoke(app, ["evaluate", str(tmp_path), *flags]).stdout.split())
    assert all(text in printed for text in ["6 pairs", "colour_score", "more labels"])


def test_the_scores_of_scenes_are_those_of_describe_on_the_words_in_use(folder, model, outcomes, tmp_path):
    labels = [["0.png", "cup", "red"], ["1.png", "bag", "blue"], ["2.png", "kite", "red"]]
    for seed in range(3):
        save_photo(tmp_path / f"{seed}.png", seed)
    toy.write_rows(tmp_path / "labels.csv", [["image", "object", "colour"], *labels])
    words = {"attributes": {"Colour": ["red", "blue", "pink"]}, "objects": ["Cup", "bag"]}
    fields = ovczsl.evaluate(tmp_path, folder, vocabulary=words, precision="fp32").to_dict()
    best = [model.describe(tmp_path / name, words, known=[o])[0].attributes["Colour"][0] for name, o, _ in labels[:2]]
    assert outcomes[0] == as_given((word.score, word.name == row[2]) for word, row in zip(best, labels, strict=False))
    assert "kite" in fields["warnings"][0]


@pytest.mark.parametrize("share", [0, 95, float("nan"), "0.9"])
def test_a_bad_share(share):
    with pytest.raises(ovczsl.OvczslError, match="above 0 and up to 1"):
        ovczsl.evaluate("anywhere", share_right=share)
