import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ovczsl
from ovczsl.arrays import cosines, softmax
from ovczsl.embeddings.adaptive import ADAPTIVE_PRECISIONS, StagedEncoder
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Embeddings
from ovczsl.export import export_pretrained
from ovczsl.fitted import BINDING, MERGING
from ovczsl.model.margin import is_close
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.session import embed
from ovczsl.serving import schemas
from ovczsl.serving.answerer import Answerer
from ovczsl.serving.settings import Settings
from tests.helpers import APPLE, ROOT, SCENE, WORDS, save_photo, scores

PAIRS = ovczsl.Vocabulary.load(WORDS)
ADAPTIVE = {"device": "cpu", "precision": "int8-adaptive"}


@pytest.fixture(autouse=True)
def _three_distinct_passes(monkeypatch):
    """The tiny model has three layers. Merging in only the last would change less than 8-bit rounding does."""
    monkeypatch.setattr(MERGING, "shared_depth", 0.3)
    monkeypatch.setattr(MERGING, "quick_threshold", 0)
    monkeypatch.setattr(MERGING, "stored_threshold", 0.75)


@pytest.fixture
def adaptive(folder):
    return Model.load(folder, LoadOptions(**ADAPTIVE))


def answer_of(model, encoder, top_k=5):
    [result] = model.predictor(PAIRS, top_k)(Embeddings(encoder.embed_one(APPLE).vectors))
    return result


def test_the_stages_equal_a_graph_that_is_exported_with_those_merges(folder, checkpoints, tmp_path, monkeypatch):
    # In `folder`, the last layer's threshold is 0.04 below the middle one's.
    monkeypatch.setattr("ovczsl.export.pretrained._MERGES", {1 / 3: 0.75, 2 / 3: 0.71})
    export_pretrained(str(checkpoints["siglip"]), tmp_path / "late", ADAPTIVE_PRECISIONS.values())
    for precision, variant in ADAPTIVE_PRECISIONS.items():
        expected = ovczsl.Recognizer.load(tmp_path / "late", "cpu", variant).embed_images([SCENE])
        loaded = Model.load(folder, LoadOptions("cpu", precision))
        stored, full = (cosines(one.embed_one(SCENE).vectors, expected) for one in (loaded.images, loaded.full_images))
        assert 1 - stored < (1 - full) / 10


def test_a_second_pass_starts_halfway_and_gives_what_a_whole_one_does(adaptive):
    quick = adaptive.quick_images.embed(list(map(adaptive.images.picture, [APPLE, SCENE])))
    resumed = adaptive.full_images.embed([one._replace(pixels=None) for one in quick.pictures])
    whole = [adaptive.full_images.embed_one(photo).vectors[0] for photo in (APPLE, SCENE)]
    assert_allclose(resumed.vectors, whole, atol=1e-5)
    assert adaptive.images.embed_one(APPLE).pictures[0].halfway is None


def test_the_cached_stages_are_used_and_are_cut_again_if_damaged(folder, empty_cache, monkeypatch):
    expected = ovczsl.Recognizer.load(folder, **ADAPTIVE).embed_images([APPLE])
    [cached] = empty_cache.glob("stages/*")
    cached.write_bytes(cached.read_bytes().replace(b"Softmax", b"Hardmax"))
    assert_allclose(ovczsl.Recognizer.load(folder, **ADAPTIVE).embed_images([APPLE]), expected)
    monkeypatch.setattr("ovczsl.embeddings.stage_graphs.cut_stages", None)
    assert_allclose(ovczsl.Recognizer.load(folder, **ADAPTIVE).embed_images([APPLE]), expected)


@pytest.mark.parametrize("precision", ["int8-adaptive", "openvino-adaptive"])
def test_the_less_a_pass_merges_the_closer_it_is_to_fp32(folder, model, precision):
    loaded, photos = Model.load(folder, LoadOptions("cpu", precision)), [SCENE]
    encoders = loaded.quick_images, loaded.images, loaded.full_images
    vectors = [encoder.embed(list(map(encoder.picture, photos))).vectors for encoder in encoders]
    quick, stored, full = (cosines(its, model.embed_images(photos)).mean() for its in vectors)
    assert quick < stored < full and full > 0.999
    assert len({encoder.fingerprint for encoder in encoders}) == 3
    assert_allclose(ovczsl.Recognizer(loaded).embed_images(photos), vectors[1], atol=1e-5)


def test_words_skip_the_text_graphs_shortcut_and_free_text_takes_it(adaptive, folder):
    rough = Model.load(folder, LoadOptions("cpu", "int8")).text
    reader, cores = rough.open()
    # A long prompt in the batch makes the graph compute every token.
    whole = embed(cores.on_all_cores, reader.graph_inputs([reader.tokenize(text) for text in ("red", "a" * 20)]))[:1]
    assert_allclose(adaptive.embed_texts(["red"]), rough.encode(["red"]), atol=1e-6)
    careful, quick = (np.abs(text.encode(["red"]) - whole).max() for text in (adaptive.text, rough))
    assert careful < quick / 2


def test_an_answer_is_close_if_moving_two_logits_gives_the_second_pair_a_clear_lead():
    random, found = np.random.default_rng(0), []
    for count in [2, 3, 50, 2000] * 50:
        logits = np.sort(random.normal(size=count) * random.uniform(0.1, 4))[::-1]
        moved = softmax(logits + np.pad([-0.5, 0.5], (0, count - 2)) * MERGING.logit_error)
        found.append(is_close(softmax(logits)[:5]))
        assert found[-1] == (moved[1] - moved[0] >= 0.05)
    assert any(found) and not all(found) and not is_close(np.ones(1))


