"""TMN (Purushwalkam et al. 2019): a photo passes through layers of small modules, and the pair sets their wiring."""

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ovczsl.research.methods.batch_norm import BatchNorm
from ovczsl.research.methods.cross import CrossMethod
from ovczsl.research.methods.task import Task
from ovczsl.runs.recipe import Section


class TMNSettings(Section):
    layers: PositiveInt = 3
    # In each layer. With one, the pair would have nothing to choose.
    modules: int = Field(default=24, ge=2)
    # Of one module's output.
    width: PositiveInt = 16
    gating_width: PositiveInt = 64
    # Drawn for each photo. If there are no more other seen pairs than this, each is used once.
    negatives: PositiveInt = 600
    gating_rate_factor: PositiveFloat = 10.0


class ModuleLayer(nn.Module):
    """Several affine maps side by side, each of its own input, between batch norms."""

    def __init__(self, modules: int, width: int) -> None:
        super().__init__()
        self.before = BatchNorm(modules * width)
        # As `nn.Linear` starts. The norm that follows has the bias.
        self.weight = nn.Parameter(torch.empty(modules, width, width).uniform_(-(width**-0.5), width**-0.5))
        self.after = BatchNorm(modules * width)

    def forward(self, states: Tensor) -> Tensor:
        mapped = self.weight @ self.before(states).unflatten(1, self.weight.shape[:2])
        outputs: Tensor = self.after(mapped.flatten(1, 2))
        return outputs.relu()


class TMN(CrossMethod):
    """States are [pairs, modules x width, photos], so that a pair's wiring is one matrix product for all photos."""

    Settings = TMNSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = settings = TMNSettings(**task.recipe.model)
        modules = settings.modules
        width = settings.width
        self.first = nn.Sequential(
            nn.Linear(task.feature_width, modules * width), BatchNorm(modules * width), nn.ReLU()
        )
        self.later = nn.ModuleList(ModuleLayer(modules, width) for _ in range(settings.layers - 1))
        self.output = nn.Sequential(BatchNorm(width), nn.Conv1d(width, 1, kernel_size=1))
        from_text = nn.Linear(self.seen_texts.shape[1], settings.gating_width, bias=False)
        to_logits = nn.Linear(settings.gating_width, (len(self.later) * modules + 1) * modules, bias=False)
        nn.init.normal_(from_text.weight, std=0.1)
        nn.init.zeros_(to_logits.weight)
        self.gating = nn.Sequential(from_text, BatchNorm(settings.gating_width), nn.ReLU(), to_logits)

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.gating.parameters(), self.settings.gating_rate_factor)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        images = self.image(features)
        rows = self.pair(self.seen_texts)
        negatives = self.settings.negatives
        if len(rows) <= negatives + 1:
            return cross_entropy(self.compare(images, rows).float(), labels)
        steps = torch.randint(1, len(rows), (len(labels), negatives), device=labels.device)
        candidates = torch.cat([labels[:, None], (labels[:, None] + steps) % len(rows)], dim=1)
        states = images.repeat_interleave(1 + negatives, dim=0)[..., None]
        logits = self._scores(states, rows.index_select(0, candidates.flatten())).view(candidates.shape)
        return cross_entropy(logits.float(), torch.zeros_like(labels))

    def image(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.first(features)
        return outputs

    def pair(self, texts: Tensor) -> Tensor:
        """For each later module in turn, and then for the score, its weights on the layer before."""
        logits: Tensor = self.gating(texts)
        return torch.unflatten(logits, 1, (-1, self.settings.modules)).softmax(dim=2).flatten(1)

    def compare(self, images: Tensor, rows: Tensor) -> Tensor:
        return self._scores(images.T[None], rows).T

    def _scores(self, states: Tensor, rows: Tensor) -> Tensor:
        modules = self.settings.modules
        wirings = rows.unflatten(1, (-1, modules)).split(modules, dim=1)
        for layer, weights in zip([*self.later, self.output], wirings, strict=True):
            mixed = weights @ states.unflatten(1, (modules, -1)).flatten(2)
            states = layer(mixed.unflatten(2, (self.settings.width, -1)).flatten(1, 2))
        return states[:, 0]
