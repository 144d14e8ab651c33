"""Programs that follow the user docs of a release keep working: every example of those docs, page by page."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from PIL import Image

import ovczsl
from ovczsl.files import sha256_of
from ovczsl.research import run
from tests.helpers import ROOT, save_photo
from tests.released.pages import PAGES, Page, json_lines, run_command

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_default_model")]

CUTS = ["sliced", "whole", "diced", "peeled"]
FRUITS = ["apple", "pear", "plum", "mango"]
SKUS = ["A-100", "A-101", "A-102"]
INSTALLS = "it installs packages"
FOLLOWERS = {}


@pytest.mark.parametrize("name", PAGES)
def test_a_released_page_can_be_followed(name, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(ROOT / "examples", "examples")
    page = Page(name)
    FOLLOWERS[name](page, request.getfixturevalue)
    assert not page.left


@pytest.mark.parametrize("flags", ["--epochs 1", "--epochs 1 --nel --set nel.words=words.yaml --set nel.k=2"])
def test_the_adapter_refuses_the_flags_of_the_loop_and_linear_takes_them(flags, toy_photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("words.yaml").write_text("attributes: [pink, lime, navy]\nobjects: [soot, rock, ice]\n")
    line = f"ovczsl train {shutil.copytree(toy_photos, 'my-photos')} --out exports/mine --thin {flags}"
    with pytest.raises(ovczsl.OvczslError, match="--method linear"):
        run_command(line)
    assert "AUC" in run_command(f"{line} --method linear")
    assert ovczsl.predict("my-photos/1.png", model="exports/mine")[0].object in ("coal", "stone", "snow")


def follows(name):
    return lambda follower: FOLLOWERS.setdefault(name, follower)


def save_photos(*paths):
    for seed, path in enumerate(paths):
        save_photo(Path(path), seed)


def save_fruit(folder, first_seed=0):
    """48 photos, in folders named after their pairs."""
    for seed, (cut, fruit, number) in enumerate(product(CUTS, FRUITS, range(3)), first_seed):
        save_photo(Path(folder, f"{cut}_{fruit}", f"{number}.jpg"), seed)


def save_shop():
    """The spreadsheet and the words of the catalogue's tutorial, which other pages name too."""
    page = Page("docs/catalogue.md")
    page.save("csv", "shop.csv")
    page.save("yaml", "words.yaml")
    save_photos("photos/a100.jpg", "photos/a101.jpg", "photos/a102.jpg")


def save_epica_that_reads_shoes(folder):
    """The stored one reads only the words of its table, so two of those are renamed."""
    tokenizer = shutil.copytree(ROOT / "tests/stored/v1/epica", folder) / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"lime"', '"suede"').replace('"soot"', '"sandals"'))
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"][tokenizer.name] = {"size": tokenizer.stat().st_size, "sha256": sha256_of(tokenizer)}
    (folder / "manifest.json").write_text(json.dumps(manifest))


def rows_of(path):
    return pyarrow.csv.read_csv(path).to_pylist()


def column(rows, name):
    return [row[name] for row in rows]


def count_pictures(folder):
    return len([Image.open(path).load() for path in Path(folder).iterdir()])


def report_of(folder):
    assert Path(folder, "report.html").read_text(encoding="utf-8")
    return Path(folder, "report.json").read_text(encoding="utf-8")


def pairs_of(answer):
    return {(pair["attribute"], pair["object"]) for pair in answer["predictions"]}


def assert_has_the_fields(found, shown):
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_has_the_fields(found[name], value)
    elif isinstance(shown, list):
        assert_has_the_fields(found[0], shown[0])
    else:
        assert isinstance(found, type(shown))


