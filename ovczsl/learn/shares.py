"""How common each pair is among photos that have no label, by expectation maximisation (Saerens et al. 2002)."""

from collections.abc import Iterator

import numpy as np

from ovczsl.arrays import Flags, Floats, Scores, softmax

# A lead of this many standard deviations is more than chance.
CHANCE_DEVIATIONS = 2


def log_excess(found: Floats, expected: Floats, added: float) -> Floats:
    """How much commoner each pair is than expected. Both counts get `added` photos, so that a few tell little."""
    return np.asarray(np.log((found + added) / (expected + added)))


def likelihoods_of(logits: Scores) -> Scores:
    """[photos, pairs]. The floor keeps out subnormal numbers, which are slow."""
    return softmax((logits - logits.max(axis=1, keepdims=True)).clip(min=-40))


def rounds_of_shares(
    likelihoods: Scores, is_free: Flags, added: float, is_pooled: Flags | None = None
) -> Iterator[Floats]:
    """After each round, without end: the log of each pair's share over an even one, to add to its logit.

    Pairs that are not `is_free` can store nothing. They keep one common share, and the others are relative to that.
    Those that are `is_pooled` have one share during the rounds, and end halfway between that and their own.
    """
    photos, pairs = likelihoods.shape
    expected = np.full(pairs, photos / pairs)
    excess = np.zeros(pairs)
    while True:
        weights = np.exp(excess).astype(np.float32)
        found = (weights * ((1 / (likelihoods @ weights)) @ likelihoods)).astype(np.float64)
        if not is_free.all():
            found[~is_free] = found[~is_free].mean()
        pooled = found.copy()
        if is_pooled is not None and is_pooled.any():
            pooled[is_pooled] = found[is_pooled].mean()
        trust = _beyond_chance(found, expected)
        excess, own = (trust * log_excess(counts, expected, added) for counts in (pooled, (found + pooled) / 2))
        yield own if is_free.all() else own - own[~is_free][0]


def _beyond_chance(found: Floats, expected: Floats) -> float:
    """The part of the counts' chi-square that a draw from even shares would not give."""
    freedom = len(found) - 1
    by_chance = freedom + CHANCE_DEVIATIONS * (2 * freedom) ** 0.5
    chi_square = float((np.square(found - expected) / expected).sum())
    return 1 - by_chance / chi_square if chi_square > by_chance else 0.0
