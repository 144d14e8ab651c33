"""SEKG (Wang et al. 2018): a graph network predicts a word's classifier from the word vectors around it."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from ovczsl.research.methods.base import OwnEpochs
from ovczsl.research.methods.classifiers import fit_softmax
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import TableMethod
from ovczsl.runs.recipe import Section


class SEKGSettings(Section):
    hidden: list[PositiveInt] = Field(default=[2048, 2048, 1024, 1024, 512])
    neighbours: NonNegativeInt = 5
    # Of the softmax regression that gives the targets.
    softmax_c: PositiveFloat = 0.1
    # Full-batch steps in an epoch.
    steps: PositiveInt = 30


def normalised_graph(vectors: Tensor, neighbours: int) -> Tensor:
    """Links each word to itself, and both ways to its nearest. A link is divided by the roots of its ends' degrees."""
    cosines = (normalize(vectors) @ normalize(vectors).T).fill_diagonal_(torch.inf)
    links = torch.zeros_like(cosines).scatter_(1, cosines.topk(min(neighbours + 1, len(vectors))).indices, 1)
    links = links.maximum(links.T)
    scale = links.sum(dim=1).rsqrt()
    return scale[:, None] * links * scale


class GraphNetwork(nn.Module):
    """For one kind of word. `rows` holds its last prediction, so that a folder needs no graph."""

    inputs: Tensor
    graph: Tensor
    taught: Tensor
    targets: Tensor
    rows: Tensor

    def __init__(self, vectors: Tensor, taught: Tensor, width: int, settings: SEKGSettings) -> None:
        super().__init__()
        shapes = pairwise([vectors.shape[1], *settings.hidden, width])
        self.weights = nn.ParameterList(torch.empty(shape).uniform_(-0.001, 0.001) for shape in shapes)
        self.register_buffer("inputs", normalize(vectors), persistent=False)
        self.register_buffer("graph", normalised_graph(vectors, settings.neighbours), persistent=False)
        self.register_buffer("taught", taught, persistent=False)
        self.register_buffer("targets", torch.zeros(len(taught), width))
        self.register_buffer("rows", self().detach())

    def forward(self) -> Tensor:
        nodes = self.inputs
        for layer, weight in enumerate(self.weights):
            nodes = self.graph @ (leaky_relu(nodes, 0.2) if layer else nodes) @ weight
        return normalize(nodes)

    def loss(self) -> Tensor:
        errors: Tensor = self()[self.taught] - self.targets
        return errors.square().sum() / 2 * (len(self.inputs) / len(self.taught)) ** 2


class SEKG(TableMethod, OwnEpochs):
    Settings = SEKGSettings
    reads_new_words = "named beforehand"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = SEKGSettings(**task.recipe.model)
        self.of_attributes, self.of_objects = self._networks = [
            GraphNetwork(table.vectors, words.unique(), task.feature_width, self.settings)
            for table, words in zip((self.attributes, self.objects), self.seen.T, strict=True)
        ]

    def measure(self, features: Iterable[Tensor]) -> None:
        every = torch.cat(list(features))
        for network, words in zip(self._networks, self.seen[self.task.labels].T, strict=True):
            labels = words.unique(return_inverse=True)[1]
            network.targets.copy_(normalize(fit_softmax(every, labels, len(network.taught), self.settings.softmax_c)))

    def run_epoch(
        self, features_of: Callable[[Tensor], Tensor], optimiser: torch.optim.Optimizer, finished_epochs: int
    ) -> float:
        for _ in range(self.settings.steps):
            loss = self.of_attributes.loss() + self.of_objects.loss()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
        for network in self._networks:
            network.rows.copy_(network().detach())
        return loss.item()

    def pair(self, texts: Tensor) -> Tensor:
        attributes, objects = self.looked_up(texts)
        return self.of_attributes.rows[attributes] + self.of_objects.rows[objects]
