import json
import shutil
import tracemalloc
from dataclasses import asdict

import numpy as np
import pytest

import ovczsl
from ovczsl.arrays import unit
from ovczsl.collection import approximate, pages, shelves
from ovczsl.collection.packing import pack
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.store import Settings, Store
from tests.helpers import APPLE, GROUPS, ROOT, WORDS, assert_still_holds, run_cli, save_photo
from tests.toy import write_rows


def scored(hits):
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    return {hit.image: hit.score for hit in hits}


@pytest.mark.parametrize("most_held", [1, 400, 10**6])
@pytest.mark.usefixtures("whole_photo")
def test_scores_are_the_cosines_of_the_public_vectors(photos, folder, model, most_held, tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "_ROWS_PER_BLOCK", 2)
    monkeypatch.setattr(shelves, "_HELD_BYTES", most_held)
    collection = ovczsl.Collection.open(tmp_path / "c", folder, "cpu", "fp32")
    assert collection.search("red dress") == []
    collection.update(photos)
    paths = list(map(str, sorted(photos.iterdir())))
    vectors, [text] = model.embed_images(paths), model.embed_texts(["Red  dress"])
    assert vectors.dtype == text.dtype == np.float32
    assert np.linalg.norm([text, *vectors], axis=1) == pytest.approx(1)
    assert model.embed_images([]).shape == model.embed_texts([]).shape == (0, len(text))
    for hits, query in [(collection.search("red dress"), text), (collection.search(like=paths[3]), vectors[3])]:
        assert scored(hits) == pytest.approx(dict(zip(paths, vectors @ query, strict=True)), abs=1e-4)
    assert collection.search("red dress", 2) == collection.search("red dress")[:2]
    matches = {path: model.predict(path, {"pairs": [["red", "dress"]]}).match for path in paths}
    assert [hit.id for hit in collection.search(attribute="red", object="dress")] == sorted(paths, key=matches.get)[
        ::-1
    ]


@pytest.mark.parametrize(("word", "group"), [("Green", "colour"), ("pink", None)])
def test_a_pair_is_looked_for_among_things(collection, photos, model, word, group, decoded):
    collection.update(photos, vocabulary=GROUPS)
    decoded.clear()
    hits = collection.search(attribute=word, object="bag")
    assert hits and not decoded
    words = (
        GROUPS if group else GROUPS | {"attributes": GROUPS["attributes"] | {"colour": ["red", "green", "blue", word]}}
    )
    expected = {}
    for path in map(str, photos.iterdir()):
        found = [
            (thing.score * {one.name: one.score for one in thing.attributes["colour"]}[word.lower()], thing.box)
            for thing in model.describe(path, words, min_score=0.05)
            if thing.object == "bag"
        ]
        expected |= {path: max(found)} if found else {}
    assert scored(hits) == pytest.approx({path: score for path, (score, _) in expected.items()}, abs=1e-3)
    assert all(hit.box == expected[hit.image][1] for hit in hits)


@pytest.mark.parametrize(
    "question",
    [{}, {"text": "a", "like": APPLE}, {"text": "a", "object": "b"}, {"text": " "}, {"text": "a", "top_k": 0}],
)
def test_bad_questions(collection, question):
    with pytest.raises(ovczsl.OvczslError):
        collection.search(**question)


@pytest.mark.slow
def test_a_large_collection_has_an_index_that_is_rebuilt_and_extended(
    collection, photos, folder, tmp_path, monkeypatch
):
    for seed in range(6, 300):
        save_photo(photos / f"{seed}.png", seed)
    collection.update(photos)
    exact = collection.search(like=APPLE, top_k=5)
    monkeypatch.setattr(approximate, "LEAST_VECTORS", 200)
    monkeypatch.setattr(approximate, "_CANDIDATES", 100)

    def reopened():
        return ovczsl.Collection.open(tmp_path / "collection", precision="fp32")

    assert reopened().search(like=APPLE, top_k=5) == exact
    [index] = (tmp_path / "collection").glob("*.faiss")
    index.write_bytes(index.read_bytes()[:1000])
    large = reopened()
    assert large.search(like=APPLE, top_k=5) == exact and index.stat().st_size > 1000
    with monkeypatch.context() as patch:
        patch.setattr(approximate, "_CODES_SCANNED", 1)
        assert len(large.search(like=APPLE, top_k=1000)) == 300, "more than the index proposes"

    shutil.copy(APPLE, photos / "apple.png")
    (photos / exact[0].image).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(approximate.ApproximateIndex, "refresh", lambda *_: None)
        collection.update(photos)
    for _ in ("before the index has it", "and after"):
        assert list(scored(large.search(like=APPLE, top_k=5))) == [str(photos / "apple.png"), *scored(exact[1:])]
        collection.update(photos)
    assert not index.exists()


