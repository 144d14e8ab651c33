"""Zero-shot top-1 accuracy of four ways to make a pair's vector, on every set and in other languages."""

import numpy as np
from common import data_folder, print_machine, street_half

from ovczsl import Vocabulary
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.composition import compose
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.embeddings.prompts import phrases_of
from ovczsl.files import sha256_of
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import numbering_of
from ovczsl.model.model import Model

# Model-written: fresh, rotten; apple, banana, orange. The settings were chosen without the last four.
LANGUAGES = {
    "German": "frisch,verfault,Apfel,Banane,Orange",
    "Italian": "fresco,marcio,mela,banana,arancia",
    "Russian": "свежий,гнилой,яблоко,банан,апельсин",
    "Turkish": "taze,çürük,elma,muz,portakal",
    "Japanese": "新鮮な,腐った,りんご,バナナ,オレンジ",
}


def report(name: str, model: Model, words: Vocabulary, vectors: np.ndarray, labels: np.ndarray) -> None:
    prompts, shape = model.folder.manifest.prompts, (len(words.attributes), len(words.objects), -1)
    composed, pairs = compose(model.text, prompts, words), numbering_of(words).pairs()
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
        photos, words = data.photos_of("val") or data.photos, Vocabulary(data.attributes, data.objects)
        vectors = embed_photos(model.images, [(photo.path, sha256_of(photo.path)) for photo in photos])
        report(name, model, words, vectors, labels := positions(words, [photo.pair for photo in photos]))
    for language, text in LANGUAGES.items():
        report(f"fruit in {language}", model, Vocabulary(text.split(",")[:2], text.split(",")[2:]), vectors, labels)

    rows, describer = street_half(second=False), model.describer
    words = Vocabulary(sorted({row["attribute"] for row in rows} - {""}), sorted({row["object"] for row in rows}))
    index, coloured, things = describer.index(words), [row for row in rows if row["attribute"]], []
    for row in coloured:
        [encoded] = describer.encode([describer.pixels(row["image"])])
        things.append(index.locate(encoded, Question((row["object"],)))[0].vector)
    report(
        "street", model, words, np.stack(things), positions(words, [(r["attribute"], r["object"]) for r in coloured])
    )


if __name__ == "__main__":
    main()
