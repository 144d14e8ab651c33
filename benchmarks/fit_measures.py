"""The training photos of each set, and the measures by which `fit_constants` judges the constants."""

import hashlib
import random
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.common import data_folder, labelled_photos, street_half
from benchmarks.languages import LANGUAGES
from benchmarks.teaching_runs import KnownPhotos
from ovczsl import Vocabulary
from ovczsl.embeddings.composition import compose
from ovczsl.embeddings.context import with_context
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.embeddings.values import Embeddings, Patches
from ovczsl.files import cache_root, sha256_of
from ovczsl.fitted import PATCHES
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import Label
from ovczsl.inputs.data.splitting import open_vocabulary_split, standard_split
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.vocabulary import numbering_of
from ovczsl.learn.learning import Labelled, learn, words_of
from ovczsl.model.model import Model
from ovczsl.scenes.regions import overlap
from ovczsl.scenes.results import Thing

# Scores photos with the constants as they are now: those that the search fits on, or else the held-out ones.
Measure = Callable[[slice], float]
FITTING = slice(0, None, 2)
HELD_OUT = slice(1, None, 2)
Photos = list[tuple[Path | Image.Image, list[Label]]]
# Describing a photo costs many times more than scoring its vector, so scenes get fewer photos.
_PHOTOS_PER_SCENE = 5
_FEW_PHOTOS = 40
_TEACHING_LABELS = 120
_COLLAGE_SIDE = 320


@cache
def training_photos(name: str) -> Photos:
    """Shuffled. No split or benchmark tests on these, and choosing them reads only labels."""
    photos: dict[Path, list[Label]] = {}
    if name == "street":
        for row in street_half(second=False):
            box = tuple(float(row[edge]) for edge in ("left", "top", "right", "bottom"))
            photos.setdefault(Path(row["image"]), []).append(_label(row["attribute"], row["object"], box))
    else:
        data = load_dataset(data_folder(name))
        split = {"chop": standard_split, "fashion": open_vocabulary_split}.get(name)
        chosen = data.photos if name == "fruit" else (split(data, 0) if split else data).photos_of("train")
        if name in {"fruit", "fashion"}:  # The other benchmarks test on all but every third of their photos.
            thirds = {photo.path.resolve() for photo in labelled_photos(name)[::3]}
            chosen = [photo for photo in chosen if photo.path.resolve() in thirds]
        photos = {photo.path: [_label(*photo.pair)] for photo in chosen}
    return random.Random(0).sample(sorted(photos.items()), len(photos))


def context_measures(model: Model, count: int) -> dict[str, Measure]:
    """Zero-shot accuracy among all pairs, in English and in other languages."""
    prompts = model.folder.manifest.prompts
    if prompts.context is None:
        raise SystemExit(f"{model.name} has no context. Leave that part out of --parts.")

    def accuracy(name: str, words: Vocabulary, scored: Labelled, part: slice) -> float:
        composed = compose(model.text, with_context(prompts, np.array(prompts.context.photo)), words)
        rows = composed.composition.rows(numbering_of(words).pairs())
        return _accuracy(name, (scored.embeddings.vectors @ composed.vectors.T)[:, rows].sum(axis=2), scored, part)

    measures = {}
    for name in ("chop", "fashion", "ut-zappos", "fruit"):
        scored = _embedded(model, training_photos(name)[:count])
        measures[name] = partial(accuracy, name, _words(name), scored)
    for language, text in LANGUAGES.items():
        words = text.split(",")
        measures[f"fruit in {language}"] = partial(accuracy, "fruit", Vocabulary(words[:2], words[2:]), scored)
    return measures


def adapter_measures(model: Model, count: int) -> dict[str, Measure]:
    """Accuracy among all pairs, after learning from half of the photos less a fifth of the pairs, or from a few."""

    def accuracy(name: str, train: Labelled, scored: Labelled, part: slice) -> float:
        trained = model.with_heads(learn(model.scorer, words_of(train.labels), train).heads)
        return _accuracy(name, trained.scorer.index(_words(name)).scores(scored.embeddings.vectors), scored, part)

    measures = {}
    for name in ("chop", "fashion", "ut-zappos"):
        photos = training_photos(name)[: 2 * count]
        half = len(photos) // 2
        scored = _embedded(model, photos[:half])
        unseen = sorted({_pair(label) for label in scored.labels})[::5]
        train = [(path, [label]) for path, [label] in photos[half:] if _pair(label) not in unseen]
        measures[name] = partial(accuracy, name, _embedded(model, train), scored)
        measures[f"{name}, few"] = partial(accuracy, name, _embedded(model, train[:_FEW_PHOTOS]), scored)
    return measures