@follows("README.md")
def _readme(page, fixture):
    save_fruit("my-photos")
    page.pass_over("make example", "make quick", "make test", because=INSTALLS)
    assert "match: " in page.run("ovczsl predict")
    assert "examples/scene.png" in page.run("ovczsl describe")
    assert count_pictures("drawn") == 1
    attribute, thing, score, match = page.python("ovczsl.predict").printed.split()
    assert (attribute, thing) in product(["red", "sliced"], ["apple", "pear"])
    assert 0.25 <= float(score) <= 1
    assert 0 <= float(match) <= 1
    assert "on 48 photos" in page.run("ovczsl train")
    page.run("ovczsl evaluate")
    assert "at_bias_0" in report_of("report")
    page.run("ovczsl tag")
    assert len(rows_of("tags.csv")) == 48
    page.run("ovczsl index")
    assert len(ovczsl.Collection.open("library")) == 48
    assert ".jpg" in page.run("ovczsl search")
    page.pass_over("pip install", because=INSTALLS)
    assert page.parse("ovczsl demo", because="serving/README.md runs it")["port"] == 7860
    assert page.parse("ovczsl serve", because="serving/README.md runs it")["port"] == 3000


@follows("docs/catalogue.md")
def _catalogue(page, fixture):
    # To a model with random weights, no word of a group fits as often as not.
    fixture("monkeypatch").setattr("ovczsl.scenes.results.LEAST_MATCH", 0)
    save_photos("photos/a100.jpg", "photos/a101.jpg", "photos/a102.jpg")
    page.save("csv", "shop.csv")
    page.save("yaml", "words.yaml")
    page.run("ovczsl describe")
    assert count_pictures("drawn") == 2
    page.run("ovczsl index")
    run_command("ovczsl index shop.csv --out catalogue")
    page.run("ovczsl tag")
    rows = rows_of("attributes.csv")
    assert column(rows, "sku") == SKUS
    assert column(rows, "price") == [29.9, 59, 89]
    assert all(row["colour"] and row["pattern"] and row["colour_score"] > 0 for row in rows)
    assert [bool(row["sleeves"]) for row in rows] == [True, True, False]
    page.run("--sheet red-shirts.html")
    assert "<html" in Path("red-shirts.html").read_text(encoding="utf-8")
    assert "A-100" in page.run("summer wedding")
    hits = page.run("--like photos/a101.jpg")
    assert min(SKUS, key=hits.index) == "A-101"


@follows("docs/collections.md")
def _collections(page, fixture):
    save_shop()
    shutil.copy("photos/a102.jpg", "photo.jpg")
    page.run("ovczsl index")
    page.run("--sheet hits.html")
    assert "A-100" in Path("hits.html").read_text(encoding="utf-8")
    hits = json_lines(page.run("--json"))
    assert sorted(column(hits, "id")) == SKUS
    assert_has_the_fields(hits, [{"image": "a.jpg", "score": 0.5}])
    hits = page.run("--like photo.jpg")
    assert min(SKUS, key=hits.index) == "A-102"
    page.run("ovczsl tag")
    assert column(rows_of("tags.csv"), "id") == SKUS
    ran = page.python("Collection.open")
    assert ran.printed.splitlines()[0] == "0 0 0 0 0 3"
    assert sorted(hit.id for hit in ran.names["hits"]) == SKUS


@follows("docs/data-sets.md")
def _data_sets(page, fixture):
    save_photos("pairs/images/001.jpg", "things/1.jpg", "things/2.jpg")
    page.save("csv", "pairs/labels.csv")
    with Path("pairs/labels.csv").open("a") as table:
        table.write("../things/1.jpg,blue,plate,train\n")
    run_command("ovczsl train pairs --out from-pairs --thin")
    assert ("dark red", "coffee cup") in pairs_of(ovczsl.predict("things/1.jpg", model="from-pairs").to_dict())
    page.save("csv", "things/labels.csv")
    assert "3 things in 2 photos" in run_command("ovczsl evaluate things --scenes --report report")
    assert "presence_map" in report_of("report")


@follows("docs/describing.md")
def _describing(page, fixture):
    save_shop()
    save_photos("a.jpg", "b.jpg")
    ran = page.python("scene.draw()")
    assert len(ran.printed.splitlines()) == len(ran.names["scene"])
    assert Image.open("described.png").size == Image.open("examples/scene.png").size
    page.run("--draw drawn")
    assert count_pictures("drawn") == 1
    assert column(json_lines(page.run("--json")), "image") == ["a.jpg", "b.jpg"]
    # The tiny model is sure of nothing, so it is told what is there.
    [answer] = json_lines(run_command("ovczsl describe a.jpg --vocabulary words.yaml --json --known shirt"))
    assert_has_the_fields(answer, json.loads(page.text("json")))
    [shirt], [boxed] = page.python("known=").values
    assert shirt.object == "shirt"
    assert shirt.attributes["colour"][0].name in ("red", "green", "blue")
    assert boxed.box == pytest.approx((0.7, 0.4, 0.96, 0.86))