@pytest.mark.parametrize("name", ["pretrained", "adapter", "finetune", "compcos", "epica"])
def test_tagging_reads_no_photo_and_gives_the_same_rows(name, photos, tmp_path):
    model = shutil.copytree(ROOT / "tests/stored/v1" / name, tmp_path / name)
    words = {"attributes": ["red", "pink", "blue"], "objects": ["coal", "ice", "snow"], "exclude": [("pink", "coal")]}
    table = write_rows(tmp_path / "shop.csv", [["SKU", "image"], *([n, f"photos/{n}.png"] for n in (3, 0, 9, 1))])
    ovczsl.Collection.open(tmp_path / "c", model, "cpu", "fp32").update(table, vocabulary=words)
    questions = [{}, {"id_column": "sku", "keep_columns": True}, {"describe": True, "min_score": 0.1}]

    def rows(source, **settings):
        summary = ovczsl.tag(source, tmp_path / "out.jsonl", words, 3, overwrite=True, precision="fp32", **settings)
        return [asdict(summary), *map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())]

    expected = [rows(table, model=model, **question) for question in questions]
    shutil.rmtree(photos)
    for question, from_files in zip(questions, expected, strict=True):
        assert_still_holds(rows(tmp_path / "c", **question), from_files)


def test_describing_a_collection_needs_its_things_or_known_objects(collection, photos, tmp_path):
    collection.update(write_rows(tmp_path / "shop.csv", [["image", "type"], ["photos/0.png", "pear"]]))
    settings = {"describe": True, "precision": "fp32"}
    with pytest.raises(ovczsl.VocabularyError, match="no things of the object"):
        ovczsl.tag(tmp_path / "collection", tmp_path / "out.jsonl", WORDS, **settings)
    ovczsl.tag(tmp_path / "collection", tmp_path / "out.jsonl", WORDS, known_column="type", **settings)
    [thing] = json.loads((tmp_path / "out.jsonl").read_text())["things"]
    assert (thing["object"], thing["box"]) == ("pear", [0, 0, 1, 1])


@pytest.mark.slow
def test_the_commands(photos, folder, tmp_path):
    (photos / "0.png").rename(photos / "<img src=x>.png")
    table = write_rows(
        tmp_path / "shop.csv", [["sku", "image"], ['"><script>', "photos/<img src=x>.png"], ["7", "photos/1.png"]]
    )
    flags = ["--out", tmp_path / "c", "--id-column", "sku", "--model", folder, "--precision", "fp32"]
    assert "has 2 photos: 2 added" in run_cli("index", table, *flags).stdout
    done = run_cli(
        "search", tmp_path / "c", "red dress", "--json", "--sheet", tmp_path / "hits.html", "--precision=fp32"
    )
    hits = ovczsl.Collection.open(tmp_path / "c", precision="fp32").search("red dress")
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {"id": h.id, "image": h.image, "score": h.score, "match": h.match, "ranked": "photos", "read_as": None}
        for h in hits
    ]
    page = (tmp_path / "hits.html").read_text()
    assert page.count("data:image/jpeg") == 2 and "<script" not in page and "<img src=x" not in page
    assert "no collection" in run_cli("search", tmp_path / "typo", "red").stderr
    assert not (tmp_path / "typo").exists()


def test_shelves_that_grow_stay_within_their_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "_ROWS_PER_BLOCK", 50)
    monkeypatch.setattr(shelves, "_HELD_BYTES", 10**6)
    store = Store(tmp_path / "c")
    store.create(Settings.new("", {}))
    held = shelves.Shelves()
    [vector] = pack(np.ones((1, 1000), np.float32))
    tracemalloc.start()
    try:
        with store.writing() as database:
            for count in (200, 400, 600):
                for thing in "abcd":
                    database.executemany("INSERT INTO things VALUES (NULL, 1, ?, 1, '', ?)", [(thing, vector)] * 200)
                    assert sum(len(block.numbers) for block in held.blocks(database, thing, "")) == count
                    assert 0.4e6 < tracemalloc.get_traced_memory()[0] < 1.1e6
    finally:
        tracemalloc.stop()


def test_a_collection_hands_out_the_embeddings_of_its_photos(collection, photos, model, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE", 2)
    store = Store(tmp_path / "collection")
    with store.reading() as database:
        assert read_embeddings(database)[1].vectors.shape == model.embed_images([]).shape
    rows = [[f"sku-{number}", f"photos/{number}.png"] for number in (3, 9, 8, 7, 0, 1)]
    collection.update(write_rows(tmp_path / "shop.csv", [["sku", "image"], *rows]), id_column="sku", vocabulary=GROUPS)
    with store.reading() as database:
        ids, embeddings = read_embeddings(database, with_things=True)
    paths = [photos / f"{number}.png" for number in (3, 0, 1)]
    assert ids == ["sku-3", "sku-0", "sku-1"]
    assert embeddings.vectors == pytest.approx(model.embed_images(paths), abs=1e-4)
    described = [[(one.object, one.box) for one in model.describe(path, GROUPS, min_score=0.05)] for path in paths]
    assert any(described)
    assert [[(one.object, one.box) for one in things] for things in embeddings.things] == described


def test_the_codes_for_a_gpu_find_a_vector(tmp_path):
    vectors = unit(np.random.default_rng(0).normal(size=(400, 32)).astype(np.float32))
    (store := Store(tmp_path / "c")).create(Settings.new("", {}))
    with store.writing() as database:
        database.executemany("INSERT INTO vectors VALUES (?, ?)", enumerate(pack(vectors), start=1))
        database.execute("INSERT INTO contents (number) SELECT number FROM vectors")
        index = approximate._trained(database, len(vectors), for_gpu=True)
    index.add(vectors)
    index.nprobe = index.nlist
    assert index.search(vectors[:20], 1)[1].ravel().tolist() == list(range(20))
