"""What `train` returns, and the command prints."""

from dataclasses import dataclass

from ovczsl.learn.learning import Figures


@dataclass(frozen=True)
class TrainSummary:
    """How a run did on held-out photos, before and after training.

    >>> summary = ovczsl.train("my-photos", "exports/summarised", thin=True)
    >>> list(summary.trained)
    ['pair', 'seen', 'unseen']

    `zero_shot` and `trained` hold shares of answers that are right, or None where there were none.
    Their keys are `pair`, `seen` and `unseen`. Training by epochs adds `auc`, and several groups add `group NAME`.
    A collection has `object`, and `group NAME` for each group.
    `zero_shot` is None for a method that has no pretrained model.
    """

    title: str
    photos: int
    zero_shot: Figures | None
    trained: Figures | None
    beats_zero_shot: bool | None
