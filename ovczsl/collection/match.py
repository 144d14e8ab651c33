"""`match` for whole photos: the chance that a photo is what a search asks for."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from ovczsl.arrays import Scores, Vectors, logistic, softmax
from ovczsl.collection.hits import LEAST_MATCH
from ovczsl.collection.match_evidence import Evidence, Rivals, of_likeness
from ovczsl.collection.packing import Packed
from ovczsl.collection.sample import UsualPhotos
from ovczsl.collection.shelves import vectors_numbered
from ovczsl.collection.word_shares import ANY_OBJECT
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.keeping import kept
from ovczsl.model.model import Model

# `python -m benchmarks.search_match --write` writes it.
WEIGHTS_FILE = Path(__file__).with_name("match_weights.json")

# From photos' vectors to probabilities.
Chance = Callable[[Vectors], Scores]
Weights = Mapping[str, Mapping[str, float]]


@cache
def stored_weights() -> Weights:
    weights: Weights = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
    return weights


def only_matches(score: Callable[[Packed], Scores], match: Chance) -> Callable[[Packed], Scores]:
    """The others score minus infinity. It judges a block at a time, so the size of a collection does not matter."""
    return lambda packed: np.where(match(packed.vectors()) >= LEAST_MATCH, score(packed), -np.inf)


def matches_of(database: Database, numbers: list[int], match: Chance) -> dict[int, float]:
    """By the numbers of the photos' vectors."""
    matches: dict[int, float] = {}
    for block in vectors_numbered(database, np.array(numbers)):
        matches.update(zip(block.numbers.tolist(), match(block.packed.vectors()).tolist(), strict=True))
    return matches


class Matcher:
    """It is safe to share between threads."""

    def __init__(self, model: Model, weights: Weights | None = None) -> None:
        self._model = model
        self._weights = weights or stored_weights()
        self.rivals: Callable[[], Rivals] = kept(partial(Rivals, model.text, model.folder.manifest.prompts))
        self.usual_photos = UsualPhotos()

    def match(
        self,
        sample: Vectors,
        text: str | None = None,
        thing: str | None = None,
        like: Vectors | None = None,
        attributes: Sequence[str] = (),
        without: Sequence[str] = (),
        taught: Callable[[str], Chance | None] = lambda _: None,
    ) -> Chance:
        """The photo shows the text, the thing or its like, and has all of the attributes and none of `without`.

        `taught` gives the probability of a word that the collection's labels have taught.
        """
        if thing and attributes and self._has_learnt(thing):
            parts = [self._learnt_share(attributes[0], thing, of_objects=True)]
            has = lacks = partial(self._learnt_share, thing=thing)
        else:
            words = text or thing
            subject = self._model.embed_texts([words])[0] if words else like
            parts = [] if subject is None else [self._shows(subject, sample) if words else self._is_like(subject)]
            has = partial(self._has, subject=subject)
            lacks = partial(has, sample=sample)
            if not self._model.scorer.word_reader:
                has = lacks = partial(self._learnt_share, thing=thing or ANY_OBJECT)
        parts += [taught(word) or has(word) for word in attributes]
        unwanted = [taught(word) or lacks(word) for word in without]
        # The parts rise and fall together, with how plainly a photo shows the thing, so a product would be too low.
        return lambda photos: np.min([part(photos) for part in parts] + [1 - one(photos) for one in unwanted], axis=0)

    def _shows(self, vector: Vectors, sample: Vectors) -> Chance:
        return self._chance("subject", self.rivals().of_subject(vector, sample))

    def _is_like(self, vector: Vectors) -> Chance:
        return self._chance("like", of_likeness(vector))

    def _has(self, word: str, subject: Vectors | None, sample: Vectors | None = None) -> Chance:
        """With a `sample`, the word may also be a thing of its own, as in "street without car"."""
        rivals = self.rivals()
        has_family, evidence = rivals.of_attribute(word, ANY_OBJECT if subject is None else rivals.nearest(subject))
        as_attribute = self._chance("attribute" if has_family else "lone attribute", evidence)
        if has_family or sample is None:
            return as_attribute
        as_thing = self._shows(self._model.embed_texts([word])[0], sample)
        return lambda photos: np.maximum(as_attribute(photos), as_thing(photos))

    def _chance(self, kind: str, evidence: Evidence) -> Chance:
        weights = self._weights[kind]
        # Another model than SigLIP gets its own softmax.
        if kind != "like" and not self._model.folder.manifest.prompts.are_siglips:
            weights = {"constant": 0, "lead": self._model.scorer.logit_scale}

        def chance(photos: Vectors) -> Scores:
            terms = evidence(photos) | {"constant": 1.0}
            return logistic(np.asarray(sum(weight * terms[name] for name, weight in weights.items())))

        return chance

    def _has_learnt(self, thing: str) -> bool:
        scorer = self._model.scorer
        return not scorer.word_reader or (
            scorer.heads is not None and thing in WordList("objects", scorer.heads.vocabulary.objects)
        )

    def _learnt_share(self, attribute: str, thing: str, of_objects: bool = False) -> Chance:
        """A trained model's probability of the attribute among its attributes, or of the thing among its objects."""
        scorer = self._model.scorer
        own = scorer.own_vocabulary
        rivals = WordList("words", own.objects if of_objects else own.attributes)
        place = rivals.add(thing if of_objects else attribute)
        index = scorer.index(Vocabulary([attribute], rivals.words) if of_objects else Vocabulary(rivals.words, [thing]))
        return lambda photos: softmax(scorer.logit_scale * index.scores(photos))[:, place]