@follows("docs/evaluating.md")
def _evaluating(page, fixture):
    save_fruit("my-photos")
    shutil.copytree(fixture("toy_photos"), "ut-zappos")
    for name, folder in zip(["first", "second"], fixture("folders").values(), strict=True):
        shutil.copytree(folder, Path("exports", name))
    for phase in ("val", "test"):
        np.savez(
            phase,
            scores=np.eye(4),
            labels=np.arange(4),
            pairs=[[0, 0], [0, 1], [1, 0], [1, 1]],
            pair_train=[True, False, False, True],
            pair_val=[True] * 4,
            pair_test=[True] * 4,
        )
    assert "AUC" in page.run("--report report")
    assert "best_hm" in report_of("report")
    [figures] = json_lines(page.run("--open-world"))
    assert 0 <= figures["auc"] <= 1
    page.run("-m exports/first")
    assert "second" in report_of("report")
    assert "100.0" in page.run("--scores test.npz")
    assert "both words new" in page.run("ovczsl split")
    assert set(column(rows_of("my-split/labels.csv"), "split")) == {"train", "val", "test"}
    four, figures, _ = page.python("ovczsl.evaluate").values
    assert four == tuple(figures[name] for name in ("auc", "best_hm", "best_seen", "best_unseen"))
    assert "test" in report_of("report")


@follows("docs/predicting.md")
def _predicting(page, fixture):
    save_photos("a.jpg", "shoe.jpg")
    Path("words.csv").write_text("attribute,object\nsliced,apple\nwhole,pear\n")
    save_epica_that_reads_shoes(Path("exports/epica"))
    ran = page.python("Recognizer.load")
    best, (attributes, objects), match, answer, again = ran.values
    assert best == tuple(answer["predictions"][0].values())
    assert len(answer["predictions"]) == 3
    assert {word.name for word in [*attributes, *objects]} == {"red", "sliced", "apple", "pear"}
    assert match == answer["match"]
    assert (again[0].attribute, again[0].object) == best[:2]
    assert len(ran.printed.splitlines()) == 3
    assert "match: " in page.run("ovczsl predict examples/apple.png")
    assert "coffee cup" in page.run("--top-k 3")
    answers = json_lines(page.run("--json"))
    assert [pairs_of(answer) for answer in answers] == [{("sliced", "apple"), ("whole", "pear")}] * 2
    assert "precision" in page.run("ovczsl doctor")
    assert_has_the_fields(answers[0], json.loads(page.text("json")))
    page.save("yaml", "words.yaml")
    words = ovczsl.Vocabulary.load("words.yaml")
    assert [thing for attribute, thing in words if attribute == "sleeveless"] == ["shirt"]
    page.run("--heat-maps maps")
    assert count_pictures("maps") == 2
    assert page.python("heat_maps").names["maps"].weights.shape == (2, 7, 7)
    assert Image.open("suede.png").format == "PNG"


@follows("docs/tagging.md")
def _tagging(page, fixture):
    save_shop()
    Path("paths.txt").write_text("photos/a100.jpg\nphotos/a102.jpg\n")
    shutil.copytree(fixture("folder"), "exports/mine")
    page.run("tags.csv")
    assert [row["object_3"] in ("bag", "shoe") for row in rows_of("tags.csv")] == [True] * 3
    page.run("tags.parquet")
    assert pyarrow.parquet.read_table("tags.parquet").num_rows == 2
    assert page.python("ovczsl.tag").values == [(3, 0)]
    assert [len(pairs_of(row)) for row in json_lines(Path("tags.jsonl").read_text())] == [3] * 3
    page.run("--describe")
    rows = rows_of("things.csv")
    assert column(rows, "id") == SKUS
    assert column(rows, "object") == ["shirt", "dress", "handbag"]
    page.pass_over("pip install", because=INSTALLS)
    assert page.parse("--workers 2", because="Ray is slow to start, and has tests of its own")["workers"] == 2
    assert page.parse("--address auto", because="it needs a cluster")["address"] == "auto"


