"""RedWine (Misra et al. 2017), after Nagarajan and Grauman: a network composes two words' SVMs into a pair's."""

from collections.abc import Iterable

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ovczsl.research.methods.classifiers import fit_svms
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import TableMethod
from ovczsl.runs.recipe import Section


class RedWineSettings(Section):
    svm_c: PositiveFloat = 0.1
    # How often a photo is shown with its true pair.
    true_share: float = Field(default=0.25, gt=0, lt=1)


class RedWine(TableMethod):
    Settings = RedWineSettings
    reads_new_words = "no"

    attribute_svms: Tensor
    object_svms: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = RedWineSettings(**task.recipe.model)
        width = task.feature_width
        self.register_buffer("attribute_svms", torch.zeros(len(self.attributes), width))
        self.register_buffer("object_svms", torch.zeros(len(self.objects), width))
        self.compose = nn.Sequential(
            nn.Linear(2 * width, 3 * width),
            nn.LeakyReLU(0.1),
            nn.Linear(3 * width, 3 * width // 2),
            nn.LeakyReLU(0.1),
            nn.Linear(3 * width // 2, width),
        )

    def measure(self, features: Iterable[Tensor]) -> None:
        every = torch.cat(list(features))
        for svms, labels in zip((self.attribute_svms, self.object_svms), self.seen[self.task.labels].T, strict=True):
            svms.copy_(fit_svms(every, labels, len(svms), self.settings.svm_c))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        wrong = (labels + torch.randint_like(labels, 1, len(self.seen))) % len(self.seen)
        is_true = torch.rand(len(labels), device=labels.device) < self.settings.true_share
        return self.loss(features, labels, torch.where(is_true, labels, wrong))

    def loss(self, features: Tensor, labels: Tensor, shown: Tensor) -> Tensor:
        """The pair that is `shown` is scored. The public programs score the true one, and never see a wrong pair."""
        pairs, places = shown.unique(return_inverse=True)
        logits = (self._classifiers(*self.seen[pairs].T)[places] * features).sum(dim=1)
        return binary_cross_entropy_with_logits(logits.float(), (shown == labels).float())

    def pair(self, texts: Tensor) -> Tensor:
        return self._classifiers(*self.looked_up(texts))

    def _classifiers(self, attributes: Tensor, objects: Tensor) -> Tensor:
        composed: Tensor = self.compose(torch.cat([self.attribute_svms[attributes], self.object_svms[objects]], dim=1))
        return composed
