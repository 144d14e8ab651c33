"""What `train` returns, and the command prints."""

from dataclasses import dataclass

Figures = dict[str, float | None]


@dataclass(frozen=True)
class TrainSummary:
    """`zero_shot` and `trained` hold shares of held-out answers that are right, or None where there were none.

    Their keys are `pair`, `seen` and `unseen`. Training by epochs adds `auc`, and several groups add `group NAME`.
    `zero_shot` is None for a method that has no pretrained model.
    """

    title: str
    photos: int
    zero_shot: Figures | None
    trained: Figures | None
    beats_zero_shot: bool | None
