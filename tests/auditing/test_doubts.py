import numpy as np
import pytest

from ovczsl.arrays import unit
from ovczsl.learn import auditing
from ovczsl.learn.auditing import doubts_of
from ovczsl.learn.examples import Examples

SIZES = [4, 5]


def world(count):
    """Vectors, their true labels, and the texts that would name them."""
    random = np.random.default_rng(0)
    texts = [unit(random.normal(size=(size, 24)).astype(np.float32)) for size in SIZES]
    truth = random.integers(SIZES, size=(count, 2))
    vectors = texts[0][truth[:, 0]] + texts[1][truth[:, 1]] + random.normal(0, 0.1, (count, 24))
    return unit(vectors.astype(np.float32)), truth, texts


@pytest.mark.parametrize("most_teachers", [200, 10_000])
def test_wrong_labels_come_first_with_the_right_word_though_the_texts_say_nothing(most_teachers, monkeypatch):
    monkeypatch.setattr(auditing, "_MOST_TEACHERS", most_teachers)
    vectors, truth, texts = world(400)
    labels = truth.copy()
    labels[:8, 0] = (labels[:8, 0] + 1) % 4
    labels[-30:, 1] = -1
    doubts = doubts_of(Examples(vectors, labels, np.arange(400), SIZES), [0 * side for side in texts])
    assert np.argwhere(doubts.scores > 0.5).tolist() == [[row, 0] for row in range(8)]
    assert np.array_equal(doubts.best, np.where(labels < 0, -1, truth))


def test_a_few_labels_are_judged_by_the_texts():
    vectors, labels, texts = world(8)
    labels[3, 1] = (labels[3, 1] + 1) % 5
    scores = doubts_of(Examples(vectors, labels, np.arange(8), SIZES), texts).scores
    assert np.argwhere(scores > 0.5).tolist() == [[3, 1]]


def test_copies_of_a_photo_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    photos = np.repeat(np.arange(60), 4)
    vectors = unit(random.normal(size=(60, 64)).astype(np.float32))[photos]
    labels = random.integers(4, size=(60, 1))[photos]
    texts = [np.zeros((4, 64), np.float32)]
    assert (doubts_of(Examples(vectors, labels, photos, [4]), texts).best == labels).mean() < 0.45
    assert (doubts_of(Examples(vectors, labels, np.arange(240), [4]), texts).best == labels).mean() > 0.9


def test_a_single_label_and_a_single_word_draw_no_alarm():
    vectors, labels, texts = world(1)
    labels[:, 0] = 0
    doubts = doubts_of(Examples(vectors, labels, np.arange(1), [1, 5]), [texts[0][:1], texts[1]])
    assert doubts.scores[0, 0] == doubts.best[0, 0] == 0
    assert doubts.scores[0, 1] == pytest.approx(0.05)
