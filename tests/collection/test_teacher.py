import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import ovczsl
from ovczsl.collection import queries, teacher
from ovczsl.collection.items import Items
from ovczsl.collection.labels import read_labels
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.sample import Sample
from ovczsl.collection.store import Store
from ovczsl.collection.taught_queries import as_taught
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.helpers import GROUPS
from tests.toy import COLOURS, THINGS, draw

WORDS = {"attributes": {"colour": list(COLOURS)}, "objects": list(THINGS)}
PAIRS = [(colour, thing) for colour in COLOURS for thing in THINGS]


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    """By path: ten drawings of each pair."""
    folder = tmp_path_factory.mktemp("drawings")
    labels = {}
    for number, (colour, thing) in enumerate(PAIRS * 10):
        draw(colour, thing, number).save(folder / f"{number:02}.png")
        labels[str(folder / f"{number:02}.png")] = {"object": thing, "colour": colour}
    return labels


@pytest.fixture(scope="module")
def indexed(truth, folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("indexed") / "drawings"
    ovczsl.Collection.open(path, folder, "cpu", "fp32").update(list(truth))
    return path


@pytest.fixture(scope="module")
def loaded(folder):
    return Model.load(folder, LoadOptions("cpu", "fp32"))


@pytest.fixture
def parts(indexed, loaded, tmp_path):
    return CollectionParts(shutil.copytree(indexed, tmp_path / "drawings"), loaded)


@pytest.fixture
def drawings(parts):
    return ovczsl.Collection(parts)


def first(truth, count):
    return dict(list(truth.items())[:count])


def lessons_of(parts, **options):
    with parts.store.reading() as database:
        return parts.teacher.lessons(database, **options)


def ids(found):
    return [one.id for one in found]


def share_of_right_colours(parts, truth):
    """Of the photos that can be found and have no label."""
    lessons = lessons_of(parts)
    with parts.store.reading() as database:
        paths, embeddings = read_embeddings(database)
    guesses = dict(zip(paths, lessons.columns.answers(embeddings.vectors).places[:, 1], strict=True))
    unlabelled = set(paths) - {label.id for label in lessons.labels}
    return np.mean([list(COLOURS)[guesses[path]] == truth[path]["colour"] for path in unlabelled])


def test_reviewing_teaches_and_reads_no_photo(drawings, parts, truth, decoded):
    drawings.to_review(WORDS)
    untaught = share_of_right_colours(parts, truth)
    while len(drawings.labels()) < 30:
        batch = drawings.to_review(count=10)
        assert (
            batch
            == drawings.to_review(count=10)
            == CollectionParts(parts.store.folder, parts.model).to_review(None, 10)
        )
        assert batch and not set(ids(batch)) & set(drawings.labels())
        drawings.label({item.id: truth[item.id] for item in batch})
    assert {label.is_chosen for label in lessons_of(parts).labels} == {True, False}
    assert share_of_right_colours(parts, truth) > 0.9 > untaught
    assert not decoded


def test_a_batch_leaves_out_the_skipped_the_set_aside_and_copies(drawings, truth, tmp_path):
    labelled, skipped, _set_aside, wanted = first(truth, 4)
    copies = [shutil.copy(path, tmp_path) for path in (labelled, skipped, wanted)]
    drawings.update([labelled, skipped, wanted, *copies])
    drawings.label({labelled: truth[labelled]}, WORDS)
    drawings.skip([skipped])
    assert ids(drawings.to_review()) in ([wanted], [copies[2]])
    drawings.skip([wanted])
    assert drawings.to_review() == []


def test_partly_labelled_photos_come_last_and_keep_their_labels(drawings, truth):
    whole, partly, neither, unlabelled = first(truth, 4)
    drawings.update([whole, partly, neither, unlabelled])
    drawings.label({whole: truth[whole], partly: {"colour": "blue"}, neither: {"object": "(none)"}}, WORDS)
    assert ids(drawings.to_review(count=1)) == [unlabelled]
    batch = drawings.to_review()
    assert ids(batch) == [unlabelled, partly]
    assert (batch[1].guess["colour"], batch[1].scores["colour"]) == ("blue", 1)
    assert batch[1].guess["object"] in THINGS


def test_a_group_that_does_not_apply_is_not_missing(drawings, truth):
    bag, shirt = first(truth, 2)
    drawings.update([bag, shirt])
    drawings.label({bag: {"object": "bag", "colour": "red"}, shirt: {"object": "shirt", "colour": "red"}}, GROUPS)
    [item] = drawings.to_review()
    assert (item.id, list(item.guess)) == (shirt, ["object", "colour", "sleeves"])


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "3", teacher.MAX_ASKED + 1])
def test_a_bad_count_is_refused(drawings, count):
    with pytest.raises(ovczsl.OvczslError, match="count is"):
        drawings.to_review(WORDS, count)