@follows("docs/tutorial.md")
def _tutorial(page, fixture):
    save_fruit("my-photos")
    save_fruit("more-photos", first_seed=100)
    save_photos("new.jpg")
    assert "Right pair" in page.run("ovczsl train")
    trained_words = page.run("your training words")
    assert any(cut in trained_words for cut in CUTS)
    assert "grated" in page.run("or any others")
    page.run("ovczsl evaluate")
    assert "calibration_error" in report_of("report")
    page.pass_over("pip install", because=INSTALLS)
    with page.server("ovczsl serve --model"):
        assert pairs_of(page.curl("/v1/predict")) < set(product(CUTS, FRUITS))


@follows("exports/README.md")
def _exports(page, fixture):
    save_fruit("my-photos")
    page.run("--thin")
    assert not list(Path("exports/thin").glob("*.onnx"))
    page.run("ovczsl export")
    assert [path.name for path in Path("exports/small").glob("image.*.onnx")] == ["image.int8.onnx"]
    assert ovczsl.predict("examples/apple.png", model="exports/small")[0].object in FRUITS


@follows("serving/README.md")
def _serving(page, fixture):
    save_shop()
    run_command("ovczsl index shop.csv --out catalogue --id-column sku --precision fp32")
    fruit = set(product(["red", "sliced"], ["apple", "pear"]))
    page.pass_over("pip install", because=INSTALLS)
    with page.server("ovczsl serve") as server:
        with page.server("ovczsl demo") as demo:
            assert "<html" in demo.client.get("/").text
        assert len(pairs_of(page.curl("top_k=2")) & fruit) == 2
        page.curl("-X PUT")
        assert pairs_of(page.curl("vocabulary=fruit")) == fruit
        assert column(page.curl("/v1/describe")["things"], "object") == ["apple"]
        assert pairs_of(page.python("httpx.post").names["response"].json()) == fruit
        for path in ("/v1/vocabularies/fruit", "/v1/vocabularies", "/v1/model", "/livez", "/metrics", "/docs.json"):
            assert server.client.get(path).status_code == 200, path
        assert server.client.delete("/v1/vocabularies/fruit").is_success
    with page.server("--collection catalogue"):
        assert sorted(column(page.curl("/v1/search")["hits"], "id")) == SKUS
        assert column(page.curl("/v1/predict/batch")["results"], "id") == ["a", "b"]
        assert np.linalg.norm(json.loads(page.python("openai").printed)) == pytest.approx(1, abs=1e-4)
    page.pass_over("bentoml build", "bentoml serve", because="tests/serving builds a Bento and serves it")
    page.pass_over("bentoml containerize", because="it needs Docker")
    assert page.parse("ovczsl export", because="it downloads the real model")["out"]
    page.pass_over("docker run", because="it needs Docker")
    page.pass_over("pip uninstall", "pip install", because=INSTALLS)
    assert "device" in page.run("ovczsl doctor")
    assert page.parse("--device cuda", because="it needs a GPU")["max_queue"] == 256


@follows("training/README.md")
def _training(page, fixture):
    save_fruit("my-photos")
    save_photos("1.jpg", "2.jpg")
    shutil.copytree(ROOT / "training", "training")
    assert "on 48 photos" in page.run("ovczsl train my-photos")
    # The papers' methods download their encoders and train for hours, so they stop once their recipe is loaded.
    recipes = []
    fixture("monkeypatch").setattr(run, "train", lambda _, plan: recipes.append(plan.recipe))
    for part in ("--recipe", "--transductive", "--nel"):
        page.run(part)
    oadis, epica, compcos = recipes
    assert [recipe.method for recipe in recipes] == ["oadis", "epica", "compcos"]
    assert oadis.model["partners"] == "batch"
    assert epica.transductive.enabled
    assert (compcos.nel.enabled, compcos.nel.k) == (True, 10)
    shutil.rmtree("exports/mine")
    zero_shot, trained, _ = page.python("ovczsl.train").printed.split()
    assert 0 <= min(float(zero_shot), float(trained)) <= 1
    assert {pair.object for pair in ovczsl.predict("1.jpg", model="exports/mine")} == {"apple", "pear"}
