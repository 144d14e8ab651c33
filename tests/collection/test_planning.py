import numpy as np
import pytest

from ovczsl.cli.collection import _summary
from ovczsl.collection.hits import Hit, Hits, ReadAs
from ovczsl.embeddings.families import FAMILIES
from ovczsl.fitted import CHANGING
from tests.helpers import GROUPS


def scores(hits):
    return {hit.image: hit.score for hit in hits}


def test_words_are_sought_and_excluded_on_the_same_thing(collection, photos, model):
    collection.update(photos, vocabulary=GROUPS)
    described = {str(path): model.describe(path, GROUPS, min_score=0.05) for path in photos.iterdir()}

    def expected(share):
        best = {}
        for path, things in described.items():
            for thing in (thing for thing in things if thing.object == "shirt"):
                words = {word.name: word.score for ranking in thing.attributes.values() for word in ranking}
                best[path] = max(best.get(path, 0), thing.score * share(words))
        return pytest.approx(best, abs=1e-3)

    both = collection.search(attribute=["red", "sleeveless"], object="shirt")
    assert both and scores(both) == expected(lambda words: words["red"] * words["sleeveless"])
    assert (both.ranked, both.read_as) == ("things", None)
    typed = collection.search("sleeveless red shirts")
    assert scores(typed) == pytest.approx(scores(both))
    assert (typed.ranked, typed.read_as) == ("things", ReadAs(("sleeveless", "red"), "shirt"))
    for hits in (collection.search(attribute="not red", object="shirt"), collection.search("shirt", without="red")):
        assert scores(hits) == expected(lambda words: 1 - words["red"])
    unplaced = collection.search("red shirts on a beach")
    assert (unplaced.ranked, unplaced.read_as, len(unplaced)) == ("photos", None, 6)

    with_bag = {path for path, things in described.items() if any(t.object == "bag" and t.score >= 0.5 for t in things)}
    assert set(scores(collection.search("a beach without bags"))) == set(described) - with_bag

    changed = collection.search(like=photos / "0.png", attribute="blue", object="shirt")
    assert changed.ranked == "things" and all(hit.box for hit in changed)


@pytest.mark.usefixtures("whole_photo")
def test_a_whole_photo_loses_by_the_probability_of_an_unwanted_word(collection, photos, model):
    collection.update(photos)
    plain, hits = collection.search("dress"), collection.search("dress without red")
    assert hits.read_as == ReadAs(without=("red",), text="dress")

    def red_among(image, attributes):
        result = model.predict(image, {"attributes": attributes, "objects": ["dress"]}, 12)
        return {one.attribute: one.score for one in result}["red"]

    red = [max(red_among(hit.image, words) for words in (FAMILIES["colour"], ["red", "not red"])) for hit in hits]
    lost = [scores(plain)[hit.image] - hit.score for hit in hits]
    scale = collection._parts.model.scorer.logit_scale
    assert np.exp(-scale * np.array(lost) / CHANGING.absence_weight) == pytest.approx(1 - np.array(red), abs=0.01)
    assert len(collection.search("dress", without=["logo", "red"])) == len(collection.search("no logo")) == 6


def test_the_command_counts_no_near_miss_as_found():
    near, good = Hit("a", "a", 0.1, match=0.4), Hit("b", "b", 0.2, match=0.9)
    assert _summary(Hits([near]), None) == "Nothing matches. These are only the nearest. Whole photos were ranked."
    assert _summary(Hits([], "things"), "cup") == "Nothing matches. The things in the photos were ranked."
    assert _summary(Hits([good, near]), None).startswith("1 found, and 1 more")