@pytest.mark.parametrize("accuracy", [0, 1.001, 95, True, "0.9", float("nan")])
def test_a_bad_accuracy_is_refused(drawings, accuracy):
    with pytest.raises(ovczsl.OvczslError, match="above 0 and up to 1"):
        drawings.fillable(WORDS, accuracy)


def test_a_read_only_collection_is_reviewed_alike(drawings, parts, truth, monkeypatch):
    drawings.label(first(truth, 18), WORDS)
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: mode != os.W_OK and Path(path).exists())
        batch = drawings.to_review()
    with parts.store.reading() as database:
        assert not database.execute("SELECT * FROM asked").fetchall()
    assert batch == drawings.to_review()


def test_lessons_are_kept_until_labels_or_photos_change(drawings, parts, truth, tmp_path):
    drawings.label(first(truth, 18), WORDS)
    lessons = lessons_of(parts)
    drawings.to_review()
    assert lessons_of(parts) is lessons
    drawings.label(first(truth, 19))
    assert len(lessons_of(parts).labels) == 19
    old, *others = truth
    moved = shutil.copy(old, tmp_path / "moved.png")
    drawings.update([moved, *others])
    assert lessons_of(parts).labels[0].id == str(moved)


def test_photos_that_are_set_aside_still_teach(drawings, parts, truth):
    drawings.label(first(truth, 27), WORDS)
    drawings.update(list(truth)[27:], prune=True)
    assert len(lessons_of(parts).items.labels) == 27
    assert share_of_right_colours(parts, truth) > 0.9


def test_labels_of_other_words_change_no_answer(drawings, parts, truth):
    drawings.label(first(truth, 27), WORDS)
    before = lessons_of(parts)
    others = {"attributes": {"colour": ["red", "pink"], "size": ["big"]}, "objects": ["soot", "coal"]}
    foreign = [{"object": "soot", "colour": "red"}, {"object": "coal", "colour": "pink"}, {"size": "big"}]
    drawings.label(dict(zip(list(truth)[27:54], foreign * 9, strict=True)), others)
    after = lessons_of(parts, words=ovczsl.Vocabulary.load(WORDS))
    assert np.array_equal(after.columns.answers(before.unlabelled), before.columns.answers(before.unlabelled))


def test_a_thing_has_its_own_vector_or_else_its_photos(collection, photos, tmp_path):
    collection.update(photos, vocabulary=GROUPS)
    store = Store(tmp_path / "collection")
    hit = collection.search(object="bag")[0]
    collection.label({hit.id: {"colour": "red"}, (hit.id, "Bag"): {"colour": "red"}})
    with store.writing() as database, database:
        photo, thing = Items.read(database, read_labels(database)).vectors
        assert not np.allclose(photo, thing)
        database.execute("DELETE FROM things WHERE object = 'bag'")
        assert (Items.read(database, read_labels(database)).vectors == photo).all()


def test_copies_are_held_out_together_and_count_once(drawings, parts, truth, tmp_path):
    random = np.random.default_rng(0)
    labels = {path: {"object": str(random.choice(list(THINGS)))} for path in first(truth, 12)}
    copies = {
        str(shutil.copy(path, tmp_path / f"{n}-{Path(path).name}")): labels[path] for path in labels for n in range(4)
    }
    drawings.update([*labels, *copies])
    drawings.label(labels, WORDS)
    needed = drawings.fillable()["object"].more_labels
    drawings.label(copies)
    lessons = lessons_of(parts)
    for content in set(lessons.items.contents):
        assert np.ptp(lessons.held_out.scores[lessons.items.contents == content, 0]) < 1e-4
    assert drawings.fillable()["object"].more_labels == needed


def test_fillable_promises_only_what_it_measured(drawings, parts, truth):
    assert {promise.min_score for promise in drawings.fillable(WORDS).values()} == {None}
    drawings.label(first(truth, 63), WORDS)
    promise = drawings.fillable(min_accuracy=0.9)["colour"]
    assert promise.share > 0.8 and promise.accuracy >= 0.9 and promise.answers <= 63
    flawless = drawings.fillable(min_accuracy=1)["colour"]
    assert flawless.min_score is None and flawless.more_labels >= 1000 - 63
    assert (
        lessons_of(parts).held_out_accuracy()["colour"]
        > 0.9
        > lessons_of(parts, learn=False).held_out_accuracy()["colour"]
    )
    drawings.label({path: {"colour": "(none)"} for path in list(truth)[:63:2]})
    assert drawings.fillable(min_accuracy=0.9)["colour"].min_score is None


