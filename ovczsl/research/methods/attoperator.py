"""AttOperator (Nagarajan and Grauman 2018): an attribute is a matrix that acts on an object's word vector."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, relu, triplet_margin_loss

from ovczsl.research.methods.base import masked_mean
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import TableMethod
from ovczsl.runs.recipe import Section


class AttOperatorSettings(Section):
    margin: PositiveFloat = 0.5
    # The weights of the three regularisers. For MIT-States the paper has 1000, 1 and 1.
    auxiliary: NonNegativeFloat = 1.0
    commutative: NonNegativeFloat = 1.0
    inverse: NonNegativeFloat = 0.0
    # The matrices learn at this multiple of the rate.
    operator_rate: PositiveFloat = 0.1


class AttOperator(TableMethod):
    Settings = AttOperatorSettings
    reads_new_words = "objects"

    occurs: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = AttOperatorSettings(**task.recipe.model)
        width = self.objects.vectors.shape[1]
        self.embed_image = nn.Sequential(nn.Linear(task.feature_width, width), nn.ReLU())
        self.operators = nn.Parameter(torch.eye(width).repeat(len(self.attributes), 1, 1))
        self.name_attribute = nn.Linear(width, len(self.attributes))
        self.name_object = nn.Linear(width, len(self.objects))
        self.register_buffer("occurs", (task.grid_of(task.pairs) >= 0).T.float(), persistent=False)

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return {self.operators: self.settings.operator_rate}

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        wrong = (labels + torch.randint_like(labels, 1, len(self.seen))) % len(self.seen)
        attributes, objects = self.seen[labels].unbind(dim=1)
        possible = self.occurs[objects]
        others = possible.scatter(1, attributes[:, None], 0)
        # An object that was seen with one attribute has no other, and is left out of the inverse term.
        others = torch.where(others.any(dim=1, keepdim=True), others, possible)
        return self.loss(features, labels, wrong, possible.multinomial(1)[:, 0], others.multinomial(1)[:, 0])

    def loss(self, features: Tensor, labels: Tensor, wrong: Tensor, second: Tensor, other: Tensor) -> Tensor:
        """For each photo, `wrong` is another pair. `second` and `other` are attributes seen with its object."""
        settings = self.settings
        images = self.embed_image(features).float()
        attributes, objects = self.seen[labels].unbind(dim=1)
        grid = relu(self.objects.vectors @ self.operators.mT).float()
        true = grid[attributes, objects]
        loss = triplet_margin_loss(images, true, grid[self.seen[wrong].unbind(dim=1)], settings.margin)
        naming = cross_entropy(self.name_attribute(true), attributes) + cross_entropy(self.name_object(true), objects)
        loss = loss + settings.auxiliary * naming
        if settings.commutative:
            both = _applied(self.operators, torch.cat([attributes, second]), torch.cat([grid[second, objects], true]))
            one_way, other_way = both.chunk(2)
            loss = loss + settings.commutative * (one_way - other_way).square().sum(dim=1).mean()
        if settings.inverse:
            swapped = _applied(self.operators, other, _applied(torch.linalg.inv(self.operators), attributes, images))
            hinges = triplet_margin_loss(swapped, grid[other, objects], true, settings.margin, reduction="none")
            loss = loss + settings.inverse * masked_mean(hinges, other != attributes)
        return loss

    # Two more coordinates make the dot product of these vectors minus their squared distance.
    def image(self, features: Tensor) -> Tensor:
        vectors = self.embed_image(features)
        squares = vectors.square().sum(dim=1, keepdim=True)
        return torch.cat([2 * vectors, -squares, -torch.ones_like(squares)], dim=1)

    def pair(self, texts: Tensor) -> Tensor:
        attributes, objects = texts.chunk(2, dim=1)
        vectors = relu(self.operators[self.attributes(attributes)] @ objects[:, :, None])[:, :, 0]
        squares = vectors.square().sum(dim=1, keepdim=True)
        return torch.cat([vectors, torch.ones_like(squares), squares], dim=1)


def _applied(matrices: Tensor, which: Tensor, vectors: Tensor) -> Tensor:
    """Each vector through its matrix and a ReLU. Grouping them saves a copy of a matrix for each."""
    order = which.argsort(stable=True)
    groups = vectors[order].split(which.bincount(minlength=len(matrices)).tolist())
    products = torch.cat([group @ matrix.T for group, matrix in zip(groups, matrices, strict=True)])
    return relu(products[order.argsort()]).float()
