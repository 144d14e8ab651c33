"""The fine-tuned rows of Table 5 in Saini et al. (2024): an image-text model's two final projections are trained."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.research.methods.base import PretrainedMethod
from ovczsl.research.methods.task import Task


class FineTune(PretrainedMethod):
    """A projection is tuned through a square matrix after it, so that cached embeddings serve."""

    defaults: ClassVar[dict[str, Any]] = {
        "epochs": 20,
        "precision": "fp32",
        "optimiser": {"rate": 1e-4},
        "images": {"backbone": DEFAULT_MODEL},
        "text": {"input": "phrases", "template": "a photo of {}"},
    }

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.image_change, self.text_change = (nn.Parameter(torch.zeros([task.feature_width] * 2)) for _ in range(2))

    def image(self, features: Tensor) -> Tensor:
        return normalize(features + features @ self.image_change)

    def pair(self, texts: Tensor) -> Tensor:
        return normalize(texts + texts @ self.text_change)
