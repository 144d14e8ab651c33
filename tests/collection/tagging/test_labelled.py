import csv
import json
import shutil

import pytest
from pyarrow import parquet
from typer.testing import CliRunner

import ovczsl
from ovczsl.cli import app
from ovczsl.collection.teacher import Lessons
from ovczsl.learn.trust import Promise
from tests import toy
from tests.helpers import GROUPS, save_photo

WORDS = {"attributes": {"colour": list(toy.COLOURS)}, "objects": list(toy.THINGS)}
PAIRS = [(colour, thing) for colour in toy.COLOURS for thing in toy.THINGS]
TRUTH = {f"sku-{n}": {"object": thing, "colour": colour} for n, (colour, thing) in enumerate(PAIRS * 10)}
LABELLED = list(TRUTH)[:63]
OTHERS = list(TRUTH)[63:]
EXACT = {"device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def unlabelled(folder, tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    for seed, (sku, words) in enumerate(TRUTH.items()):
        toy.draw(words["colour"], words["object"], seed).save(root / f"{sku}.png")
    rows = [[sku, f"{sku}.png", words["object"]] for sku, words in TRUTH.items()]
    table = toy.write_rows(root / "shop.csv", [["sku", "image", "type"], *rows])
    ovczsl.Collection.open(root / "collection", folder, **EXACT).update(table, id_column="sku", vocabulary=WORDS)
    for photo in root.glob("*.png"):
        photo.unlink()
    return root / "collection"


@pytest.fixture
def shop(unlabelled, tmp_path):
    return shutil.copytree(unlabelled, tmp_path / "shop")


def label(shop, labels):
    photos = ovczsl.Collection.open(shop, **EXACT)
    photos.label(labels)
    return photos


def tagged(source, out, *arguments, **settings):
    out = out / "tags.jsonl"
    summary = ovczsl.tag(source, out, *arguments, overwrite=True, **EXACT, **settings)
    return summary, {row.get("id", row["image"]): row for row in map(json.loads, out.read_text().splitlines())}


def count_right(rows):
    return sum(rows[sku].items() >= TRUTH[sku].items() for sku in OTHERS)


def test_a_row_a_photo_has_what_predict_gives_its_known_object(folder, model, tmp_path):
    save_photo(tmp_path / "0.png", 0)
    rows = [["sku", "image", "type"], ["1", "0.png", "Shirt"], ["2", "0.png", "bag"], ["3", "0.png", ""]]
    table = toy.write_rows(tmp_path / "shop.csv", [*rows, ["4", "0.png", "kite"], ["5", "gone.png", "bag"]])
    settings = {"model": folder, "per_group": True, "known_column": "type", "id_column": "sku", **EXACT}
    for ending in ("csv", "parquet"):
        summary = ovczsl.tag(table, tmp_path / f"out.{ending}", GROUPS, keep_columns=["type"], **settings)
        assert summary == ovczsl.TagSummary(5, 2)
    assert (tmp_path / "out.csv").read_text().splitlines()[0] == (
        "image,id,type,object,object_score,colour,colour_score,sleeves,sleeves_score,error,format_version"
    )
    shirt, bag, unknown, kite, gone = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    pairs = model.predict(tmp_path / "0.png", GROUPS, top_k=100)
    for group, words in GROUPS["attributes"].items():
        rivals = [pair for pair in pairs if pair.object == "shirt" and pair.attribute in words]
        share = rivals[0].score / sum(pair.score for pair in rivals)
        assert (shirt[group], shirt[f"{group}_score"]) == (rivals[0].attribute, pytest.approx(share, abs=1e-3))
    assert (shirt["object"], shirt["object_score"], bag["object"], bag["sleeves"]) == ("shirt", 1, "bag", None)
    assert unknown["object"] in GROUPS["objects"]
    assert unknown["object_score"] < 1
    assert ("'kite'" in kite["error"], kite["object"], gone["colour"]) == (True, None, None)


def test_a_collection_tags_with_what_it_has_learnt_unless_another_model_is_named(shop, folder, tmp_path):
    _, untaught = tagged(shop, tmp_path, per_group=True)
    label(shop, {sku: TRUTH[sku] for sku in LABELLED})
    _, taught = tagged(shop, tmp_path, per_group=True)
    assert count_right(taught) >= 0.9 * len(OTHERS) > count_right(untaught)
    assert tagged(shop, tmp_path, per_group=True, model=folder)[1] == taught
    _, other = tagged(shop, tmp_path, per_group=True, model=shutil.copytree(folder, tmp_path / "other"))
    assert [other[sku] for sku in OTHERS] == [untaught[sku] for sku in OTHERS]
    assert all(other[sku].items() >= TRUTH[sku].items() for sku in LABELLED)
    _, pairs = tagged(shop, tmp_path, id_column="sku")
    best = {sku: pairs[sku]["predictions"][0] for sku in OTHERS}
    assert count_right({sku: pair | {"colour": pair["attribute"]} for sku, pair in best.items()}) >= 0.9 * len(OTHERS)


def test_labels_come_back_as_they_were_given_in_every_form(shop, tmp_path):
    odd = {"sku-0": {"object": "snow", "colour": "blue"}, "sku-1": {"colour": "green"}, "sku-2": {"object": "coal"}}
    odd |= {"sku-3": {"object": "(none)"}, "sku-4": {"object": "coal", "colour": "(none)"}}
    label(shop, {sku: TRUTH[sku] for sku in LABELLED} | {sku: {"object": None, "colour": None} for sku in odd})
    label(shop, odd | {("sku-70", "coal"): {"colour": "red"}})
    rows = tagged(shop, tmp_path, per_group=True)[1]
    pairs = tagged(shop, tmp_path, id_column="sku", top_k=9)[1]
    things = tagged(shop, tmp_path, id_column="sku", describe=True)[1]
    for sku, words in odd.items():
        pair = pairs[sku]["predictions"][0]
        thing = things[sku]["things"][0]
        assert all((rows[sku][name], rows[sku][f"{name}_score"]) == (word, 1) for name, word in words.items())
        assert {"object": pair["object"], "colour": pair["attribute"]}.items() >= words.items()
        assert "object" not in words or (thing["object"], thing["score"]) == (words["object"], 1)
        assert "colour" not in words or thing["attributes"]["colour"][0] == {"name": words["colour"], "score": 1}
        scores = [pair["score"] for pair in pairs[sku]["predictions"]]
        assert (len(scores), scores) == (9, sorted(scores, reverse=True))
    assert [pair["score"] for pair in pairs["sku-0"]["predictions"]] == [1] + [0] * 8
    assert sum(pair["score"] for pair in pairs["sku-2"]["predictions"] if pair["object"] == "coal") == pytest.approx(1)
    assert rows["sku-3"]["colour"] is None
    [coal] = [thing for thing in things["sku-70"]["things"] if thing["object"] == "coal"]
    assert (coal["score"], coal["attributes"]["colour"][0]) == (1, {"name": "red", "score": 1})
    assert tagged(shop, tmp_path, per_group=True, known_column="type")[1]["sku-0"]["object"] == "snow"
    known = tagged(shop, tmp_path, describe=True, known_column="type", id_column="sku")[1]
    assert [thing["object"] for thing in known["sku-0"]["things"]] == ["snow"]


def test_labels_do_not_answer_another_question(shop, tmp_path):
    label(shop, {"sku-0": TRUTH["sku-0"]})
    words = {"attributes": {"Colour": ["dark", "light"]}, "objects": ["COAL", "snow"]}
    row = tagged(shop, tmp_path, words, per_group=True)[1]["sku-0"]
    assert (row["object"], row["object_score"], row["Colour"] in ("dark", "light")) == ("COAL", 1, True)


@pytest.mark.parametrize("known_column", [None, "type"])
def test_min_accuracy_fills_the_cells_that_reach_the_measured_score(shop, tmp_path, known_column):
    promises = label(shop, {sku: TRUTH[sku] for sku in LABELLED}).fillable(min_accuracy=0.9)
    _, full = tagged(shop, tmp_path, per_group=True)
    summary, rows = tagged(shop, tmp_path, min_accuracy=0.9, known_column=known_column)
    for name, promise in promises.items():
        sure = {sku: row for sku, row in full.items() if row[f"{name}_score"] >= promise.min_score}
        if name == "object" and known_column:
            sure = {sku: TRUTH[sku] | {"object_score": 1} for sku in TRUTH}
        filled = {sku: (row[name], row[f"{name}_score"]) for sku, row in rows.items() if row[name]}
        assert filled == {sku: (row[name], row[f"{name}_score"]) for sku, row in sure.items()}
        assert len(filled) > len(LABELLED)
        assert summary.columns[name] == promise._replace(share=len(filled) / len(TRUTH))


def test_a_score_below_the_promise_leaves_its_cell_empty(shop, tmp_path, monkeypatch):
    label(shop, {sku: TRUTH[sku] for sku in LABELLED})
    _, full = tagged(shop, tmp_path, per_group=True)
    middle = sorted(full[sku]["colour_score"] for sku in OTHERS)[len(OTHERS) // 2]
    promise = Promise(middle, 0.5, 0.95, (0.9, 1.0), 30, 0)
    monkeypatch.setattr(Lessons, "promises", lambda *_: {"object": promise._replace(min_score=None), "colour": promise})
    _, rows = tagged(shop, tmp_path, min_accuracy=0.9)
    sure = [sku for sku in OTHERS if full[sku]["colour_score"] >= middle]
    assert [sku for sku in OTHERS if rows[sku]["colour"]] == sure != OTHERS
    assert not any(rows[sku]["object"] or rows[sku]["object_score"] for sku in OTHERS)


def test_too_few_labels_fill_only_themselves(shop, tmp_path):
    label(shop, {sku: TRUTH[sku] for sku in LABELLED[:9]})
    out = tmp_path / "sheet.csv"
    done = CliRunner().invoke(app, ["tag", str(shop), "--out", str(out), "--min-accuracy", "0.95", "--precision=fp32"])
    assert "colour: 10% filled" in done.stdout
    assert "more labels" in done.stdout
    assert "Expect" not in done.stdout
    rows = csv.DictReader(out.read_text().splitlines())
    assert [row["id"] for row in rows if row["object"] or row["colour"]] == LABELLED[:9]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("id_column", [None, "sku"])
def test_a_sheet_goes_back_through_label_from_any_folder(collection, photos, tmp_path, id_column, ending):
    table = toy.write_rows(photos / "shop.csv", [["sku", "image"], ["=1", "0.png"], ["2", "1.png"]])
    collection.update(table, id_column=id_column)
    sheet = tmp_path / "elsewhere" / f"sheet.{ending}"
    ovczsl.tag(tmp_path / "collection", sheet, GROUPS, per_group=True, **EXACT)
    _, rows = tagged(tmp_path / "collection", tmp_path, GROUPS, per_group=True)
    done = CliRunner().invoke(app, ["label", str(tmp_path / "collection"), str(sheet)])
    assert done.exit_code == 0, done.exception
    columns = ["object", *GROUPS["attributes"]]
    assert collection.labels() == {key: {name: row[name] for name in columns if row[name]} for key, row in rows.items()}


def test_what_min_accuracy_cannot_measure_is_refused(shop, tmp_path):
    for source, settings, message in [
        (shop, {"min_accuracy": 0.95}, "has none"),
        (["0.png"], {"min_accuracy": 0.95}, "has none"),
        (shop, {"min_accuracy": 95}, "above 0 and up to 1"),
        (shop, {"min_accuracy": 0.95, "describe": True}, "Use one"),
        (shop, {"per_group": True, "min_score": 0.3}, "setting of describe"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            tagged(source, tmp_path, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["shop"]


def test_evaluate_gives_a_collection_the_promise_that_tag_keeps(shop, tmp_path):
    with pytest.raises(ovczsl.DatasetError, match="no labels"):
        ovczsl.evaluate(shop, **EXACT)
    promises = label(shop, {sku: TRUTH[sku] for sku in LABELLED}).fillable(min_accuracy=0.9)
    evaluation = ovczsl.evaluate(shop, share_right=0.9, **EXACT)
    fields = evaluation.to_dict()
    for name, promise in promises.items():
        assert fields["columns"][name]["promise"] == json.loads(json.dumps(promise._asdict()))
        assert fields["columns"][name]["accuracy"] > 0.8
    command = ["evaluate", str(shop), "--share-right", "0.9", "--precision=fp32"]
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout) == fields
    assert "from 63 labels" in " ".join(CliRunner().invoke(app, command).stdout.split())
    with pytest.raises(ovczsl.OvczslError, match="no report"):
        ovczsl.write_report(evaluation, tmp_path / "report")
    with pytest.raises(ovczsl.OvczslError, match="other settings"):
        ovczsl.evaluate(shop, open_world=True)
