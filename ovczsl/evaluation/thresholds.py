"""Scores to act on: the score from which answers can be taken without a check."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ovczsl.errors import OvczslError


def check_share_right(share: Any) -> None:
    if isinstance(share, bool) or not isinstance(share, Real) or not 0 < float(share) <= 1:
        raise OvczslError(f"The share of right answers is {share!r}. Give a number above 0 and up to 1, such as 0.95.")


def threshold_of(scores: ArrayLike, is_right: ArrayLike, share: float) -> dict[str, Any]:
    """The lowest score such that `share` of the answers with at least that score are right. None if there is none."""
    order = np.argsort(np.negative(scores), kind="stable")
    falling = np.asarray(scores)[order]
    right = np.asarray(is_right)[order].cumsum()
    is_cut = np.append(np.diff(falling) < 0, True)
    covered = int(np.flatnonzero(is_cut & (right / np.arange(1, len(right) + 1) >= share)).max(initial=-1)) + 1
    return {
        "min_score": float(falling[covered - 1]) if covered else None,
        "covered": covered,
        "answers": len(right),
        "accuracy": float(right[-1] / len(right)),
    }