def teaching_measures(model: Model, count: int) -> dict[str, Measure]:
    """The mean of pair accuracy and of the cells rightly filled, less 19 for each wrong one, after chosen labels."""

    def quality(photos: KnownPhotos, part: slice) -> float:
        scored, offered = photos.split(seed=0)
        *_, state = photos.chosen_labels(offered, _TEACHING_LABELS, batch=_FEW_PHOTOS)
        filled, right, _ = photos.filling(state, scored[part]).mean(axis=0)
        return (photos.accuracy(state.columns, scored[part]) / 100 + right - 19 * (filled - right)) / 2

    measures = {}
    for name in ("chop", "fashion", "ut-zappos"):
        photos = _embedded(model, training_photos(name)[:count])
        pairs = list(map(_pair, photos.labels))
        measures[name] = partial(quality, KnownPhotos.of(model, photos.embeddings.vectors, pairs))
    return measures


def scene_measures(model: Model, count: int) -> dict[str, Measure]:
    """The mean of F1 for the objects, the share of right attributes and the boxes' IoU. A missed thing scores 0."""
    if not model.can_localise:
        raise SystemExit(f"{model.name} cannot localise. Leave scenes and patches out of --parts.")
    # The patches' constants are built into the graph, so each choice of them has its own encoder.
    encoder_for = cache(lambda constants: Model.load(model.name, model.options).scene_images)

    def patches_of(image: Path | Image.Image) -> Embeddings:
        picture = model.scene_images.picture(image)
        key = hashlib.sha256(
            f"{model.scene_images.fingerprint}{PATCHES}".encode() + picture.pixels.tobytes()
        ).hexdigest()
        path = cache_root() / "benchmark-patches" / f"{key}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path.with_suffix(".new.npz"), *encoder_for(repr(PATCHES)).embed([picture]).patches[0])
            path.with_suffix(".new.npz").replace(path)
        with np.load(path) as arrays:
            patches = Patches(*arrays.values())
        return Embeddings(patches.embedding[None], [patches], pictures=[picture])

    def quality(name: str, photos: Photos, part: slice) -> float:
        index = model.with_heads(None).scenes(_words(name))
        found = [(index.describe(patches_of(image), Question()), labels) for image, labels in photos[part]]
        return np.mean([scene_score(*photo) for photo in found])

    count = max(count // _PHOTOS_PER_SCENE, 2)
    sets = {name: training_photos(name)[:count] for name in ("street", "fashion")}
    fruit = training_photos("fruit")[: 2 * count]
    sets["fruit"] = [_collage(fruit[start : start + 2]) for start in range(0, len(fruit) - 1, 2)]
    return {name: partial(quality, name, photos) for name, photos in sets.items()}


def scene_score(things: tuple[Thing, ...], labels: list[Label]) -> float:
    waiting = list(things)
    attributes = []
    boxes = []
    for label in labels:
        alike = [thing for thing in waiting if thing.object == label.object]
        thing = max(alike, key=lambda one: overlap(one.box, label.box or one.box), default=None)
        waiting = [other for other in waiting if other is not thing]
        attributes += [bool(thing) and thing.attributes[PLAIN_GROUP][0].name == w for w in label.attributes.values()]
        if label.box:
            boxes.append(overlap(thing.box, label.box) if thing else 0)
    f1 = 2 * (len(things) - len(waiting)) / (len(things) + len(labels))
    return np.mean([f1, *(np.mean(scores) for scores in (attributes, boxes) if scores)])


def _label(attribute: str, thing: str, box: tuple[float, ...] | None = None) -> Label:
    return Label(object=thing, attributes={PLAIN_GROUP: attribute} if attribute else {}, box=box)


@cache
def _words(name: str) -> Vocabulary:
    labels = [label for _, labels in training_photos(name) for label in labels]
    attributes = {word for label in labels for word in label.attributes.values()}
    return Vocabulary(sorted(attributes), sorted({label.object for label in labels}))


def _pair(label: Label) -> tuple[str, str]:
    return label.attributes[PLAIN_GROUP], label.object


def _embedded(model: Model, photos: Photos) -> Labelled:
    hashed = [(path, sha256_of(path)) for path, _ in photos]
    return Labelled(embed_photos(model.images, hashed), [label for _, [label] in photos], [h for _, h in hashed])


def _accuracy(name: str, scores: np.ndarray, scored: Labelled, part: slice) -> float:
    pairs = list(product(_words(name).attributes, _words(name).objects))
    answers = zip(scores.argmax(axis=1), scored.labels, strict=True)
    return np.mean([pairs[best] == _pair(label) for best, label in answers][part])


def _collage(two: Photos) -> tuple[Image.Image, list[Label]]:
    picture = Image.new("RGB", (2 * _COLLAGE_SIDE, _COLLAGE_SIDE))
    labels = []
    for half, (path, [label]) in enumerate(two):
        with Image.open(path) as photo:
            padded = ImageOps.pad(photo.convert("RGB"), (_COLLAGE_SIDE, _COLLAGE_SIDE), color="white")
        picture.paste(padded, (half * _COLLAGE_SIDE, 0))
        labels.append(label._replace(box=(half / 2, 0, (half + 1) / 2, 1)))
    return picture, labels