@pytest.mark.usefixtures("whole_photo")
@pytest.mark.parametrize("top_k", [1, 5])
@pytest.mark.parametrize(("error", "used"), [(0, "quick_images"), (200, "full_images")])
def test_only_a_close_answer_comes_from_the_full_pass(adaptive, monkeypatch, top_k, error, used):
    monkeypatch.setattr(MERGING, "logit_error", error)
    assert answer_of(adaptive, adaptive.quick_images) != answer_of(adaptive, adaptive.full_images)
    assert ovczsl.Recognizer(adaptive).predict(APPLE, WORDS, top_k) == answer_of(
        adaptive, getattr(adaptive, used), top_k
    )


def test_the_pass_over_the_patches_starts_halfway_and_also_settles_a_close_answer(adaptive, folder, monkeypatch):
    monkeypatch.setattr(MERGING, "logit_error", 200)
    monkeypatch.setattr(BINDING, "sure_match", 2)
    expected = Model.load(folder, LoadOptions("cpu", "int8")).scene_images.embed_one(SCENE)
    passes, embed_patches = [], PatchEncoder.embed
    monkeypatch.setattr(adaptive.full_images, "embed", None)
    monkeypatch.setattr(PatchEncoder, "embed", lambda *given: passes.append(embed_patches(*given)) or passes[-1])
    result = ovczsl.Recognizer(adaptive).predict(SCENE, WORDS)
    [second] = passes
    assert result.objects == adaptive.predictor(PAIRS, 5)(Embeddings(second.vectors))[0].objects
    assert second.pictures[0].halfway is not None
    for found, its in zip(second.patches[0][1:], expected.patches[0][1:], strict=True):
        assert np.corrcoef(found.ravel(), its.ravel())[0, 1] > 0.995


@pytest.mark.usefixtures("whole_photo")
@pytest.mark.parametrize("error", [0, 200])
def test_every_way_to_predict_gives_the_same_answer(adaptive, folder, tmp_path, monkeypatch, error):
    monkeypatch.setattr(MERGING, "logit_error", error)
    expected = ovczsl.Recognizer(adaptive).predict(APPLE, WORDS)
    ovczsl.tag([APPLE], tmp_path / "tags.jsonl", WORDS, model=folder, top_k=5, **ADAPTIVE)
    server = Answerer(Settings(model=str(folder), **ADAPTIVE))
    asked = schemas.Question.model_construct(image=APPLE, **WORDS)
    batch = schemas.BatchQuestion.model_construct(images=[asked.model_copy(update={"id": "a"})], **WORDS)
    for answer in [
        json.loads((tmp_path / "tags.jsonl").read_text()),
        next(ovczsl.Recognizer(adaptive).predict_many([APPLE, SCENE], WORDS)).to_dict(),
        server.predict(asked),
        *server.predict_batch(batch)["results"],
    ]:
        found = scores(ovczsl.Prediction(**pair) for pair in answer["predictions"])
        assert found == pytest.approx(scores(expected), rel=1e-4)


@pytest.mark.parametrize(("best", "used"), [("int8-merged", "int8-adaptive"), ("openvino", "openvino-adaptive")])
def test_auto_adapts_a_merging_graph_and_a_named_one_stays_as_it_is(folder, monkeypatch, best, used):
    monkeypatch.setattr("ovczsl.runtime.tuning.Tuning.best", best)
    assert Model.load(folder, LoadOptions("cpu")).precision == used
    named = Model.load(folder, LoadOptions("cpu", best))
    assert named.precision == best and named.quick_images is named.images is named.full_images


def test_a_folder_that_merges_a_fixed_share_runs_unmerged(tmp_path, monkeypatch):
    old = shutil.copytree(ROOT / "tests/stored/v1/pretrained", tmp_path / "old")
    monkeypatch.setattr("ovczsl.runtime.tuning.Tuning.best", "int8-merged")
    assert Model.load(old, LoadOptions("cpu")).precision == "int8"
    with pytest.raises(ovczsl.ModelError, match="no merging to adjust"):
        Model.load(old, LoadOptions(**ADAPTIVE))


@pytest.mark.usefixtures("whole_photo")
def test_a_trained_model_answers_from_the_full_pass(folder, toy_photos, tmp_path):
    ovczsl.train(toy_photos, tmp_path / "model", model=folder, thin=True)
    trained = Model.load(tmp_path / "model", LoadOptions(**ADAPTIVE))
    assert ovczsl.Recognizer(trained).predict(APPLE, WORDS) == answer_of(trained, trained.full_images)


def test_a_collection_of_merged_vectors_is_extended_and_keeps_them(folder, tmp_path, monkeypatch):
    photos = [tmp_path / f"{number}.png" for number in range(3)]
    for number, path in enumerate(photos):
        save_photo(path, number)
    ovczsl.Collection.open(tmp_path / "c", folder, "cpu", "int8-merged").update(photos[:2])
    encoded, embed_photos = [], StagedEncoder.embed
    monkeypatch.setattr(StagedEncoder, "embed", lambda self, some: encoded.extend(some) or embed_photos(self, some))
    collection = ovczsl.Collection.open(tmp_path / "c", folder, **ADAPTIVE)
    for _ in range(2):
        collection.update(photos)
    assert len(encoded) == 1
    assert len(collection.search(like=APPLE)) == 3
