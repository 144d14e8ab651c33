import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from tokenizers import Tokenizer, models

import ovczsl
from ovczsl import ImageError, ModelError, OvczslError, Recognizer, Vocabulary, VocabularyError
from ovczsl.embeddings.tokens import PromptReader
from ovczsl.keeping import kept
from ovczsl.model import recognizer
from ovczsl.model.model import Model
from ovczsl.scoring import composed
from tests.helpers import APPLE, WORDS, scores

PICTURES = [Image.open(APPLE).rotate(40 * turn) for turn in range(5)]


def test_scores_are_probabilities_and_words_sum_their_pairs(model):
    result = model.predict(APPLE, WORDS, top_k=1000)
    assert len(result) == 12
    assert sum(scores(result).values()) == pytest.approx(1)
    for ranking in (result, result.attributes, result.objects):
        assert [item.score for item in ranking] == sorted((item.score for item in ranking), reverse=True)
    for side, words in [("attribute", result.attributes), ("object", result.objects)]:
        for word in words:
            assert word.score == pytest.approx(sum(pair.score for pair in result if getattr(pair, side) == word.name))


def test_scores_depend_on_neither_top_k_nor_order_nor_form(model):
    whole = model.predict(APPLE, WORDS, top_k=12)
    assert model.predict(APPLE, WORDS, top_k=2)[:] == whole[:2]
    for words in ({key: values[::-1] for key, values in WORDS.items()}, {"pairs": list(Vocabulary.load(WORDS))[::-1]}):
        assert scores(model.predict(APPLE, words, top_k=12)) == pytest.approx(scores(whole), rel=1e-4)


def test_match_does_not_depend_on_the_other_words(model):
    many = model.predict(APPLE, WORDS)
    one = model.predict(APPLE, {"pairs": [(many[0].attribute, many[0].object)]})
    assert [pair.score for pair in one] == [1]
    assert 0 < one.match == pytest.approx(many.match, rel=1e-4)


def test_an_excluded_pair_gives_its_share_to_the_rest(model):
    best, *rest = model.predict(APPLE, WORDS, top_k=12)
    found = scores(model.predict(APPLE, WORDS | {"exclude": [(best.attribute, best.object)]}, top_k=12))
    assert found == pytest.approx({pair: score / (1 - best.score) for pair, score in scores(rest).items()})


def test_any_words_come_back_as_first_spelled(model):
    words = {"attributes": ["Faux.Fur", "grün", "Orange", "<eos>"], "objects": ["苹果", "coffee cup", "orange", "{x}"]}
    assert scores(model.predict(APPLE, words, 99)).keys() == set(itertools.product(*words.values()))
    shouted = {key: [f" {word.upper()} " for word in values] + values for key, values in WORDS.items()}
    assert [*scores(model.predict(APPLE, shouted)).values()] == [*scores(model.predict(APPLE, WORDS)).values()]


def test_a_phrase_past_the_text_window_is_refused_not_cut(model):
    with pytest.raises(VocabularyError, match="this model reads 64"):
        model.predict(APPLE, {"pairs": [("red", "very " * 20 + "long")]})


def test_characters_that_a_model_cannot_read_are_refused(folder, model, tmp_path):
    Tokenizer(models.BPE({"<unk>": 0, "a": 1}, [], unk_token="<unk>")).save(str(tmp_path / "latin.json"))
    window = model._model.folder.manifest.text_window.model_copy(update={"unknown_id": 0})
    reader = PromptReader(tmp_path / "latin.json", folder / "tokens.npy", window)
    assert reader.tokenize("aa") == [1, 1]
    with pytest.raises(VocabularyError, match="cannot read some characters or words of 'a苹'"):
        reader.tokenize("a苹")


def test_too_many_phrases_are_refused(folder):
    words = Vocabulary(map(str, range(400)), map(str, range(400)))
    with pytest.raises(VocabularyError, match="limit of 100,000"):
        Recognizer.load(folder, encoding="phrases").predict(APPLE, words)


