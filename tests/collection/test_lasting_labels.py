"""No update loses a label, or gives it to another photo."""

import random
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count

import pytest

from ovczsl.collection import update
from ovczsl.formats.collection import DATABASE_NAME
from tests.collection.test_lasting import shop
from tests.helpers import save_photo
from tests.toy import write_rows

RED = {"colour": "red"}
_WITH_VECTORS = """
SELECT count(*) FROM labels JOIN photos ON photos.number = photo JOIN vectors ON vectors.number = content
"""


def test_a_label_follows_its_picture_to_a_new_id(collection, photos, tmp_path):
    collection.update(shop(tmp_path, a=0, b=0, c=1, d=2), id_column="sku")
    collection.label({"b": RED, "c": {"colour": "blue"}, "d": {"colour": "green"}})
    (photos / "1.png").rename(photos / "moved.png")
    save_photo(photos / "2.png", 99)
    collection.update(shop(tmp_path, A=0, B=0, C="moved", D=2), prune=True)
    assert collection.labels() == {"B": RED, "C": {"colour": "blue"}, "d": {"colour": "green"}}


def test_a_label_stays_with_its_id_and_a_new_picture_is_pointed_out(collection, photos, tmp_path, caplog):
    collection.update(shop(tmp_path, a=0, b=1), id_column="sku")
    collection.label({"a": RED})
    collection.update(shop(tmp_path, a=1, b=0))
    assert collection.labels() == {"a": RED}
    assert "another picture: 1, such as a." in caplog.text


def test_a_photo_that_lost_its_path_to_another_has_an_id_of_its_own(collection, photos):
    path = photos / "0.png"
    collection.update(photos)
    collection.label({path: RED})
    path.unlink()
    collection.update(photos, prune=True)
    save_photo(path, 99)
    collection.update(photos, prune=True)
    collection.label({path: {"colour": "blue"}})
    assert collection.labels() == {f"{path}#1": RED, str(path): {"colour": "blue"}}
    collection.label({f"{path}#1": {"colour": None}})
    assert collection.update(photos, prune=True).set_aside == 0


@dataclass
class Product:
    sku: str
    code: str
    name: str
    picture: int
    is_listed: bool = True
    is_readable: bool = True
    label: str | None = None

    @property
    def is_there(self):
        return self.is_listed and self.is_readable


class Shop:
    """The truth: products that change in one way each between two updates."""

    def __init__(self, folder, chance, id_column):
        self.folder = folder
        self.chance = chance
        self.id_column = id_column
        self.numbers = count()
        self.products = [self.new_product() for _ in range(5)]

    def new_product(self):
        number = next(self.numbers)
        return Product(f"sku-{number}", f"code-{number}", f"{number}.png", number)

    def id_of(self, product):
        return getattr(product, self.id_column) if self.id_column else str(self.folder / "photos" / product.name)

    def change(self):
        _, *others = [product for product in self.products if product.is_there]
        for product in self.products:
            if not product.is_there and self.chance.random() < 0.4:
                product.is_listed = product.is_readable = True
        if len(others) > 1 and self.chance.random() < 0.3:
            one, other, *others = others
            one.name, other.name = other.name, one.name
        for product in others:
            new = self.new_product()
            changes = {
                "sku": new.sku,
                "name": new.name,
                "picture": new.picture,
                "is_listed": False,
                "is_readable": False,
            }
            if self.chance.random() < 0.6:
                setattr(product, *self.chance.choice(list(changes.items())))
        self.products.append(self.new_product())
        self.chance.shuffle(self.products)
        if self.chance.random() < 0.25:
            self.id_column = self.chance.choice(["sku", "code", self.id_column])

    def source(self):
        photos = self.folder / "photos"
        for path in photos.glob("*"):
            path.unlink()
        listed = [product for product in self.products if product.is_listed]
        for product in listed:
            save_photo(photos / product.name, product.picture)
            if not product.is_readable:
                (photos / product.name).write_bytes(b"")
        rows = [[product.sku, product.code, f"photos/{product.name}"] for product in listed]
        return write_rows(self.folder / "shop.csv", [["sku", "code", "image"], *rows]) if self.id_column else photos


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 16))])
def test_labels_outlast_any_sequence_of_updates(seed, collection, tmp_path, monkeypatch):
    chance = random.Random(seed)
    truth = Shop(tmp_path, chance, "sku" if seed % 2 else None)

    def killed(*_):
        raise KeyboardInterrupt

    for _ in range(8):
        source = truth.source()
        if chance.random() < 0.3:
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                patch.setattr(update, "switch", killed)
                collection.update(source, id_column=truth.id_column, prune=True)
        collection.update(source, id_column=truth.id_column, prune=chance.random() < 0.5)

        found = {its_id: words["object"] for its_id, words in collection.labels().items()}
        assert sorted(found.values()) == sorted(product.label for product in truth.products if product.label)
        there = [product for product in truth.products if product.is_there]
        assert [found.get(truth.id_of(product)) for product in there] == [product.label for product in there]
        with closing(sqlite3.connect(tmp_path / "collection" / DATABASE_NAME)) as database:
            assert database.execute(_WITH_VECTORS).fetchone() == (len(found),)

        for product in chance.sample(there, min(2, len(there))):
            product.label = f"word {next(truth.numbers)}"
            collection.label({truth.id_of(product): {"object": product.label}})
        truth.change()
