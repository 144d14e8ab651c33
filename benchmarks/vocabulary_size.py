"""The cost of many words: their first use, and the search of 2,000 x 5,000 once they are cached."""

import json
import os
import re
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import faiss
import numpy as np
from common import FIFTY_PAIRS, labelled_photos, median_seconds, print_machine, run_python

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.composition import compose
from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.model.results import predictions_of


def dictionary(parts: Model) -> list[str]:
    """Whole lower-case words from the model's own tokenizer, commonest first."""
    tokens = json.loads((parts.folder.path / "tokenizer.json").read_bytes())["model"]["vocab"]
    return [token[1:] for token in sorted(tokens, key=tokens.get) if re.fullmatch("▁[a-z]{5,}", token)]


def large_vocabulary(parts: Model) -> ovczsl.Vocabulary:
    words, everyday = dictionary(parts), everyday_vocabulary()
    return ovczsl.Vocabulary(
        list(dict.fromkeys([*everyday.attributes, *words]))[:2000],
        list(dict.fromkeys([*everyday.objects, *words[2000:]]))[:5000],
    )


def first_use(parts: Model, words: ovczsl.Vocabulary, photo: Path) -> None:
    def seconds_with_empty_cache(vocabulary: ovczsl.Vocabulary, encoding: str) -> float:
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, OVCZSL_CACHE=cache):
            model = ovczsl.Recognizer.load(parts.folder.path, "cpu", parts.precision, encoding=encoding)
            if encoding == "phrases":  # Opening the text encoder must not be multiplied with the rest.
                model.predict(photo, {"pairs": [["warm", "up"]]})
            start = time.perf_counter()
            if encoding == "phrases":
                model.predict_many([], vocabulary)
            else:
                model.predict(photo, vocabulary)
            return time.perf_counter() - start

    whole = ovczsl.Vocabulary(words.attributes[:100], words.objects[:250])
    sample = ovczsl.Vocabulary(words.attributes[:20], words.objects[:20])
    composed, phrases = np.median(
        [(seconds_with_empty_cache(whole, "words"), seconds_with_empty_cache(sample, "phrases")) for _ in range(3)],
        axis=0,
    )
    phrases *= len(whole) / len(sample)
    print(f"First use of 100 x 250: {composed:.1f} s; phrases {phrases:.0f} s; {phrases / composed:.1f}x")


def cached_search(parts: Model, words: ovczsl.Vocabulary, photos: list[Path]) -> None:
    model = ovczsl.Recognizer(parts)
    rivals = {
        "small": partial(model.predict, vocabulary=FIFTY_PAIRS),
        "large": partial(model.predict, vocabulary=words),
    }
    small, large = median_seconds(rivals, photos).values()
    print(f"2,000 x 5,000: {1000 * large:.0f} ms per image; 50 pairs: {1000 * small:.0f} ms; {large / small:.2f}x")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "words.json")
        file.write_text(json.dumps({"attributes": words.attributes, "objects": words.objects}))
        run = run_python("-m", "ovczsl", "predict", photos[0], "--device", "cpu", "--vocabulary", file)
    print(f"  whole process: {run.seconds:.1f} s, peak {run.peak_megabytes:.0f} MB")


def recall(parts: Model, words: ovczsl.Vocabulary, images: np.ndarray) -> None:
    """Brute force builds each of the ten million pair vectors and scores it."""
    vectors, composition, _ = compose(parts.text, parts.folder.manifest.prompts, words)
    objects = np.arange(len(words.objects))
    scores = np.empty((len(images), len(words.attributes), len(objects)), dtype=np.float32)
    for attribute in range(len(words.attributes)):
        rows = composition.rows(np.stack([np.full_like(objects, attribute), objects], axis=1))
        scores[:, attribute] = images @ (vectors[rows[:, 0]] + vectors[rows[:, 1]]).T
    hits, index = 0, parts.scorer.index(words)
    for image, table in zip(images, scores, strict=True):
        best = zip(*np.unravel_index(np.argpartition(-table.ravel(), 10)[:10], table.shape), strict=True)
        found = {(pair.attribute, pair.object) for pair in predictions_of(index.rank(image, 10), words)}
        hits += sum((words.attributes[a], words.objects[o]) in found for a, o in best)
    print(f"  recall@10 over {len(images)} photos: {hits / (10 * len(images)):.3f}")


def held_against_factorised(parts: Model, words: ovczsl.Vocabulary, images: np.ndarray) -> None:
    """Why composed pairs are never held whole, even where they would fit."""
    for attributes, objects in [(5, 10), (100, 250)]:
        vocabulary = ovczsl.Vocabulary(words.attributes[:attributes], words.objects[:objects])
        vectors, rows = parts.scorer.pair_vectors(vocabulary)
        held = faiss.IndexFlatIP(vectors.shape[1])
        held.add(vectors[rows].sum(axis=1))
        rivals = {
            "every pair held in FAISS": lambda image, held=held: held.search(image[None], 5),
            "factorised": partial(parts.scorer.index(vocabulary).rank, top_k=5),
        }
        times = median_seconds(rivals, images)
        print(
            f"Search of {len(vocabulary):,} pairs:", "; ".join(f"{name} {1000 * s:.1f} ms" for name, s in times.items())
        )


if __name__ == "__main__":
    print_machine()
    default = Model.load(DEFAULT_MODEL, LoadOptions("cpu"))
    many_words = large_vocabulary(default)
    paths = [photo.path for name in ("chop", "fashion") for photo in labelled_photos(name)[::20][:20]]
    cached_search(default, many_words, paths)
    embeddings = np.stack([default.images.embed_one(path) for path in paths])
    recall(default, many_words, embeddings)
    held_against_factorised(default, many_words, embeddings)
    first_use(default, many_words, paths[0])
