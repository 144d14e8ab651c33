"""The fine-tuned rows of Table 5 in Saini et al. (2024): an image-text model's two final projections are trained."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ovczsl.research.methods.base import PretrainedMethod
from ovczsl.research.methods.task import Task


class FineTune(PretrainedMethod):
    """A projection is tuned through a square matrix after it, so that cached embeddings serve."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.image_change = nn.Parameter(torch.zeros(task.feature_width, task.feature_width))
        self.text_change = nn.Parameter(torch.zeros_like(self.image_change))

    def image(self, features: Tensor) -> Tensor:
        return normalize(features + features @ self.image_change)

    def pair(self, texts: Tensor) -> Tensor:
        return normalize(texts + texts @ self.text_change)
