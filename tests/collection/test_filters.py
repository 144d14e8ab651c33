import operator
import random
import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import ovczsl
from ovczsl.arrays import unit
from ovczsl.collection import approximate, search, shelves
from ovczsl.collection.columns import Cells, meeting
from ovczsl.collection.filters import Filter, parse_where
from ovczsl.collection.packing import pack
from ovczsl.collection.queries import Labelled, Query
from ovczsl.collection.store import Settings, Store
from ovczsl.runtime.devices import Device
from tests.helpers import APPLE, GROUPS
from tests.toy import write_rows

HEADER = ["sku", "image", "Brand", "price", "colour"]
ROWS = [
    ["007", "photos/0.png", "Acme", "12,50", "red"],
    ["7", "photos/1.png", " ACME ", "$49.99", ""],
    ["c", "photos/2.png", "Bolt", "50", "green"],
    ["d", "photos/3.png", "", "", ""],
    ["e", "photos/4.png", "x' OR '1'='1", "1,299.00", "red"],
    ["copy", "photos/0.png", "Bolt", "80", "red"],
]


@pytest.fixture
def shop(collection, photos, tmp_path):
    collection.update(write_rows(tmp_path / "shop.csv", [HEADER, *ROWS]), id_column="sku", vocabulary=GROUPS)
    return collection


def ids(collection, where):
    return {hit.id for hit in collection.search("a dress", where=where)}


def passing_cells(cells, wanted):
    column = Cells(enumerate(cells))
    places = [set(meeting(column, condition, print).tolist()) for condition in Filter.checked({"x": wanted}).conditions]
    return [cells[place] for place in sorted(set.intersection(*places))]


DATES = ["2024-02-29", "2024-03-01", "2024-03-01 12:30:00", "2024-03-02T00:30+02:00", "2024-03-02", ""]


@pytest.mark.parametrize(
    ("cells", "wanted", "expected"),
    [
        (["Café  Noir", "cafe\u0301 noir ", "cafe noir"], " CAFÉ NOIR", ["Café  Noir", "cafe\u0301 noir "]),
        (["007", "7", "7.0", "07"], "007", ["007"]),
        (["007", "7", "7.0"], "7", ["7", "7.0"]),
        (["03", "3", "30"], 3, ["03", "3"]),
        (["12345678901234567890", "12345678901234567891"], 12345678901234567891, ["12345678901234567891"]),
        (["12,50", "12.5", "€ 12,50", "12,50 EUR", "125"], "12.50", ["12,50", "12.5", "€ 12,50", "12,50 EUR"]),
        (["$49.99", "49.9"], np.float32(49.99), ["$49.99"]),
        (["1,299", "12.50", "1.299"], {"gt": 1000}, ["1,299"]),
        (["1,299", "12,50", "1.299"], {"gt": 1000}, ["1.299"]),
        (["1.299,00", "1\u00a0299,00", "1'299.-", "1,299.00", "1.299e3"], {"ge": 1299, "le": 1299}, 5),
        (["-$5", "$-5", "\u22125", "-5%", ".5", "0,125", "0"], {"lt": 0}, 4),
        (["0,125", "0.5", "1"], {"lt": "0,2"}, 1),
        (["1", "2", "", "n/a"], {"le": 2}, 2),
        (["", " ", "a"], None, 2),
        (["", "b", "a"], ["", "B"], 2),
        (["a"], [], 0),
        (["TRUE", "false"], True, 1),
        (DATES, {"le": "2024-03-01"}, 4),
        (DATES, {"lt": date(2024, 3, 1)}, 1),
        (DATES, {"gt": "2024-03-01"}, ["2024-03-02"]),
        (DATES, {"ge": "2024-03-01T12:30"}, DATES[2:5]),
        (DATES, "2024-03-01", DATES[1:4]),
    ],
)
def test_cells_are_read_as_people_write_them(cells, wanted, expected):
    assert passing_cells(cells, wanted) == (cells[:expected] if isinstance(expected, int) else expected)


@pytest.mark.parametrize(
    ("cells", "wanted", "message"),
    [
        (["Acme", "Bolt", "3"], {"lt": 5}, "holds texts such as 'acme'"),
        (["12 kg", "500 g"], {"lt": 50}, "holds texts"),
        (["1,2,3", "1.2.3", ".", "nan", "inf", "1", "2", "3", "4"], {"lt": 50}, "holds texts"),
        (DATES, {"lt": 2024}, "with a number"),
        (["01/02/2024"], {"lt": "2024-03-01"}, "with a date"),
        (["1"], {"lt": "cheap"}, "with the text 'cheap'"),
        (["1"], {"lt": None}, "with the text"),
        (["1"], {"lte": 1}, "lt, le, gt or ge"),
        (["1"], {}, "lt, le, gt or ge"),
        (["1"], {"lt": [1]}, "cannot be used"),
        (["1"], float("nan"), "cannot be used"),
        (["1"], [[1]], "cannot be used"),
        (["1"], range(10**12), "10,000 values"),
    ],
)
def test_bad_conditions(cells, wanted, message):
    with pytest.raises(ovczsl.OvczslError, match=message):
        passing_cells(cells, wanted)


