import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ovczsl
from ovczsl.evaluation.scenes import average_precision
from ovczsl.inputs.data.scenes import read_scenes
from ovczsl.scenes.regions import overlap
from tests.helpers import run_cli, save_photo
from tests.toy import write_rows

HEADER = ["image", "attribute", "object", "left", "top", "right", "bottom"]
OBJECTS = ["<b>ag", "hat"]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1).filter(lambda cases: any(t for _, t in cases)))
def test_average_precision_equals_its_definition(cases):
    scores, truth = map(np.array, zip(*cases, strict=True))
    assert average_precision(scores, truth) == pytest.approx(
        np.mean([truth[scores >= s].mean() for s in scores[truth]])
    )


@pytest.mark.slow
def test_the_figures_are_those_of_describe_and_the_report_draws_mistakes(folder, model, tmp_path):
    labels = [
        (f"{n}.png", ["red", "red", "blue", ""][n % 4], OBJECTS[n % 3 > 0], 0, 0, 1, 0.3 + n / 20) for n in range(12)
    ]
    for number in range(13):
        save_photo(tmp_path / f"{number}.png", number)
    write_rows(tmp_path / "labels.csv", [HEADER, *labels, ["12.png"]])
    flags = ["--scenes", "--model", folder, "--precision", "fp32", "--json", "--report", tmp_path / "report"]
    fields = json.loads(run_cli("evaluate", tmp_path, *flags).stdout)

    words = ovczsl.Vocabulary(["blue", "red"], OBJECTS)
    things = [model.describe(tmp_path / name, words, known=[thing])[0] for name, _, thing, *_ in labels]
    right = np.array([t.attributes["attribute"][0].name == row[1] for t, row in zip(things, labels, strict=True)])
    by_colour = [right[[row[1] == colour for row in labels]] for colour in words.attributes]
    found = {(n, thing.object) for n in range(13) for thing in model.describe(tmp_path / f"{n}.png", words)}
    true = {(n, row[2]) for n, row in enumerate(labels)}
    expected = {
        "attribute_accuracy": np.concatenate(by_colour).mean(),
        "attribute_mean_accuracy": np.mean([hits.mean() for hits in by_colour]),
        "mean_iou": np.mean([overlap(thing.box, row[3:]) for thing, row in zip(things, labels, strict=True)]),
        "presence_f1": 2 * len(found & true) / (len(found) + len(true)),
    }
    assert (fields["photos"], fields["things"]) == (13, 12)
    assert {name: fields["describe"][name] for name in expected} == pytest.approx(expected)
    page = (tmp_path / "report/report.html").read_text()
    assert page.count("data:image/jpeg") == 2 * len(fields["mistakes"]) > 0
    assert "&lt;b&gt;ag" in page and "<b>ag" not in page


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a.png", "red", "hat", 10, 10, 90, 90], "line 2: .* not as pixels"),
        (["a.png", "red", "hat", 0, "", 1, 1], "line 2: Its box"),
        (["a.png", "red", ""], "line 2: Its image or object is empty"),
        (["a.png"], "has no things"),
    ],
)
def test_bad_labels(row, message, tmp_path):
    with pytest.raises(ovczsl.DatasetError, match=message):
        read_scenes(write_rows(tmp_path / "labels.csv", [HEADER, row]), "test")
