import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from ovczsl import ModelError, Recognizer
from ovczsl.embeddings import texts
from ovczsl.embeddings.vector_cache import VectorCache, cache_path
from ovczsl.export import export_pretrained
from ovczsl.runtime import tuning
from ovczsl.runtime.tuning import Trial, Tuning
from tests.helpers import APPLE, WORDS, scores
from tests.tiny import save_checkpoint


def answer(folder):
    return scores(Recognizer.load(folder, "cpu", "fp32").predict(APPLE, WORDS, 99))


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_cached_words_need_no_text_graph_even_in_a_moved_folder(folder, copy, empty_cache, monkeypatch):
    first = answer(folder)
    monkeypatch.delattr(texts, "PromptReader")
    monkeypatch.delattr(texts, "SharedCores")
    assert answer(copy) == first


def test_vectors_are_never_reused_across_models_or_wordings(folder, copy, tmp_path, monkeypatch):
    export_pretrained(str(save_checkpoint("siglip", tmp_path / "other", seed=1)), tmp_path / "other-model")
    edit_manifest(copy, lambda manifest: manifest["prompts"].update(object="one {object}"))
    first = answer(folder)
    for number, changed in enumerate([copy, tmp_path / "other-model"]):
        with monkeypatch.context() as patch:
            patch.setenv("OVCZSL_CACHE", str(tmp_path / f"cache{number}"))
            fresh = answer(changed)
        assert answer(changed) == pytest.approx(fresh, rel=1e-4)
        assert fresh != pytest.approx(first, rel=1e-2)


def test_the_cache_is_capped_and_drops_the_oldest(empty_cache, monkeypatch):
    monkeypatch.setenv("OVCZSL_CACHE_MB", "1")
    cache = VectorCache("words", "model")
    for start in range(0, 1000, 10):
        cache.put({str(number): np.full(768, number, np.float32) for number in range(start, start + 10)})
    assert cache_path("words").stat().st_size < 1.1 * 2**20
    assert {key: vector[0] for key, vector in cache.get(["0", "999"]).items()} == {"999": 999}


@pytest.mark.parametrize("damage", ["overwritten", "cut off", "wrong values", "a folder"])
def test_a_damaged_word_cache_never_changes_an_answer(folder, empty_cache, damage):
    first, path = answer(folder), cache_path("words")
    if damage == "wrong values":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE vectors SET vector = randomblob(length(vector))")
    elif damage == "a folder":
        path.unlink()
        path.mkdir()
    else:
        path.write_bytes(b"junk" * 999 if damage == "overwritten" else path.read_bytes()[:6000])
    assert answer(folder) == pytest.approx(first, rel=1e-4)


@pytest.mark.parametrize(
    "name", ["image.fp32.onnx.data", "text.fp32.onnx", "tokens.npy", "tokenizer.json", "manifest.json"]
)
@pytest.mark.parametrize("damage", ["flipped", "cut off", "missing"])
def test_a_damaged_model_file_is_named_with_its_repair(copy, empty_cache, name, damage):
    data = bytearray((copy / name).read_bytes())
    data[len(data) // 2] ^= 0xFF
    (copy / name).write_bytes(data if damage == "flipped" else data[:100])
    if damage == "missing":
        (copy / name).unlink()
    with pytest.raises(ModelError, match=f"{name}.*export it anew"):
        answer(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=99), "Upgrade ovczsl"),
        (lambda manifest: manifest["files"].update({"../x": {"size": 1, "sha256": ""}}), "not a file of the folder"),
        (lambda manifest: manifest["prompts"].update(object="{thing}"), "must have the blanks"),
    ],
)
def test_unusable_manifests(copy, change, message):
    edit_manifest(copy, change)
    with pytest.raises(ModelError, match=message):
        answer(copy)


def test_a_trained_models_own_words_are_its_default(copy):
    edit_manifest(copy, lambda manifest: manifest.update(seen_pairs=[["old", "cup"], ["new", "hat"]]))
    assert len(Recognizer.load(copy).predict(APPLE)) == 4


@pytest.mark.parametrize(
    ("trials", "best"),
    [
        ({"int8": (60, 0.999), "int8-merged": (50, 0.995)}, "int8-merged"),
        ({"int8": (60, 0.999), "int8-merged": (50, 0.9)}, "int8"),
        ({"int8": (97, 0.999), "int8-merged": (150, 0.999)}, "fp32"),
    ],
)
def test_auto_takes_the_fastest_faithful_variant(trials, best):
    trials = {
        name: Trial(milliseconds=time, cosine=cosine) for name, (time, cosine) in {"fp32": (100, 1), **trials}.items()
    }
    assert Tuning(trials=trials).best == best


def test_tuning_is_redone_only_for_another_cpu_or_a_damaged_record(folder, empty_cache, monkeypatch, capsys):
    def tunes():
        Recognizer.load(folder, "cpu")
        return "Timing" in capsys.readouterr().err

    assert [tunes(), tunes()] == [True, False]
    next(empty_cache.glob("tuning/*.json")).write_text("{")
    assert [tunes(), tunes()] == [True, False]
    monkeypatch.setattr(tuning, "cpu_description", lambda: "another CPU")
    assert tunes()