@pytest.mark.parametrize("top_k", [0, -1, 1001, 2.5, "3", True])
def test_bad_top_k(model, top_k):
    with pytest.raises(OvczslError, match="1 to 1,000"):
        model.predict(APPLE, WORDS, top_k)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"device": "tpu"}, "Unknown device"),
        ({"device": "cuda:99"}, "Cannot use the device"),
        ({"device": "cpu", "precision": "fp16"}, "Use auto, fp32, int8"),
        ({"encoding": "magic"}, "Unknown encoding"),
    ],
)
def test_bad_settings(folder, setting, message):
    with pytest.raises(OvczslError, match=message):
        Recognizer.load(folder, **setting)


def test_a_checkpoint_or_a_mistyped_path_is_explained(checkpoints, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="ovczsl export"):
        Recognizer.load(checkpoints["clip"])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exports").mkdir()
    with pytest.raises(ModelError, match="no model folder at"):
        Recognizer.load("exports/shoez")


@pytest.mark.parametrize("batch_size", [1, 3])
def test_predict_many_is_lazy_ordered_and_survives_bad_images(model, batch_size, monkeypatch):
    monkeypatch.setattr(model._model.images, "batch_size", batch_size)
    expected = [pytest.approx(scores(model.predict(picture, WORDS)), rel=1e-4) for picture in PICTURES]
    endless = model.predict_many(itertools.cycle(PICTURES), WORDS)
    assert [scores(result) for result in itertools.islice(endless, 5)] == expected

    mixed = [PICTURES[0], b"junk", PICTURES[1]]
    first, error, last = model.predict_many(mixed, WORDS, return_errors=True)
    assert [scores(first), scores(last)] == expected[:2]
    assert isinstance(error, ImageError)
    raising = model.predict_many(mixed[1:], WORDS)
    with pytest.raises(ImageError):
        next(raising)
    assert scores(next(raising)) == expected[1]


@pytest.mark.parametrize("image", [str(APPLE), b"bytes", PICTURES[0]])
def test_predict_many_refuses_a_single_image(model, image):
    with pytest.raises(ImageError, match="Put it in a list"):
        model.predict_many(image, WORDS)


def test_threads_sharing_a_recognizer_get_their_own_answers(folder, model, empty_cache):
    shared = Recognizer.load(folder, "cpu", "fp32")
    jobs = [(PICTURES[n % 5], {"attributes": [f"a{n % 7}", "red"], "objects": [f"o{n % 3}", "cup"]}) for n in range(80)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda job: scores(shared.predict(*job)), jobs))
    assert found == [pytest.approx(scores(model.predict(*job)), rel=1e-4) for job in jobs]


def test_repeated_calls_reuse_the_model_and_the_index(folder, monkeypatch):
    first = ovczsl.predict(APPLE, WORDS, model=folder)
    monkeypatch.delattr(Model, "load")
    monkeypatch.delattr(composed, "WordIndex")
    assert ovczsl.predict(APPLE, dict(WORDS), model=folder) == first


def test_the_index_pool_is_bounded_and_one_slow_build_stalls_no_other(model):
    built, release = [], threading.Event()
    slow, *others = (Vocabulary([word], ["x"]) for word in ("slow", "a", "b", "c"))

    def build(vocabulary):
        built.append(vocabulary)
        assert vocabulary is not slow or release.wait(60)
        return model._model.scorer.index(vocabulary)

    pool = kept(build, entries=2)
    with ThreadPoolExecutor(2) as threads:
        waiting = [threads.submit(pool, slow) for _ in range(2)]
        for vocabulary in [*others, others[2], others[0]]:
            pool(vocabulary)
        release.set()
    assert waiting[0].result() is waiting[1].result()
    assert [built.count(vocabulary) for vocabulary in [slow, *others]] == [1, 2, 1, 1]


def test_loading_one_model_stalls_no_call_for_another(folders, monkeypatch):
    started, release, load = threading.Event(), threading.Event(), Model.load

    def load_clip_slowly(model, *settings):
        if model == folders["clip"]:
            started.set()
            assert release.wait(60)
        return load(model, *settings)

    recognizer._recognizers.cache_clear()
    monkeypatch.setattr(Model, "load", load_clip_slowly)
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(ovczsl.predict, APPLE, WORDS, model=folders["clip"], precision="fp32")
        assert started.wait(60)
        assert len(ovczsl.predict(APPLE, WORDS, model=folders["siglip"], precision="fp32")) == 5
        assert not slow.done()
        release.set()
    assert len(slow.result()) == 5
