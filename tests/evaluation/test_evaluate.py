import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import ovczsl
from ovczsl import DatasetError
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.split_folder import write_split
from ovczsl.inputs.data.splitting import standard_split
from tests.brute_force import BruteForce, random_case
from tests.helpers import real_data, run_cli, save_labelled_photos, save_photo, scores
from tests.toy import read_rows

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture
def photos(tmp_path):
    folder = save_labelled_photos(
        tmp_path / "photos", ["dark red", "old", HOSTILE], ["cup", "hat", "[b]shoe", "pen"], 5
    )
    lines = (folder / "labels.csv").read_text().splitlines()
    (folder / "labels.csv").write_text("\n".join(line for line in lines if not line.endswith("old,pen")))
    return folder


@pytest.fixture
def split(photos, tmp_path):
    (tmp_path / "split").mkdir()
    write_split(standard_split(load_dataset(photos), 0), tmp_path / "split", "standard", 0)
    return tmp_path / "split"


@pytest.fixture
def encoded_photos(monkeypatch, empty_cache):
    calls, embed = [], ImageEncoder.embed
    monkeypatch.setattr(ImageEncoder, "embed", lambda self, pictures: calls.extend(pictures) or embed(self, pictures))
    return calls


def evaluate(dataset, folder, **settings):
    return ovczsl.evaluate(dataset, folder, **{"device": "cpu", "precision": "fp32"} | settings).to_dict()


@pytest.mark.parametrize(("open_world", "encoding"), [(False, "words"), (True, "words"), (True, "phrases")])
@pytest.mark.usefixtures("whole_photo")
def test_what_is_evaluated_is_what_predict_serves(split, folder, open_world, encoding):
    data, model = load_dataset(split), ovczsl.Recognizer.load(folder, "cpu", "fp32", encoding=encoding)
    pairs = [(a, o) for a in data.attributes for o in data.objects] if open_world else data.pairs
    answers = [scores(model.predict(photo.path, {"pairs": pairs}, 99)) for photo in data.photos_of("test")]
    case = {
        "scores": np.log([[answer[pair] for pair in pairs] for answer in answers]),
        "labels": np.array([pairs.index(photo.pair) for photo in data.photos_of("test")]),
        "pairs": np.array([[data.attributes.index(a), data.objects.index(o)] for a, o in pairs]),
        **{f"pair_{phase}": np.array([pair in data.listed[phase] for pair in pairs]) for phase in ("train", "test")},
    }
    found, plain = (
        evaluate(split, folder, open_world=open_world, top_k=2, encoding=encoding),
        BruteForce(case, 2, open_world),
    )
    assert found["exact"] == pytest.approx(plain.exact())
    assert found["at_bias_0"] == pytest.approx(plain.at(0))
    assert found["candidate_pairs"] == len(plain.candidates)
    val = evaluate(split, folder, open_world=open_world, top_k=2, encoding=encoding, phase="val")
    assert found["at_validation_bias"]["bias"] == val["hm_bias"]


@pytest.mark.usefixtures("whole_photo")
def test_unsplit_photos_get_plain_accuracy(photos, folder, model):
    data = load_dataset(photos)
    hits = [photo.pair in scores(model.predict(photo.path, {"pairs": data.pairs}, 3)) for photo in data.photos]
    found = evaluate(photos, folder, top_k=3)
    assert found["at_bias_0"]["pair"] == np.mean(hits)
    assert (found["auc"], found["best_unseen"], found["phase"]) == (None, None, None)


def test_photos_are_encoded_once_even_across_an_interruption(photos, folder, encoded_photos, monkeypatch):
    embed = ImageEncoder.embed

    def interrupted(self, pictures):
        if len(encoded_photos) == 20:
            raise KeyboardInterrupt
        return embed(self, pictures)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ImageEncoder, "embed", interrupted)
        evaluate(photos, folder)
    assert evaluate(photos, folder) == evaluate(photos, folder)
    assert len(encoded_photos) == 55
    save_photo(photos / "0.png", 999)
    evaluate(photos, folder)
    assert len(encoded_photos) == 56
    evaluate(photos, folder, precision="int8")
    assert len(encoded_photos) == 56 + 55


