"""Whether the answer of a quick pass is safe to give."""

import math

from ovczsl.arrays import Floats
from ovczsl.fitted import MERGING

# A first pair whose score leads by less is as good as tied.
CLEAR_LEAD = 0.05


def is_close(scores: Floats) -> bool:
    """Whether the pass's error could hide a clear lead of the second pair. `scores` are the best, in order.

    The error is one of logits, so it does not depend on how many pairs there are.
    """
    if len(scores) < 2:
        return False
    factor = math.exp(MERGING.logit_error / 2)
    first, second = scores[0] / factor, scores[1] * factor
    return bool(second - first >= CLEAR_LEAD * (1 - scores[:2].sum() + first + second))
