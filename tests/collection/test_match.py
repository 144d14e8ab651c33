import numpy as np
import pytest

import ovczsl
from ovczsl.arrays import unit
from ovczsl.collection import approximate, shelves
from ovczsl.collection.match import Matcher, stored_weights
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.sample import UsualPhotos
from ovczsl.collection.store import Store
from ovczsl.model.model import Model
from tests.helpers import APPLE, GROUPS


def stored_vectors(folder):
    with Store(folder).reading() as database:
        ids, embeddings = read_embeddings(database)
    return dict(zip(ids, embeddings.vectors, strict=True))


@pytest.mark.parametrize("has_index", [False, True])
def test_all_gives_the_photos_that_match_wherever_they_rank(collection, photos, tmp_path, has_index, monkeypatch):
    collection.update(photos)
    monkeypatch.setattr(shelves, "_ROWS_PER_BLOCK", 2)
    ranked = [hit.id for hit in collection.search("hat")]
    vectors = stored_vectors(tmp_path / "collection")
    chances = np.array([0.9, 0.1, 0.5, 0.49, 0.2, 0.7])
    known = np.array([vectors[name] for name in ranked])

    def chance(some):
        return chances[np.linalg.norm(some[:, None] - known, axis=2).argmin(axis=1)]

    monkeypatch.setattr(Matcher, "match", lambda *_, **__: chance)
    assert [hit.match for hit in collection.search("hat")] == pytest.approx(chances)
    if has_index:
        monkeypatch.setattr("ovczsl.collection.search.Searcher._has_index", lambda *_: True)
        monkeypatch.setattr(approximate.ApproximateIndex, "candidates", None)
    hits = collection.search("hat", top_k=None)
    assert [(hit.id, hit.match) for hit in hits] == [(ranked[place], chances[place]) for place in (0, 2, 5)]


def test_all_agrees_with_the_ranking_for_each_kind_of_query(collection, photos):
    assert collection.search("anything", top_k=None) == []
    collection.update(photos, vocabulary=GROUPS)
    like = photos / "2.png"
    for asked in [
        {"text": "a giraffe at night"},
        {"object": "giraffe", "without": ["red", "horns"]},
        {"attribute": ["red", "tall"], "object": "giraffe"},
        {"attribute": "red"},
        {"attribute": "green", "object": "bag"},
        {"like": like},
        {"like": like, "attribute": "blue"},
    ]:
        ranked = collection.search(**asked)
        assert all(0 <= hit.match <= 1 for hit in ranked)
        assert [hit.id for hit in collection.search(**asked, top_k=None)] == [h.id for h in ranked if h.match >= 0.5]
    assert collection.search(like=like)[0].match > 0.9
    for hit in collection.search(object="bag"):
        assert hit.match / (1 - hit.match) == pytest.approx(2 * hit.score / (1 - hit.score), rel=1e-3)


def test_a_word_and_its_absence_share_the_photos_and_each_word_only_narrows(folder):
    model = Model.load(folder)
    vectors = unit(np.random.default_rng(0).normal(size=(30, model.embed_texts(["a"]).shape[1])).astype(np.float32))

    def matches(**asked):
        return Matcher(model).match(vectors, **asked)(vectors)

    assert matches(attributes=["red"]) + matches(without=["red"]) == pytest.approx(1)
    assert (matches(thing="hat", attributes=["red"], without=["old"]) <= matches(thing="hat")).all()
    assert set(stored_weights()) == {"subject", "attribute", "lone attribute", "like"}


def test_the_sample_has_only_photos_that_can_be_found(collection, photos, tmp_path):
    collection.update([photos / "0.png"])
    collection.update(photos)
    collection.update([photos / "0.png"])
    with Store(tmp_path / "collection").reading() as database:
        [block] = shelves.read_blocks(database, shelves.PHOTOS, 0)
        assert len(block.numbers) > 1
        assert np.array_equal(UsualPhotos().of(database), block.packed.vectors()[:1])


def test_the_sample_is_drawn_again_only_when_the_photos_change(collection, photos, tmp_path):
    usual, paths = UsualPhotos(), sorted(photos.iterdir())

    def sample():
        with Store(tmp_path / "collection").reading() as database:
            assert np.array_equal(usual.of(database), UsualPhotos().of(database))
            return usual.of(database)

    for listed in (paths[:2], paths, paths[::-1], paths[:3]):
        collection.update(listed)
        assert sample() is sample()
        assert len(sample()) == len(listed)


@pytest.mark.default_model
@pytest.mark.usefixtures("users_cache")
def test_an_apple_is_found_and_a_giraffe_is_not(tmp_path):
    collection = ovczsl.Collection.open(tmp_path / "c")
    collection.update([APPLE])
    assert len(collection.search("apple", top_k=None)) == 1
    assert collection.search("giraffe", top_k=None) == []
