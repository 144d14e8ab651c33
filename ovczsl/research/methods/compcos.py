"""CompCos (Mancini et al. 2021): cosine logits and, in the open world, margins from each pair's feasibility."""

from itertools import product

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ovczsl.errors import OvczslError
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.feasibility import feasibility
from ovczsl.research.methods.task import Task
from ovczsl.runs.recipe import Dropout, Recipe, Section


class CompCosSettings(Section):
    width: PositiveInt = 300
    hidden: PositiveInt = 768
    dropout: Dropout = 0.5
    scale: PositiveFloat = 20.0
    margin: NonNegativeFloat = 0.4
    warm_up: PositiveInt = 15


class CompCos(Method):
    Settings = CompCosSettings

    all_texts: Tensor
    seen_columns: Tensor
    margins: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = settings = CompCosSettings(**task.recipe.model)
        self.embed_image = nn.Sequential(
            nn.Linear(task.feature_width, settings.hidden),
            nn.LayerNorm(settings.hidden),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.hidden, settings.width),
        )
        self.embed_pair = nn.Linear(self.seen_texts.shape[1], settings.width)
        competing = list(product(task.attributes, task.objects)) if task.recipe.open_world else task.pairs
        seen_columns = task.grid_of(competing)[task.positions(task.pairs).unbind(dim=1)]
        self.register_buffer("all_texts", task.texts.pairs(competing), persistent=False)
        self.register_buffer("seen_columns", seen_columns, persistent=False)
        self.register_buffer("margins", torch.zeros(len(competing)), persistent=False)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        super().check(recipe)
        if recipe.open_world and recipe.text.input != "words":
            raise OvczslError('CompCos in the open world compares word vectors. Set text.input = "words".')

    def start_epoch(self, finished_epochs: int) -> None:
        if self.task.recipe.open_world:
            settings = self.settings
            feasible = feasibility(*self.word_vectors(), self.task.positions(self.task.pairs)).flatten()
            margins = min(1, finished_epochs / settings.warm_up) * settings.margin * feasible
            # In the first epoch the unseen pairs are shut out.
            self.margins.copy_(margins if finished_epochs else torch.full_like(margins, torch.inf))
            self.margins[self.seen_columns] = 0

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        queries = self.settings.scale * self.image(features)
        logits = (queries @ self.pair(self.all_texts).T).float() - self.settings.scale * self.margins
        loss = cross_entropy(logits, self.seen_columns[labels])
        return self.with_nel(loss, logits[:, self.seen_columns], labels, lambda texts: queries @ self.pair(texts).T)

    def image(self, features: Tensor) -> Tensor:
        return normalize(self.embed_image(features))

    def pair(self, texts: Tensor) -> Tensor:
        return normalize(self.embed_pair(texts))

    def word_vectors(self) -> tuple[Tensor, Tensor]:
        """The paper's word vectors are trained. Ours are frozen, so their trained projections stand in for them."""
        attributes, objects = super().word_vectors()
        if self.task.recipe.text.input != "words":
            return attributes, objects
        of_attributes, of_objects = self.embed_pair.weight.detach().cpu().chunk(2, dim=1)
        return attributes @ of_attributes.T, objects @ of_objects.T