def test_a_sample_is_even_and_does_not_read_the_other_photos(parts, truth):
    with parts.store.reading() as database:
        whole = Sample().draw(database, 1000, set())
        assert sorted(whole.photos) == list(range(1, 91))
        sample = Sample()
        some = sample.draw(database, 30, set())
        assert np.histogram(some.photos, 3, (1, 90))[0].min() >= 8
        statements = []
        database.set_trace_callback(statements.append)
        assert (sample.draw(database, 30, set()).vectors == whole.vectors[:30]).all()
        database.set_trace_callback(None)
        plans = [row[-1] for one in statements for row in database.execute(f"EXPLAIN QUERY PLAN {one}")]
    assert not [plan for plan in plans if plan.startswith(("SCAN photos", "SCAN vectors"))]
    assert any("json_each('[]')" in statement for statement in statements)


def test_a_model_that_reads_phrases_is_used_as_it_is(parts, truth, folder):
    ovczsl.Collection(parts).label(first(truth, 27), WORDS)
    phrases = Model.load(folder, LoadOptions("cpu", "fp32", "phrases"))
    assert lessons_of(CollectionParts(parts.store.folder, phrases)).model is phrases


@pytest.mark.parametrize("is_right", [True, False])
def test_a_trained_model_is_kept_unless_teaching_beats_it(parts, truth, folder, is_right, tmp_path):
    rows = [(path, label["colour"], label["object"]) for path, label in list(truth.items())[45:]]
    wrong = [(path, *other[1:]) for (path, *_), other in zip(rows, rows[4:] + rows[:4], strict=True)]
    ovczsl.train(rows if is_right else wrong, tmp_path / "trained", model=folder, thin=True, device="cpu")
    trained = CollectionParts(parts.store.folder, Model.load(tmp_path / "trained", LoadOptions("cpu", "fp32")))
    ovczsl.Collection(trained).label(first(truth, 54), WORDS)
    lessons = lessons_of(trained)
    assert (lessons.model is trained.model) == is_right
    assert lessons.is_held_out.sum() == (45 if is_right else 54)


