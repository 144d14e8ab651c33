import random

import pytest

import ovczsl
from ovczsl.embeddings.texts import TextEncoder
from ovczsl.formats.folder.names import folder_path
from tests.helpers import APPLE, WORDS, scores, without_context

EXACT = {"device": "cpu", "precision": "fp32"}


def numbered(attributes, objects):
    return {"attributes": [f"a{n}" for n in range(attributes)], "objects": [f"o{n}" for n in range(objects)]}


def test_the_order_of_many_words_does_not_matter(model):
    words = numbered(7, 20)
    shuffled = {side: random.Random(0).sample(names, len(names)) for side, names in words.items()}
    first, second = (scores(model.predict(APPLE, one, 140)) for one in (words, shuffled))
    assert first == pytest.approx(second, rel=1e-4)


@pytest.mark.parametrize(("attributes", "objects"), [(30, 60), (80, 300), (300, 300)])
def test_the_context_adds_a_bounded_number_of_phrases(folder, attributes, objects, monkeypatch):
    asked, encode = set(), TextEncoder.encode
    monkeypatch.setattr(TextEncoder, "encode", lambda self, prompts: asked.update(prompts) or encode(self, prompts))
    ovczsl.Recognizer.load(folder, **EXACT).predict(APPLE, numbered(attributes, objects))
    assert len(asked) <= 3 * attributes + objects + 480 + 100


def test_a_cached_export_of_version_1_is_read_like_any_folder_and_keeps_its_files(folder, empty_cache):
    cached = without_context(folder, folder_path("some/siglip"))
    before = (cached / "manifest.json").read_bytes()
    by_name, by_path = (scores(ovczsl.predict(APPLE, WORDS, model=name, **EXACT)) for name in ("some/siglip", cached))
    assert by_name == pytest.approx(by_path, rel=1e-4)
    assert (cached / "manifest.json").read_bytes() == before
