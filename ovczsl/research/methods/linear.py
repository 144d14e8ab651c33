"""A linear head for each training word, trained by epochs and added to a frozen image-text model's own scores."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, one_hot

from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.methods.base import PretrainedMethod
from ovczsl.research.methods.task import Task
from ovczsl.runs.recipe import Dropout, Section
from ovczsl.scoring.corrections import places_among


class LinearSettings(Section):
    dropout: Dropout = 0.3


class Linear(PretrainedMethod):
    """The heads start at zero. They move probability among the training words, and take none from other words."""

    Settings = LinearSettings

    centre: Tensor
    spread: Tensor
    word_texts: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = LinearSettings(**task.recipe.model)
        self._counts = [len(task.attributes), len(task.objects)]
        self.heads = nn.Linear(task.feature_width, sum(self._counts))
        for weights in self.heads.parameters():
            nn.init.zeros_(weights)
        # What the object adds to every attribute's score cancels out. The training pairs give the words their context.
        _, commonest = task.pairs[int(task.labels.mode().values)]
        probes = [(attribute, commonest) for attribute in task.attributes]
        attributes = task.texts.pairs(probes + task.pairs)[: len(probes)]
        self.register_buffer("word_texts", torch.cat([attributes, task.texts.words(task.objects)]), persistent=False)
        self.register_buffer("centre", torch.zeros(task.feature_width))
        self.register_buffer("spread", torch.ones(()))

    def measure(self, features: Iterable[Tensor]) -> None:
        images = torch.cat(list(features))
        self.centre.copy_(images.mean(dim=0))
        self.spread.copy_((images - self.centre).square().sum(dim=1).mean().sqrt().clamp(min=1e-3))

    def texts_of(self, pairs: Sequence[Pair]) -> Tensor:
        """The pair's own vector, and then a 1 for each of its words that has a head."""
        sides = zip(zip(*pairs, strict=True), (self.task.attributes, self.task.objects), strict=True)
        marks = [one_hot(torch.from_numpy(places_among(words, seen)) + 1, len(seen) + 1) for words, seen in sides]
        return torch.cat([self.task.texts.pairs(pairs), *(side[:, 1:] for side in marks)], dim=1)

    def image(self, features: Tensor) -> Tensor:
        standardised = dropout((features - self.centre) / self.spread, self.settings.dropout, self.training)
        additions = self.heads(standardised).split(self._counts, dim=1)
        zero_shot = (self.scale * features @ self.word_texts.T).split(self._counts, dim=1)
        balanced = [
            added - (logits.log_softmax(dim=1) + added).logsumexp(dim=1, keepdim=True)
            for added, logits in zip(additions, zero_shot, strict=True)
        ]
        return torch.cat([features, *(side / self.scale for side in balanced)], dim=1)

    def pair(self, texts: Tensor) -> Tensor:
        return texts
