"""Zero-shot top-1 accuracy of four ways to make a pair's vector, on every set and in other languages."""

import numpy as np

from benchmarks.common import data_folder, print_machine, street_half, vectors_of, words_of
from benchmarks.languages import LANGUAGES
from ovczsl import Vocabulary
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.composition import compose
from ovczsl.embeddings.prompts import phrases_of
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import numbering_of
from ovczsl.model.model import Model


def report(name: str, model: Model, words: Vocabulary, vectors: np.ndarray, labels: np.ndarray) -> None:
    prompts = model.folder.manifest.prompts
    shape = (len(words.attributes), len(words.objects), -1)
    composed = compose(model.text, prompts, words)
    pairs = numbering_of(words).pairs()
    phrases = model.text.encode(phrases_of(prompts, words)).reshape(shape)
    ways = {
        "default": composed.vectors[composed.composition.rows(pairs)].sum(axis=1).reshape(shape),
        "carriers alone": composed.plain_vectors(pairs).reshape(shape),
        "phrases": phrases,
        "row and column means": phrases.mean(axis=1, keepdims=True) + phrases.mean(axis=0),
    }
    cells = []
    for way, grid in ways.items():
        scores = np.einsum("nd,aod->nao", vectors, grid)
        if name == "street":  # Its garments are given.
            scores[range(len(labels)), :, labels[:, 1]] += 100
        cells.append(f"{way} {100 * (pairs[scores.reshape(len(labels), -1).argmax(1)] == labels).all(1).mean():.1f}")
    print(f"{name} ({len(labels)}): {', '.join(cells)}", flush=True)


def positions(words: Vocabulary, pairs: list[tuple[str, str]]) -> np.ndarray:
    return np.array([(words.attributes.index(a), words.objects.index(o)) for a, o in pairs])


def main() -> None:
    print_machine()
    model = Model.load(DEFAULT_MODEL)
    for name in ("chop", "fashion", "ut-zappos", "fruit"):
        data = load_dataset(data_folder(name))
        photos = data.photos_of("val") or data.photos
        words = Vocabulary(data.attributes, data.objects)
        vectors = vectors_of(model.images, [photo.path for photo in photos])
        labels = positions(words, [photo.pair for photo in photos])
        report(name, model, words, vectors, labels)
    for language, text in LANGUAGES.items():
        report(f"fruit in {language}", model, Vocabulary(text.split(",")[:2], text.split(",")[2:]), vectors, labels)

    rows = street_half(second=False)
    words = words_of(rows)
    coloured = [row for row in rows if row["attribute"]]
    things = []
    for row in coloured:
        embedded = model.scene_images.embed_one(row["image"])
        things.append(model.scenes(words).locate(embedded, Question((row["object"],)))[0].vector)
    labels = positions(words, [(row["attribute"], row["object"]) for row in coloured])
    report("street", model, words, np.stack(things), labels)


if __name__ == "__main__":
    main()
