"""The default `train`, from photos to answers."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import ovczsl
from ovczsl.collection.packing import Packed
from ovczsl.collection.store import Store
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.files import sha256_of
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import Label
from ovczsl.learn.learning import Labelled, learn, words_of
from ovczsl.model.model import Model
from tests import toy
from tests.helpers import APPLE, WORDS, encoded, real_data, run_cli, save_labelled_photos, scores

EXACT = {"device": "cpu", "precision": "fp32"}
MIXED = ovczsl.Vocabulary(["Blue", "pink", "red", "green"], ["rock", "snow", "coal", "stone", "ice"])
PAIRS = [(colour, thing) for colour in toy.COLOURS for thing in toy.THINGS]
NEW = toy.draw("blue", "coal", 1000)


@pytest.fixture(scope="module")
def trained(toy_photos, folder, tmp_path_factory):
    summary = ovczsl.train(toy_photos, out := tmp_path_factory.mktemp("trained") / "model", model=folder)
    return summary, out


def answer(model, words=MIXED, **loading):
    return scores(ovczsl.predict(NEW, words, 99, model=model, **EXACT | loading))


def count_calls(monkeypatch, owner, name):
    pictures, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda self, batch: pictures.extend(batch) or original(self, batch))
    return pictures


def test_it_learns_seen_and_unseen_pairs(trained, toy_photos, folder):
    summary, out = trained
    assert (summary.photos, summary.beats_zero_shot) == (42, True)
    assert summary.trained["pair"] > 0.8 > 0.4 > summary.zero_shot["pair"]
    # With four photos of unseen pairs, the binned curve of a perfect model has this area.
    assert ovczsl.evaluate(toy_photos, out).auc == 0.875 > 0.5 > ovczsl.evaluate(toy_photos, folder).auc


@pytest.mark.usefixtures("whole_photo")
def test_predict_follows_the_documented_formula(trained, folder, model):
    out, image = trained[1], model.embed_images([NEW])[0]
    manifest, table = json.loads((out / "manifest.json").read_text()), np.load(out / "heads.npy")
    sides, added = [manifest["heads"]["groups"]["attribute"], manifest["heads"]["objects"]], {}
    for words, rows in zip(sides, np.split(table, [3]), strict=True):
        head, pretrained = rows[:, : len(image)] @ image + rows[:, -1], rows[:, len(image) : -1] @ image
        added |= dict(zip(words, head - (pretrained + head).max() + pretrained.max(), strict=True))
    priors = dict(
        zip(sorted(PAIRS), manifest["calibration"]["logit_scale"] * np.load(out / "priors.npy").ravel(), strict=True)
    )
    weights = {
        (a, o): score * np.exp(float(added.get(a.lower(), 0) + added.get(o, 0) + priors.get((a.lower(), o), 0)))
        for (a, o), score in answer(folder).items()
    }
    expected = {pair: weight / sum(weights.values()) for pair, weight in weights.items()}
    for words in (MIXED, {"pairs": list(MIXED)}):
        assert answer(out, words) == pytest.approx(expected, abs=1e-4)


def test_other_words_keep_their_scores_and_match(trained, folder):
    words = {"attributes": ["sliced", "whole"], "objects": WORDS["objects"]}
    before, after = (ovczsl.predict(APPLE, words, 8, model=model) for model in (folder, trained[1]))
    assert (scores(after), after.match) == (pytest.approx(scores(before)), pytest.approx(before.match))


def test_with_nothing_to_check_it_on_the_model_is_the_zero_shot_one(folder, tmp_path):
    rows = [(toy.draw("red", "coal", 0), "red", "coal"), (toy.draw("blue", "snow", 1), "blue", "snow")]
    assert ovczsl.train(rows, tmp_path / "out", model=folder).beats_zero_shot is False
    assert answer(tmp_path / "out") == pytest.approx(answer(folder))


def test_the_labels_of_test_photos_and_the_order_of_rows_change_nothing(trained, toy_photos, folder, tmp_path):
    header, *rows = toy.read_rows(toy_photos / "labels.csv")
    rows = [[toy_photos / name, *(("red", "coal") if phase == "test" else pair), phase] for name, *pair, phase in rows]
    ovczsl.train(toy.write_rows(tmp_path / "labels.csv", [header, *rows[::-1]]), tmp_path / "out", model=folder)
    assert answer(tmp_path / "out") == answer(trained[1])


def test_the_vectors_of_a_collection_give_the_heads_that_its_files_do(toy_photos, folder, tmp_path, monkeypatch):
    photos = sorted(load_dataset(toy_photos).photos_of("train"), key=lambda photo: sha256_of(photo.path))
    summary = ovczsl.train([(photo.path, *photo.pair) for photo in photos], tmp_path / "out", model=folder, thin=True)
    ovczsl.Collection.open(tmp_path / "photos", folder).update([photo.path for photo in photos])
    with Store(tmp_path / "photos").reading() as database:
        stored = database.execute("SELECT digest, vector FROM contents JOIN vectors USING (number) ORDER BY digest")
        digests, blobs = zip(*stored, strict=True)
    vectors = Packed.of(blobs).vectors()
    labels = [Label({"attribute": photo.pair[0]}, photo.pair[1]) for photo in photos]
    model = Model.load(folder)
    pictures = count_calls(monkeypatch, ImageEncoder, "embed")
    learnt = learn(
        model.scorer, words_of(labels), Labelled(Embeddings(vectors), labels, [one.hex() for one in digests])
    )
    assert not pictures
    assert (learnt.trained, learnt.beats_zero_shot) == (summary.trained, True)
    images = Embeddings(vectors)
    found = model.with_heads(learnt.heads).predictor(MIXED, 20)(images)
    expected = Model.load(tmp_path / "out").predictor(MIXED, 20)(images)
    for ours, theirs in zip(found, expected, strict=True):
        assert scores(ours) == pytest.approx(scores(theirs), abs=1e-3)


def test_rows_take_every_form_of_image(toy_photos, folder, tmp_path):
    forms = [str, lambda path: path.read_bytes(), Image.open, lambda path: io.BytesIO(encoded(Image.open(path), "BMP"))]
    rows = (
        (forms[n % 4](photo.path), *photo.pair) for n, photo in enumerate(load_dataset(toy_photos).photos_of("train"))
    )
    assert ovczsl.train(rows, tmp_path / "out", model=folder).photos == 42
    assert next(iter(answer(tmp_path / "out", None))) == ("blue", "coal")


@pytest.mark.parametrize("pairs", [[("red", "coal"), ("red", "snow")], [("red", "coal"), ("blue", "coal")]])
def test_one_attribute_or_one_object_will_do(pairs, folder, tmp_path, monkeypatch):
    # Which precision is fastest varies, and the tiny encoder in int8 can hardly tell the two greys apart.
    monkeypatch.setattr("ovczsl.runtime.tuning.Tuning.best", "fp32")
    ovczsl.train(
        [(toy.draw(*pair, seed), *pair) for pair in pairs for seed in range(6)], tmp_path / "out", model=folder
    )
    assert [next(iter(scores(ovczsl.predict(toy.draw(*p, 99), model=tmp_path / "out")))) for p in pairs] == pairs


@pytest.mark.usefixtures("empty_cache")
def test_overwriting_encodes_only_new_photos_and_loses_nothing(folder, tmp_path, monkeypatch):
    rows, out = [(toy.draw(*pair, seed), *pair) for seed in range(4) for pair in PAIRS], tmp_path / "out"
    ovczsl.train(rows[:27], out, model=folder)
    (out / "notes.txt").write_text("mine")
    first = answer(out)
    with pytest.raises(ovczsl.OvczslError, match="--overwrite"):
        ovczsl.train(rows, out, model=folder)
    with pytest.raises(ovczsl.DatasetError, match="Missing images"):
        ovczsl.train([*rows, ("gone.png", "red", "coal")], out, model=folder, overwrite=True)
    assert answer(out) == first
    pictures = count_calls(monkeypatch, ImageEncoder, "embed")
    ovczsl.train(rows, out, model=folder, overwrite=True)
    assert len(pictures) == 9
    assert answer(out) != first
    assert ((out / "notes.txt").read_text(), {path.name for path in tmp_path.iterdir()}) == ("mine", {"out", "cache"})


@pytest.mark.slow
def test_a_thin_folder_answers_alike_moves_with_its_base_and_knows_it(trained, toy_photos, folders, tmp_path):
    base = shutil.copytree(folders["siglip"], tmp_path / "here/base")
    ovczsl.train(toy_photos, tmp_path / "here/thin", model=base, thin=True)
    thin = (tmp_path / "here").rename(tmp_path / "there") / "thin"
    assert {path.name for path in thin.iterdir()} == {"manifest.json", "heads.npy", "priors.npy", "trained-photos.npy"}
    assert answer(thin) == answer(trained[1])
    assert run_cli("export", thin, "--out", tmp_path / "whole").returncode == 0
    shutil.rmtree(thin.with_name("base"))
    assert answer(tmp_path / "whole") == answer(trained[1])
    shutil.copytree(folders["clip"], thin.with_name("base"))
    with pytest.raises(ovczsl.ModelError, match="is thin, and needs the encoders of"):
        ovczsl.Recognizer.load(thin)


@pytest.mark.slow
def test_an_export_with_one_precision_predicts_describes_and_opens_a_collection(trained, folder, tmp_path):
    small = tmp_path / "small"
    assert run_cli("export", trained[1], "--out", small, "--precision", "INT8").returncode == 0
    assert [path.name for path in small.glob("image.*.onnx")] == ["image.int8.onnx"]
    assert answer(small, precision="auto") == answer(trained[1], precision="int8")
    things = [ovczsl.describe(NEW, known=["coal"], model=one, precision="int8")[0] for one in (small, trained[1])]
    assert things[0].box == pytest.approx(things[1].box, abs=0.1)
    assert things[0].attributes["attribute"][0].name == things[1].attributes["attribute"][0].name
    ovczsl.Collection.open(tmp_path / "photos", folder).update([APPLE])
    assert len(ovczsl.Collection.open(tmp_path / "photos", small).search("red")) == 1
    assert "has no precision 'int4'" in run_cli("export", small, "--out", tmp_path / "no", "--precision", "int4").stderr
    assert not (tmp_path / "no").exists()


def two_tone(top, middle, thing, seed):
    """A random encoder hardly knows where a colour is, so each group is a channel of the upper half."""
    pixels = np.array(toy.draw("green", thing, seed))
    pixels[:16, :, [0, 2]] = [240 * (top == "light"), 240 * (middle == "light")]
    return Image.fromarray(pixels)


@pytest.mark.slow
def test_groups_with_the_same_words_and_empty_cells_serve_describe(folder, tmp_path):
    kinds = [(top, middle, thing) for top in ("light", "dark") for middle in ("light", "dark") for thing in toy.THINGS]
    rows = [["SKU", "Image", "Top", "Middle", "Object", "Price"]]
    for number, (top, middle, thing) in enumerate(kinds * 8):
        two_tone(top, middle, thing, number).save(tmp_path / f"{number}.png")
        rows.append([f"A{number}", f"{number}.png", top if number % 5 else "", middle * (thing != "snow"), thing, 9])
    toy.write_rows(tmp_path / "labels.csv", rows)
    done = run_cli("train", tmp_path, "--model", folder, "--out", tmp_path / "out", PYTHONPROFILEIMPORTTIME="1")
    assert "Columns left out: sku, price" in done.stderr
    assert "in the group Middle" in done.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    for top, middle, thing in kinds:
        picture = two_tone(top, middle, thing, 500)
        [found] = ovczsl.describe(picture, known=[thing], model=tmp_path / "out")
        expected = {"Top": top} | ({} if thing == "snow" else {"Middle": middle})
        assert {group: words[0].name for group, words in found.attributes.items()} == expected


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.slow
def test_each_box_teaches_its_own_thing(folder, tmp_path, monkeypatch):
    halves, rows = [(0, 0, 0.5, 1), (0.5, 0, 1, 1)], [["image", "colour", "object", "left", "top", "right", "bottom"]]
    for number, colours in enumerate([(a, b) for a in toy.COLOURS for b in toy.COLOURS] * 3):
        pixels = np.repeat([[toy.COLOURS[colour] for colour in colours]], 16, axis=1).repeat(32, axis=0)
        Image.fromarray((pixels + number % 20).astype("u1")).save(tmp_path / f"{number}.png")
        rows += [[f"{number}.png", colour, "wall", *box] for colour, box in zip(colours, halves, strict=True)]
    toy.write_rows(tmp_path / "labels.csv", rows)
    ovczsl.train(tmp_path, tmp_path / "out", model=folder)
    pictures = count_calls(monkeypatch, PatchEncoder, "embed")
    ovczsl.train(tmp_path, tmp_path / "out", model=folder, overwrite=True)
    assert not pictures
    scene = ovczsl.describe(tmp_path / "2.png", boxes=halves, model=tmp_path / "out")
    assert [thing.attributes["colour"][0].name for thing in scene] == ["red", "blue"]
    fields = json.loads(run_cli("evaluate", tmp_path, "--model", tmp_path / "out", "--json").stdout)
    assert fields["describe"]["thresholds"]["groups"]["colour"]["answers"] == 54


def test_what_cannot_work_is_refused(trained, toy_photos, folder, tmp_path):
    (tmp_path / "full").mkdir()
    save_labelled_photos(tmp_path / "full", ["red"], ["cup"], per_pair=3)
    for changes, message in [
        ({"dataset": tmp_path / "full"}, "at least two pairs"),
        ({"dataset": [(APPLE, "red")]}, r"Row 1: .* is not \(image, attribute, object\)"),
        ({"dataset": [(APPLE, "red", "apple"), (APPLE, 5, "apple")]}, "Row 2: .* not text"),
        ({"dataset": []}, "No row"),
        ({"group_columns": ["size"]}, "no column 'size'"),
        ({"model": trained[1]}, "trained already"),
        ({"settings": {"images.colour": 1}}, "images.colour is no setting"),
        ({"out": tmp_path / "full", "overwrite": True}, "no unfinished run"),
        ({"out": folder, "overwrite": True}, "pretrained model"),
        ({"dataset": [(APPLE, {"size": "big"}, "apple")], "method": "linear"}, "does not use groups"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            ovczsl.train(**{"dataset": toy_photos, "out": tmp_path / "out", "model": folder} | changes)
        assert [path.name for path in tmp_path.iterdir()] == ["full"]


@pytest.mark.default_model
@pytest.mark.usefixtures("users_cache")
def test_the_default_model_learns_cut_styles(tmp_path):
    assert run_cli("split", real_data("chop"), "--out", tmp_path / "split").returncode == 0
    done = run_cli("train", tmp_path / "split", "--out", tmp_path / "out", "--thin")
    assert done.returncode == 0, done.stderr
    before, after = ovczsl.evaluate(tmp_path / "split"), ovczsl.evaluate(tmp_path / "split", tmp_path / "out")
    assert after.best_hm > 1.3 * before.best_hm
    assert after.best_unseen > before.best_unseen
    assert sum(path.stat().st_size for path in (tmp_path / "out").iterdir()) < 5e6
