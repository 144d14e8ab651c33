"""The algorithms of teaching, on made-up vectors whose words are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ovczsl import Vocabulary, VocabularyError
from ovczsl.arrays import unit
from ovczsl.embeddings.values import Embeddings
from ovczsl.learn.choosing import NEAR_COPY_COSINE, choose
from ovczsl.learn.columns import NONE_OF_THESE, OTHER, UNLABELLED, Columns
from ovczsl.learn.teaching import Lesson, teach
from ovczsl.learn.trust import promise_of

PLAIN = Vocabulary(
    ["red", "green", "blue"], ["hat", "bag"], exclude=[("blue", "hat")], read_as={"red": ["red", "ruby"]}
)
GROUPS = Vocabulary(
    {"colour": ["red", "green", "blue"], "sleeves": ["long", "short"]},
    ["hat", "bag", "shirt"],
    applies_to={"sleeves": ["shirt"]},
)


@pytest.fixture(scope="module")
def loaded(model):
    return model._model


def made_up(columns, count, noise=0.5):
    """Vectors that are the sum of their words' effects, and the words."""
    random = np.random.default_rng(0)
    objects = random.integers(len(columns.words[0]), size=count)
    truth = [objects]
    for allowed in columns.allowed:
        truth.append([random.choice(np.flatnonzero(allowed[:, o])) if allowed[:, o].any() else -1 for o in objects])
    truth = np.column_stack(truth)
    effects = [np.vstack([random.normal(size=(len(words), 32)), np.zeros(32)]) for words in columns.words]
    vectors = sum(effect[places] for effect, places in zip(effects, truth.T, strict=True))
    return unit(vectors + noise * random.normal(size=vectors.shape)).astype(np.float32), truth


def taught_with(loaded, words, vectors, labels):
    count = len(labels)
    taught = teach(Columns(loaded.scorer, words), Lesson(vectors[:count], labels, np.arange(count), vectors[count:]))
    return taught, Columns(loaded.with_heads(taught.heads).scorer, words)


@pytest.mark.parametrize("is_taught", [False, True])
def test_a_columns_answer_is_the_best_word_of_predict(loaded, is_taught):
    vectors, truth = made_up(Columns(loaded.scorer, PLAIN), 60)
    model = loaded.with_heads(taught_with(loaded, PLAIN, vectors, truth[:40])[0].heads) if is_taught else loaded
    results = model.predictor(PLAIN, 1)(Embeddings(vectors))
    assert_allclose(
        Columns(model.scorer, PLAIN).answers(vectors).scores[:, 0], [r.objects[0].score for r in results], 1e-3
    )
    columns = Columns(model.scorer, PLAIN)
    assert [columns.words[0][place] for place in columns.answers(vectors).places[:, 0]] == [
        r.objects[0].name for r in results
    ]


@pytest.mark.parametrize("words", [PLAIN, GROUPS])
@pytest.mark.parametrize("partly", [False, True])
def test_a_few_labels_teach_every_column(loaded, words, partly):
    untaught = Columns(loaded.scorer, words)
    vectors, truth = made_up(untaught, 400)
    labels = truth[:60].copy()
    if partly:
        labels[::3, 0] = labels[1::3, 1] = UNLABELLED
    _, columns = taught_with(loaded, words, vectors, labels)
    assert (untaught.answers(vectors[60:]).places == truth[60:]).all(axis=1).mean() < 0.6
    assert (columns.answers(vectors[60:]).places == truth[60:]).all(axis=1).mean() > 0.95


def test_a_pair_without_any_label_is_named(loaded):
    vectors, truth = made_up(Columns(loaded.scorer, GROUPS), 600)
    is_new = (truth[:, :2] == [1, 2]).all(axis=1)
    order = np.argsort(is_new, kind="stable")
    _, columns = taught_with(loaded, GROUPS, vectors[order], truth[order][:60])
    assert (columns.answers(vectors[is_new]).places == truth[is_new]).all(axis=1).mean() > 0.9