def test_all_problems_are_named_before_the_model_is_opened(split, folder):
    data, table = load_dataset(split), (split / "labels.csv").read_text()
    missing, cut, copy = (photo.path for photo in data.photos_of("test")[:3])
    trained = data.photos_of("train")[0].path
    missing.unlink()
    cut.write_bytes(cut.read_bytes()[:200])
    shutil.copy(trained, copy)
    (split / "labels.csv").write_text(f"{table}./{trained.name},old,cup,test\n")
    with pytest.raises(DatasetError) as refusal:
        evaluate(split, "./no model is opened yet")
    for message in [f"Missing images (1): {missing}", f"Unreadable images (1): {cut}", f"val and test (1): {trained}"]:
        assert message in str(refusal.value)

    (split / "labels.csv").write_text(table)
    found = evaluate(split, folder, skip_bad_images=True)
    assert found["images"] == len(data.photos_of("test")) - 2
    assert all(any(str(path) in warning for warning in found["warnings"]) for path in (missing, cut, copy))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.links, self.text = [], [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name == "src"]
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_the_command_compares_models_in_one_self_contained_report(split, folders, tmp_path):
    models = [part for folder in folders.values() for part in ("--model", folder)]
    done = run_cli(
        "evaluate", split, *models, "--device", "cpu", "--precision", "fp32", "--json", "--report", tmp_path / "r"
    )
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert printed == [evaluate(split, folder) for folder in folders.values()]
    assert json.loads((tmp_path / "r/report.json").read_text())["evaluations"] == printed
    page = Page(tmp_path / "r/report.html")
    assert (page.tags.count("polyline"), page.tags.count("script")) == (2, 0)
    assert HOSTILE in page.text
    assert len(page.addresses) == sum(len(fields["worst_mistakes"]) for fields in printed) > 0
    assert all(address.startswith("data:image/jpeg") for address in page.addresses)
    assert all(link == "mistakes.csv" or link.startswith(tmp_path.as_uri()) for link in page.links)


@pytest.mark.parametrize("top_k", [1, 3])
@pytest.mark.usefixtures("whole_photo")
def test_the_report_has_the_mistakes_that_predict_makes(split, folder, model, tmp_path, top_k):
    data = load_dataset(split)
    photos, wrong = data.photos_of("test"), {}
    for photo in photos:
        answers = list(scores(model.predict(photo.path, {"pairs": data.pairs}, 99)))
        answers = [pair for pair in answers if pair in data.listed["train"] | data.listed["test"]]
        if photo.pair not in answers[:top_k]:
            wrong[str(photo.path)] = " ".join(answers[0])
    evaluation = ovczsl.evaluate(split, folder, top_k=top_k, precision="fp32")
    text = Page(ovczsl.write_report(evaluation, tmp_path)).text
    header, *rows = read_rows(tmp_path / "mistakes.csv")
    assert header == ["model", "row", "image", "true", "predicted"]
    assert {image: predicted for _, _, image, _, predicted in rows} == wrong
    assert f"{len(photos) - len(wrong)} of {len(photos)} photos" in text
    assert all(Path(mistake["image"]).name in text for mistake in evaluation.to_dict()["worst_mistakes"])
    words = {"attributes": data.attributes, "objects": data.objects}
    hits = sum(photo.pair in scores(model.predict(photo.path, words, top_k)) for photo in photos)
    outcome = "named right" if top_k == 1 else "have their pair among the best 3"
    assert f"{hits} of {len(photos)} photos {outcome} by predict, where all 12 pairs" in text
    assert ("both words are right" in text, "None of the best 3 answers" in text) == (top_k == 1, top_k == 3)


def test_the_report_pictures_the_worst_mistakes_and_links_all(photos, folder, tmp_path):
    page = Page(ovczsl.write_report(ovczsl.evaluate(photos, folder, precision="fp32"), tmp_path))
    _, *rows = read_rows(tmp_path / "mistakes.csv")
    assert f"The 24 worst of {len(rows)} mistakes" in page.text
    assert page.links == ["mistakes.csv", *(Path(row[2]).as_uri() for row in rows)]
    assert "not split into seen and unseen pairs" in page.text


@pytest.mark.slow
def test_undefined_figures_are_words_in_the_table_and_the_report(photos, folder, tmp_path):
    case = random_case(0)
    np.savez(tmp_path / "s.npz", **case | {"labels": case["labels"] * 0})
    done = run_cli(
        "evaluate", photos, "--model", folder, "--scores", tmp_path / "s.npz", "--report", tmp_path, COLUMNS="200"
    )
    assert ["AUC", "undefined", "undefined"] in [line.split() for line in done.stdout.splitlines()]
    assert "no images of unseen pairs" in Page(tmp_path / "report.html").text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Give a DATASET"), (["nowhere"], "Cannot read the data set"), (["x", "--phase", "train"], "val or test")],
)
@pytest.mark.slow
def test_errors_of_the_command(arguments, message):
    done = run_cli("evaluate", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.default_model
def test_the_default_model_on_a_split_of_real_photos(users_cache, tmp_path):
    assert run_cli("split", real_data("fruit"), "--out", tmp_path / "split").returncode == 0
    assert ovczsl.evaluate(tmp_path / "split", validation_bias=False).auc > 0.8
