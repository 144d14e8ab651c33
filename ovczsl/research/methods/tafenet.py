"""TAFE-Net (Wang et al. 2019): the pair scales each layer of the photo's network, and a classifier reads the result."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, one_hot

from ovczsl.research.methods.batch_norm import BatchNorm
from ovczsl.research.methods.cross import CrossMethod
from ovczsl.research.methods.task import Task
from ovczsl.runs.recipe import Dropout, Section


class TAFENetSettings(Section):
    width: PositiveInt = 256
    dropout: Dropout = 0.5
    embedding_weight: NonNegativeFloat = 0.1
    # For the network that embeds the pair.
    pair_rate_factor: PositiveFloat = 0.1
    # The release's small normal weights suit its width of 2,048.
    start: Literal["torch", "release"] = "torch"


def embedding_error(cosines: Tensor, is_true: Tensor) -> Tensor:
    """Of [photos, pairs] cosines. A photo's true pair weighs as much as all its others together."""
    others = cosines.shape[1] - 1
    if not others:
        return cosines.new_zeros(())
    weights = 1 + (others - 1) * is_true
    return (weights * (cosines.relu() - is_true).square()).sum(dim=1).mean() / (2 * others)


class TAFENet(CrossMethod):
    """Scores are the logits of the paper's probabilities."""

    Settings = TAFENetSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = settings = TAFENetSettings(**task.recipe.model)
        width = settings.width
        self.embed_pair = nn.Sequential(
            *(nn.Linear(self.seen_texts.shape[1], width, bias=False), BatchNorm(width), nn.ReLU()),
            *(nn.Linear(width, width, bias=False), BatchNorm(width), nn.ReLU()),
            *(nn.Linear(width, width), nn.ReLU()),
        )
        self.gains = nn.Linear(width, 3 * width)
        self.first = nn.Linear(task.feature_width, width)
        self.second = nn.Linear(width, width)
        self.third = nn.Linear(width, width)
        self.classify = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )
        if settings.start == "release":
            self._start_as_released()

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.embed_pair.parameters(), self.settings.pair_rate_factor)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        candidates, columns = labels.unique(return_inverse=True)
        is_true = one_hot(columns, len(candidates)).float()
        pairs = self.embed_pair(self.seen_texts[candidates])
        embedded = self._embedded(self.image(features), self.gains(pairs))
        loss = binary_cross_entropy_with_logits(self.classify(embedded)[..., 0].float(), is_true)
        cosines = (normalize(embedded.float(), dim=2) * normalize(pairs.float())).sum(dim=2)
        return loss + self.settings.embedding_weight * embedding_error(cosines, is_true)

    def image(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.first(features)
        return outputs

    def pair(self, texts: Tensor) -> Tensor:
        gains: Tensor = self.gains(self.embed_pair(texts))
        return gains

    def compare(self, images: Tensor, rows: Tensor) -> Tensor:
        logits: Tensor = self.classify(self._embedded(images, rows))
        return logits[..., 0]

    def _embedded(self, images: Tensor, rows: Tensor) -> Tensor:
        """[photos, pairs, width]: each photo as each pair sees it."""
        first, second, third = rows.chunk(3, dim=1)
        hidden = (second * self.second((first * images[:, None]).relu())).relu()
        embedded: Tensor = third * self.third(hidden)
        return embedded

    def _start_as_released(self) -> None:
        pair_side = {*self.embed_pair, self.gains}
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.01 if layer in pair_side else 0.001)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