@pytest.mark.parametrize("asked", [{"attribute": "Red"}, {"object": "snow"}, {"attribute": "red", "object": "snow"}])
@pytest.mark.usefixtures("whole_photo")
def test_search_gives_labels_back_and_ranks_by_what_they_taught(drawings, parts, truth, asked):
    words = {word.lower() for word in asked.values()}
    labels = first(truth, 36)
    lie, truly = list(truth)[3], list(truth)[2]
    labels[lie], labels[truly] = labels[truly], labels[lie]
    drawings.label(labels, WORDS)
    hits = drawings.search(top_k=100, **asked)
    fitting = [path for path, label in labels.items() if words <= set(label.values())]
    assert lie in fitting
    assert [(hit.id, hit.score) for hit in hits[: len(fitting)]] == [(path, 1) for path in fitting]
    others = hits[len(fitting) :]
    assert sorted(ids(others)) == list(truth)[36:]
    assert words <= set(truth[others[0].id].values())
    model = lessons_of(parts).model
    for hit in others[:: len(others) // 4]:
        [result] = model.predictor(ovczsl.Vocabulary.load(WORDS), 9)(model.images.embed_one(hit.image))
        assert hit.score == pytest.approx(
            sum(one.score for one in result if words <= {one.attribute, one.object}), abs=0.01
        )
    assert drawings.search(top_k=2, **asked) == hits[:2]


def test_a_search_with_too_many_words_to_teach_still_gives_labels_back(drawings, truth, monkeypatch, caplog):
    monkeypatch.setattr("ovczsl.learn.columns.MAX_PAIRS", 5)
    coal, stone = first(truth, 2)
    drawings.label(first(truth, 2), WORDS)
    found = ids(drawings.search(top_k=100, object="stone"))
    assert found[0] == stone and coal not in found
    assert "cannot learn" in caplog.text


def test_a_large_collections_index_is_asked_in_the_taught_direction(drawings, parts, truth, monkeypatch):
    drawings.label(first(truth, 36), WORDS)
    monkeypatch.setattr("ovczsl.collection.taught_queries.has_index", lambda database: True)
    with parts.store.reading() as database:
        untaught = queries.of_pair(parts.model, "red", None, None)
        direction = as_taught(untaught, parts.teacher, database, "red", None).direction
        paths, embeddings = read_embeddings(database)
    furthest = np.argsort(-embeddings.vectors @ direction)[:20]
    assert {truth[paths[row]]["colour"] for row in furthest} == {"red"}


def test_labels_speak_only_for_their_own_words(drawings, truth):
    coal, stone, snow = first(truth, 3)
    untaught = drawings.search(top_k=100, object="rock")
    drawings.label({coal: truth[coal], stone: {"colour": "red"}, snow: {"object": "(none)"}}, WORDS)
    assert drawings.search(top_k=100, object="rock") == untaught
    assert set(truth) - set(ids(drawings.search(top_k=100, attribute="pink", object="stone"))) == {coal, snow}
    assert set(truth) - set(ids(drawings.search(top_k=100, attribute="blue"))) == {coal, stone}
    assert len(drawings.search("blue stone on a beach", 100)) == len(truth)
    assert drawings.search("blue stones", 100) == drawings.search(top_k=100, attribute="blue", object="stone")


def test_labels_and_what_they_taught_decide_an_absence_and_a_change(drawings, truth):
    labels = first(truth, 36)
    drawings.label(labels, WORDS)
    hits = ids(drawings.search(top_k=100, object="snow", without="red"))
    fitting = [path for path, label in labels.items() if label["object"] == "snow" and label["colour"] != "red"]
    assert hits[: len(fitting)] == fitting and sorted(hits[len(fitting) :]) == list(truth)[36:]
    assert all(truth[path]["colour"] != "red" for path in hits[:20])
    changed = drawings.search(top_k=5, like=next(iter(truth)), attribute="blue")
    assert {truth[path]["colour"] for path in ids(changed)} == {"blue"}


def test_a_things_label_is_found_with_its_box(collection, photos):
    collection.update(photos, vocabulary=GROUPS)
    best, *_, worst = collection.search(attribute="red", object="bag")
    collection.label({(best.id, "bag"): {"colour": "blue"}, (worst.id, "bag"): {"colour": "red"}})
    collection.label({(worst.id, "shirt"): {"colour": "blue"}})
    hits = collection.search(attribute="red", object="bag")
    assert hits[0] == ovczsl.Hit(worst.id, worst.image, 1.0, worst.box)
    assert best.id not in ids(hits) and ids(hits).count(worst.id) == 1


def test_another_model_uses_nothing_that_was_learnt(drawings, parts, truth, folder, tmp_path):
    untaught = drawings.search(attribute="red", object="snow")
    drawings.label(first(truth, 63), WORDS)
    other = ovczsl.Collection.open(parts.store.folder, shutil.copytree(folder, tmp_path / "other"), "cpu", "fp32")
    assert other.search(attribute="red", object="snow") == untaught != drawings.search(attribute="red", object="snow")
    assert other.fillable()["colour"].share < drawings.fillable()["colour"].share


@pytest.mark.parametrize("thin", [None, False])
def test_a_collections_model_answers_as_the_collection_does(drawings, parts, truth, thin, decoded, tmp_path):
    drawings.label(first(truth, 36), WORDS)
    summary = ovczsl.train(parts.store.folder, tmp_path / "out", thin=thin, device="cpu")
    assert not set(map(str, decoded)) & set(truth)
    assert bool(list((tmp_path / "out").glob("*.onnx"))) == (thin is False)
    assert (summary.photos, summary.beats_zero_shot, list(summary.trained)) == (36, True, ["object", "group colour"])
    trained = CollectionParts(parts.store.folder, Model.load(tmp_path / "out", LoadOptions("cpu")))
    taught = lessons_of(CollectionParts(parts.store.folder, Model.load(parts.model.name, LoadOptions("cpu"))))
    stored = lessons_of(trained, learn=False)
    assert not stored.is_held_out.any()
    assert trained.model.scorer.own_vocabulary == taught.words
    for ours, theirs in zip(*(one.columns.answers(taught.unlabelled) for one in (taught, stored)), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "too few labels"),
        ({"method": "linear"}, "linear .* cannot train on a collection"),
        ({"seed": 3, "group_columns": ["colour"]}, "does not use seed, groups"),
    ],
)
def test_training_on_a_collection_refuses_what_it_cannot_do(parts, options, message, tmp_path):
    with pytest.raises(ovczsl.OvczslError, match=message):
        ovczsl.train(parts.store.folder, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
