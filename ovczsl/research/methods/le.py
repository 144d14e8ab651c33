"""LabelEmbed+ (Nagarajan and Grauman 2018): a triplet loss between a photo, its pair and one other pair."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize, triplet_margin_loss

from ovczsl.research.methods.base import Method
from ovczsl.research.methods.task import Task
from ovczsl.runs.recipe import Section


class LabelEmbedSettings(Section):
    width: PositiveInt = 300
    margin: PositiveFloat = 0.5
    # Of the cosine logits that NEL needs.
    temperature: PositiveFloat = 0.05


class LabelEmbed(Method):
    Settings = LabelEmbedSettings

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = LabelEmbedSettings(**task.recipe.model)
        width = self.settings.width
        self.embed_image = nn.Sequential(nn.Linear(task.feature_width, width), nn.ReLU())
        self.embed_pair = nn.Sequential(
            nn.Linear(self.seen_texts.shape[1], 2 * width), nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU()
        )

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        images = self.embed_image(features)
        pairs = self.embed_pair(self.seen_texts)
        others = (labels + torch.randint_like(labels, 1, len(pairs))) % len(pairs)
        loss = triplet_margin_loss(images.float(), pairs[labels].float(), pairs[others].float(), self.settings.margin)
        queries = normalize(images) / self.settings.temperature
        logits = queries @ normalize(pairs).T
        return self.with_nel(loss, logits, labels, lambda texts: queries @ normalize(self.embed_pair(texts)).T)

    # Two more coordinates make the dot product of these vectors minus their squared distance.
    def image(self, features: Tensor) -> Tensor:
        vectors = self.embed_image(features)
        squares = vectors.square().sum(dim=1, keepdim=True)
        return torch.cat([2 * vectors, -squares, -torch.ones_like(squares)], dim=1)

    def pair(self, texts: Tensor) -> Tensor:
        vectors = self.embed_pair(texts)
        squares = vectors.square().sum(dim=1, keepdim=True)
        return torch.cat([vectors, torch.ones_like(squares), squares], dim=1)