def test_held_out_answers_do_not_know_their_labels(loaded):
    vectors, truth = made_up(Columns(loaded.scorer, PLAIN), 200, noise=1000)
    taught, _ = taught_with(loaded, PLAIN, vectors, truth[:100])
    assert (taught.held_out.places == truth[:100]).all(axis=1).mean() < 0.4


@pytest.mark.parametrize("seed", range(8))
def test_any_few_labels_give_an_answer_for_each(loaded, seed):
    """Also with empty cells, words from elsewhere and pairs that the vocabulary lacks."""
    random = np.random.default_rng(seed)
    vectors, _ = made_up(Columns(loaded.scorer, PLAIN), 5 + 5 * seed)
    labels = random.integers(-2, [2, 3], (len(vectors), 2))
    taught, _ = taught_with(loaded, PLAIN, vectors, labels)
    assert taught.held_out.places.shape == labels.shape
    assert ((taught.held_out.scores > 0) & (taught.held_out.scores <= 1)).all()


def test_a_model_that_agrees_with_the_labels_stays_as_it_is(loaded):
    untaught = Columns(loaded.scorer, PLAIN)
    vectors, _ = made_up(untaught, 100)
    assert taught_with(loaded, PLAIN, vectors, untaught.answers(vectors[:50]).places)[0].heads is None


def test_labels_are_found_without_case_and_others_are_marked(loaded):
    labels = [{"Object": "BAG", "colour": NONE_OF_THESE}, {"sleeves": "short", "size": "big"}]
    assert Columns(loaded.scorer, GROUPS).places_of(labels).tolist() == [[1, OTHER, -1], [-1, -1, 1]]


def test_too_many_combinations_are_refused_before_a_word_is_encoded(loaded):
    with pytest.raises(VocabularyError, match="limit of 100,000"):
        Columns(loaded.scorer, Vocabulary(map(str, range(400)), map(str, range(400))))


def test_the_first_batch_covers_every_kind_and_holds_no_near_copies(loaded):
    columns = Columns(loaded.scorer, PLAIN)
    vectors, truth = made_up(columns, 100)
    vectors, truth = np.repeat(vectors, 3, axis=0), np.repeat(truth, 3, axis=0)
    rows, is_random = choose(columns, vectors, vectors[:0], 10, seed=0)
    assert len(np.unique(truth[rows], axis=0)) == len(PLAIN)
    assert np.triu(vectors[rows] @ vectors[rows].T, 1).max() < NEAR_COPY_COSINE
    assert (len(rows), is_random.sum()) == (10, 2)


@pytest.mark.parametrize("overconfidence", [1, 3])
def test_promises_hold_on_new_answers_even_where_scores_are_too_sure(overconfidence):
    random = np.random.default_rng(0)
    outcomes = []
    for _ in range(30):
        logits = random.normal(2, 2, 3000)
        is_right = random.random(len(logits)) < 1 / (1 + np.exp(-logits))
        scores = 1 / (1 + np.exp(-overconfidence * logits))
        promise = promise_of(scores[:200], is_right[:200], 0.95, others=scores[200:])
        filled = scores[200:] >= (promise.min_score or 2)
        assert promise.share == pytest.approx(filled.mean())
        outcomes.append([filled.mean(), (filled & is_right[200:]).mean()])
        if promise.min_score:
            measured = is_right[:200][scores[:200] >= promise.min_score]
            assert (promise.accuracy, promise.answers) == (pytest.approx(measured.mean()), len(measured))
            assert promise.interval[0] < promise.accuracy <= promise.interval[1]
    filled, right = np.mean(outcomes, axis=0)
    assert filled > 0.3 and right / filled > 0.945


def test_nothing_is_promised_from_too_few_fair_answers():
    sure = np.full(100, 0.999)
    assert promise_of(sure[:9], sure[:9] > 0, 0.95)[:3] == (None, 0, None)
    assert promise_of(sure, sure > 0, 0.95, is_random=np.arange(100) < 9).more_labels == 11
    assert promise_of(sure[:50], sure[:50] > 0, 0.99).more_labels == 50
    assert promise_of(sure, np.arange(100) % 2, 0.95).min_score is None