def test_the_limits_and_the_shape():
    assert len(Filter.checked({f"c{n}": range(10_000 if n == 0 else 1) for n in range(20)}).conditions) == 20
    assert Filter.checked({}) is None
    assert Filter.checked({"a": 0.1}).conditions[0].values == (Decimal("0.1"),)
    for where, message in [
        ({f"c{n}": {"lt": 1, "gt": 0} for n in range(11)}, "20"),
        ("a=1", "mapping"),
        ({1: 1}, "name"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            Filter.checked(where)


def test_typed_conditions():
    typed = ["brand=Acme", " Brand == a<b=c ", "price<50", "price >= 12,50", "note="]
    assert parse_where(typed) == {"brand": ["Acme", "a<b=c"], "price": {"lt": "50", "ge": "12,50"}, "note": [""]}
    for bad in (["price"], ["=a"], ["a!=b"], ["a<>b"], ["a=<1"], ["a<1", "a<2"], ["a=1", "a<2"]):
        with pytest.raises(ovczsl.OvczslError, match=r"no condition|clashes"):
            parse_where(bad)


def test_every_answer_names_the_photos_that_a_comparison_left_out(collection, photos, tmp_path, capsys):
    rows = [[f"photos/{number}.png", price] for number, price in enumerate(["5", "70", "n/a"])]
    collection.update(write_rows(tmp_path / "shop.csv", [["image", "price"], *rows]))
    warning = "Photos left out because their 'price' is no number: 1, such as 'n/a'"
    for _ in range(2):
        assert collection.search("a dress", where={"price": {"gt": 1, "lt": 50}}).to_dict()["warnings"] == [warning]
    assert capsys.readouterr().err.count(warning) == 1
    assert "warnings" not in collection.search("a dress", where={"price": 5}).to_dict()


def test_a_comparison_written_as_a_value_is_refused_unless_cells_are_written_so(collection, photos, tmp_path):
    rows = [["a", "photos/0.png", "5", "<18"], ["b", "photos/1.png", "70", "18-65"]]
    collection.update(write_rows(tmp_path / "shop.csv", [["sku", "image", "price", "age"], *rows]), id_column="sku")
    with pytest.raises(ovczsl.OvczslError, match=r'give \{"le": "\$50"\}'):
        ids(collection, {"price": "<= $50"})
    assert (ids(collection, {"age": "<18"}), ids(collection, {"age": ">65"})) == ({"a"}, set())


def test_a_filter_keeps_the_order_of_the_whole_search(shop):
    filters = [
        ({"brand": "acme"}, {"007", "7"}),
        ({" BRAND": ["Bolt", None]}, {"c", "d", "copy"}),
        (parse_where(["price<50", "price>12,50"]), {"7"}),
        ({"price": {"ge": 50}, "colour": "red"}, {"e", "copy"}),
        ({"sku": "007"}, {"007"}),
        ({"brand": "x' OR '1'='1"}, {"e"}),
        ({"brand": ["%", "'; DROP TABLE photos; --"]}, set()),
    ]
    shop.label({"c": {"object": "bag", "colour": "green"}, "e": {"object": "bag", "colour": "red"}})
    for question in [{"text": "a dress"}, {"like": APPLE}, {"object": "bag"}, {"attribute": "green", "object": "bag"}]:
        for top_k in (10, None):
            every = shop.search(**question, top_k=top_k)
            assert every or top_k is None
            for where, passing in filters:
                expected = [(hit.id, hit.box) for hit in every if hit.id in passing]
                assert [(hit.id, hit.box) for hit in shop.search(**question, top_k=top_k, where=where)] == expected
                if top_k:
                    assert [(hit.id, hit.box) for hit in shop.search(**question, top_k=1, where=where)] == expected[:1]
    for name, nearest in [("brnad", "Brand"), ("color", "colour"), ("price') --", "price")]:
        with pytest.raises(ovczsl.OvczslError, match=f"The nearest is '{nearest}'"):
            ids(shop, {name: 1})


def test_labels_and_updates_of_another_run_show_at_once(shop, tmp_path):
    other = ovczsl.Collection.open(tmp_path / "collection", precision="fp32")
    assert ids(shop, {"colour": "red"}) == {"007", "e", "copy"}
    assert ids(shop, {"object": "bag"}) == set()
    box = (0.1, 0.1, 0.5, 0.5)
    other.label({"e": {"colour": "blue"}, "7": {"colour": "red"}, ("d", "bag", box): {"colour": "red"}})
    other.label({("c", "bag", box): {"colour": "blue"}})
    assert ids(shop, {"colour": "red"}) == {"007", "7", "d", "copy"}
    assert ids(shop, {"colour": ["green", None]}) == {"c"}
    assert ids(shop, {"object": "Bag"}) == {"c", "d"}
    assert ids(shop, {"object": None}) == {"007", "7", "e", "copy"}
    other.label({"e": {"colour": None}})
    assert "e" in ids(shop, {"colour": "red"})


def test_changed_cells_show_though_no_vector_changes(shop, tmp_path):
    assert ids(shop, {"brand": "bolt"}) == {"c", "copy"}
    rows = [[*row[:2], "Bolt" if row[0] == "d" else row[2], *row[3:]] for row in ROWS[:-1]]
    shop.update(write_rows(tmp_path / "shop.csv", [HEADER, *rows]))
    assert ids(shop, {"brand": "bolt"}) == {"c", "d"}


def test_folders(collection, photos, tmp_path, monkeypatch):
    for number, folder in enumerate(["Shoes", "Shoes/old", "shoes2", "bags/old"]):
        (photos / folder).mkdir(parents=True, exist_ok=True)
        shutil.move(photos / f"{number}.png", photos / folder)
    collection.update(photos)
    monkeypatch.chdir(photos / "bags")

    def found(folder):
        return "".join(sorted(Path(one).stem for one in ids(collection, {"Folder": folder})))

    asked = ["shoes", "old", "shoes/old/", ["bags", "shoes2"], photos / "Shoes", "./old", "..", "/old", "hoes", "0.png"]
    assert list(map(found, asked)) == ["01", "13", "1", "23", "01", "3", "012345", "", "", ""]
    shutil.move(photos / "4.png", photos / "Shoes")
    collection.update(photos)
    assert found("shoes") == "014"
    collection.update(write_rows(tmp_path / "shop.csv", [["image", "folder"], ["photos/5.png", "shoes"]]))
    assert found("shoes") == "5"


@pytest.mark.parametrize(("least_indexed", "most_exact"), [(10**6, 0), (100, 10**6), (100, 60)])
def test_random_filters_give_what_brute_force_does(least_indexed, most_exact, tmp_path, monkeypatch):
    monkeypatch.setattr(approximate, "LEAST_VECTORS", least_indexed)
    monkeypatch.setattr(approximate, "_CANDIDATES", 60)
    monkeypatch.setattr(search, "MOST_READ_ALONE", most_exact)
    monkeypatch.setattr(shelves, "_ROWS_PER_BLOCK", 64)
    draw, numbers = random.Random(0), np.random.default_rng(0)
    vectors = unit(numbers.normal(size=(701, 16)).astype(np.float32))
    # Some photos share a vector, some vectors have no photo, and every ninth photo is set aside.
    rows = {n: (draw.randint(1, 600), draw.choice("aaaabbc"), draw.randrange(300)) for n in range(1, 901)}
    things = {n: draw.randint(1, 600) for n in range(1, 701)}
    settings = Settings(**vars(Settings.new("", {})) | {"columns": ["brand", "price"]})
    (store := Store(tmp_path / "c")).create(settings)
    with store.writing() as database, database:
        blobs = pack(vectors)
        database.executemany("INSERT INTO vectors VALUES (?, ?)", [(n, blobs[n]) for n in range(1, 601)])
        database.execute("INSERT INTO contents (number) SELECT number FROM vectors")
        database.executemany(
            "INSERT INTO things VALUES (?, ?, 'bag', 1, '[0, 0, 1, 1]', ?)", [(n, things[n], blobs[n]) for n in things]
        )
        database.executemany(
            "INSERT INTO photos VALUES (?1, nullif(?1 % 9, 0), ?1, NULL, x'61', NULL, "
            "json_object('brand', ?3, 'price', ?4 || ',00'), ?2, NULL)",
            [(n, *row) for n, row in rows.items()],
        )
    searcher = search.Searcher(approximate.ApproximateIndex(store.folder, Device()))
    for _ in range(60):
        brands, test = draw.sample("abc", draw.randint(1, 3)), draw.choice(["lt", "le", "gt", "ge"])
        bound, top_k = draw.choice([0, 2, 30, 150, 270, 297]), draw.choice([1, 5, 1000, None])
        thing, direction = draw.choice([None, None, "bag"]), unit(numbers.normal(size=16).astype(np.float32))
        labelled = Labelled({*draw.sample(range(1, 451), 3)}, {*draw.sample(range(451, 901), 50)})
        products = vectors @ direction
        best = np.full(601, -np.inf) if thing else products
        if thing:
            np.maximum.at(best, list(things.values()), products[1:])
        expected = {
            n: 1.0 if n in labelled.fitting else best[content]
            for n, (content, brand, price) in rows.items()
            if n % 9 and brand in brands and getattr(operator, test)(price, bound) and n not in labelled.otherwise
        }
        least = -2 if top_k else 1 / 3 if thing else 0.5  # A thing matches at half the odds.
        scores = sorted((score for score in expected.values() if score >= least), reverse=True)
        query = Query(lambda packed, to=direction: packed.products(to), None if thing else direction, thing, labelled)
        with store.reading() as database:
            hits = searcher.search(
                database, settings, query, top_k, Filter.checked({"brand": brands, "price": {test: bound}})
            )
        assert [hit.score for hit in hits] == pytest.approx(scores[:top_k], abs=1e-4)
        assert [expected[int(hit.id)] for hit in hits] == pytest.approx(scores[:top_k], abs=1e-4)
        assert len({hit.id for hit in hits}) == len(hits)
