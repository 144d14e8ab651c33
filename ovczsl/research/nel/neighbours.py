"""Each seen word's and pair's neighbours for NEL: read from the OV-CZSL release, or built from a word list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ovczsl.arrays import Vectors, unit
from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import Dataset, name_and_count
from ovczsl.inputs.data.pickles import read_plain
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, numbering_of
from ovczsl.inputs.vocabulary.words import Pair, spoken
from ovczsl.progress import log
from ovczsl.runs.recipe import NelSettings

BUILT_IN_WORDS = Path(__file__).with_name("neighbour_words.yaml")
_NEAREST_WORDS = _ENOUGH_PAIRS = 10
_BLOCK = 3

# Best first.
ScoredLists = dict[str, dict[str, float]]
# Returns a vector for each word that has one.
Similarity = Callable[[Sequence[str]], dict[str, Vectors]]


@dataclass(frozen=True)
class NeighbourLists:
    """Nearest first. A label without a list has no neighbours."""

    attributes: dict[str, list[str]]
    objects: dict[str, list[str]]
    pairs: dict[Pair, list[Pair]]

    @property
    def words(self) -> set[str]:
        of_pairs = {word for row in self.pairs.values() for pair in row for word in pair}
        return of_pairs.union(*self.attributes.values(), *self.objects.values())

    def without(self, unwanted_word: Callable[[int, str], bool], pairs: frozenset[Pair]) -> "NeighbourLists":
        """`unwanted_word` takes 0 for an attribute or 1 for an object, and the word."""

        def kept(pair: Pair) -> bool:
            return _stems(pair) not in pairs and not any(map(unwanted_word, (0, 1), pair))

        attributes, objects = (
            {word: [other for other in others if not unwanted_word(side, other)] for word, others in lists.items()}
            for side, lists in enumerate((self.attributes, self.objects))
        )
        return NeighbourLists(attributes, objects, {pair: list(filter(kept, row)) for pair, row in self.pairs.items()})


def find_neighbours(dataset: Dataset, settings: NelSettings, similarity: Similarity) -> NeighbourLists:
    seen = sorted(dataset.listed["train"])
    words = Vocabulary.load(settings.words or BUILT_IN_WORDS)
    published: dict[Pair, list[Pair]] = {}
    if settings.lists:
        attributes, objects, published = _read_published(Path(settings.lists).expanduser())
    else:
        attributes = _nearest(sorted(dataset.seen_attributes), words.attributes, similarity)
        objects = _nearest(sorted(dataset.seen_objects), words.objects, similarity)
    lacking = (dataset.seen_attributes - attributes.keys()) | (dataset.seen_objects - objects.keys())
    if lacking == dataset.seen_attributes | dataset.seen_objects:
        raise DatasetError("No training word has any neighbours. Check nel.lists and nel.similarity.")
    for warning in name_and_count("Training words without neighbours", lacking):
        log.warning(warning)
    attested = frozenset(map(_stems, words)) if numbering_of(words).listed is not None else frozenset()
    lists = NeighbourLists(
        {word: list(row) for word, row in attributes.items() if word in dataset.seen_attributes},
        {word: list(row) for word, row in objects.items() if word in dataset.seen_objects},
        {
            (a, o): published.get((a, o)) or _combine(attributes.get(a, {}), objects.get(o, {}), attested)
            for a, o in seen
        },
    )
    return _filtered(lists, dataset, settings.leakage)


def _nearest(words: list[str], candidates: Sequence[str], similarity: Similarity) -> ScoredLists:
    vectors = similarity([*words, *candidates])
    names = [name for name in candidates if name in vectors]
    if not names:
        return {}
    table = unit(np.stack([vectors[name] for name in names]))
    stems = np.array(list(map(_stem, names)))
    lists = {}
    for word in filter(vectors.__contains__, words):
        cosines = table @ unit(vectors[word])
        order = np.argsort(-cosines, kind="stable")
        lists[word] = {names[at]: float(cosines[at]) for at in order[stems[order] != _stem(word)][:_NEAREST_WORDS]}
    return lists


def _combine(attributes: dict[str, float], objects: dict[str, float], attested: frozenset[Pair]) -> list[Pair]:
    """Every attested combination of neighbours and, if those are few, the nearest three by three."""
    pairs = [pair for pair in product(attributes, objects) if _stems(pair) in attested] if attested else []
    if len(pairs) < _ENOUGH_PAIRS:
        pairs += product(list(attributes)[:_BLOCK], list(objects)[:_BLOCK])
    return sorted(dict.fromkeys(pairs), key=lambda pair: -attributes[pair[0]] - objects[pair[1]])


def _filtered(lists: NeighbourLists, dataset: Dataset, policy: str) -> NeighbourLists:
    if policy == "unfiltered":
        return lists
    unseen = (
        set(map(_stem, dataset.attributes)) - set(map(_stem, dataset.seen_attributes)),
        set(map(_stem, dataset.objects)) - set(map(_stem, dataset.seen_objects)),
    )
    return lists.without(
        lambda side, word: policy == "no-held-out-words" and _stem(word) in unseen[side],
        frozenset(map(_stems, set(dataset.pairs) - dataset.listed["train"])),
    )


def _read_published(folder: Path) -> tuple[ScoredLists, ScoredLists, dict[Pair, list[Pair]]]:
    """VAW-CZSL's release has no list of pairs."""

    def read(pattern: str) -> dict[Any, dict[Any, float]]:
        files = sorted(folder.glob(pattern))
        try:
            lists = read_plain(files[0]) if files else {}
            return {key: dict(sorted(row.items(), key=lambda item: -item[1])) for key, row in lists.items()}
        except (AttributeError, TypeError) as error:
            raise DatasetError(f"{files[0]} holds no neighbour lists. Get it again from the release.") from error

    attributes = read("Neighbor_attr_*.pkl")
    objects = read("Neighbor_obj_*.pkl")
    if not attributes or not objects:
        raise DatasetError(
            f"{folder} lacks Neighbor_attr_*.pkl or Neighbor_obj_*.pkl. Set nel.lists to the OV-CZSL release's folder "
            'for this data set, or to "" to build the lists.'
        )
    return attributes, objects, {pair: list(row) for pair, row in read("Train_seen_pairs_neighbors_*.pkl").items()}


def _stem(word: str) -> str:
    """Equal for "Tshirts" and "t-shirt", so that a respelling is neither a neighbour nor a way round the filter."""
    letters = spoken(word).replace("-", "").replace(" ", "")
    return letters.rstrip("s").removesuffix("e").rstrip("s") or letters


def _stems(pair: Pair) -> Pair:
    return _stem(pair[0]), _stem(pair[1])
