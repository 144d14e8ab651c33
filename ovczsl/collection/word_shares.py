"""The probability that a stored vector has one word, whatever else a search asks for."""

from collections.abc import Callable, Sequence

import numpy as np

from ovczsl.arrays import Scores, Vectors, softmax
from ovczsl.embeddings.families import FAMILIES, nearness_to_common
from ovczsl.fitted import MATCHING
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, groups_of
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.inputs.vocabulary.words import spoken, word_key
from ovczsl.scenes.attributes import GroupRanker
from ovczsl.scoring.scorer import Scorer

Share = Callable[[Vectors], Scores]

# The object of a search that names none.
ANY_OBJECT = "thing"
_COMMON = [(word, family) for family in FAMILIES.values() for word in family]


def share_of(
    scorer: Scorer,
    word: str,
    thing: str | None,
    words: Vocabulary | None,
    beside: Sequence[str],
    usual: Vectors | None = None,
) -> Share:
    """The attributes `beside` it are asked for too, so they are no rivals.

    Given some `usual` photos, a word that scores well on all of them gains nothing by that.
    """
    taken = set(map(word_key, beside)) - {word_key(word)}
    objects = WordList("objects", words.objects if words else ())
    group = _group_of(word, words)
    if words and group and thing and thing in objects and taken.isdisjoint(map(word_key, group)):
        return GroupRanker(scorer, words).share_of(word, objects.find(thing, "search"))
    rivals = [rival for rival in rivals_of(scorer, word, words) if word_key(rival) not in taken]
    index = scorer.index(Vocabulary([word, *(rivals or [f"not {word}"])], [thing or ANY_OBJECT]))
    centre = index.scores(usual).mean(axis=0) if usual is not None and len(usual) else np.float32(0)
    return lambda vectors: softmax(np.asarray(scorer.logit_scale * (index.scores(vectors) - centre)))[:, 0]


def share_against_absence(scorer: Scorer, word: str, thing: str | None) -> Share:
    index = scorer.index(Vocabulary([word, f"not {word}"], [thing or ANY_OBJECT]))
    return lambda vectors: softmax(scorer.logit_scale * index.scores(vectors))[:, 0]


def rivals_of(scorer: Scorer, word: str, words: Vocabulary | None) -> list[str]:
    """What a thing may be instead: the others of the word's group, or else of its family. There may be none."""
    own = None if scorer.word_reader else scorer.own_vocabulary
    rivals = _group_of(word, words) or _family_of(scorer, word) or (own.attributes if own else ())
    return [rival for rival in rivals if spoken(rival) != spoken(word)]


def _group_of(word: str, words: Vocabulary | None) -> list[str]:
    if words is None:
        return []
    groups = ([words.attributes[place] for place in group.attributes] for group in groups_of(words))
    return next((group for group in groups if len(group) > 1 and word_key(word) in map(word_key, group)), [])


def _family_of(scorer: Scorer, word: str) -> Sequence[str]:
    """Without the common word that this one stands for, so that "blau" does not lose to "blue"."""
    if scorer.word_reader is None:
        return ()
    listed = next((family for common, family in _COMMON if common == spoken(word)), ())
    if listed or not scorer.word_reader[1].are_siglips:
        return listed
    nearness = nearness_to_common(*scorer.word_reader, [word])[0]
    nearest, family = _COMMON[int(np.argmax(nearness))]
    return [rival for rival in family if rival != nearest] if nearness.max() >= MATCHING.least_nearness else ()
