"""SymNet (Li et al. 2020): a photo has an attribute if removing it moves the photo further than adding it does."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from ovczsl.errors import OvczslError
from ovczsl.research.methods.batch_norm import BatchNorm, statistics_kept
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import TableMethod
from ovczsl.runs.recipe import Section


class SymNetSettings(Section):
    width: PositiveInt = 300
    # Of the transformations, their gates and the classifiers.
    hidden: PositiveInt = 512
    object_hidden: PositiveInt = 1024
    code: Literal["one-hot", "text"] = "one-hot"
    margin: PositiveFloat = 0.5
    attribute_weight: NonNegativeFloat = 1.0
    object_weight: NonNegativeFloat = 0.01
    symmetry_weight: NonNegativeFloat = 0.02
    axiom_weight: NonNegativeFloat = 0.01
    triplet_weight: NonNegativeFloat = 1.0


def _network(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        linear = nn.Linear(inputs, outputs, bias=False)
        nn.init.xavier_uniform_(linear.weight)
        layers += [linear, BatchNorm(outputs, learns_scale=False), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _distance(first: Tensor, second: Tensor) -> Tensor:
    distances: Tensor = torch.linalg.vector_norm((first - second).float(), dim=-1)
    return distances


def _rarity(classes: Tensor) -> Tensor:
    return -(classes.bincount() / len(classes)).log()


class Transformation(nn.Module):
    """Adds any attribute, or removes any."""

    def __init__(self, code_width: int, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = _network(code_width, hidden, width)
        self.change = _network(width + code_width, hidden, width)

    def forward(self, vectors: Tensor, codes: Tensor, attributes: Tensor) -> Tensor:
        """[photos, n, width] `vectors`, each with its one of [photos, n] `attributes`, which are rows of `codes`."""
        chosen = attributes.flatten()
        gains = (1 + self.gate(codes).sigmoid()).index_select(0, chosen)
        changed: Tensor = self.change(torch.cat([vectors.flatten(0, 1) * gains, codes[chosen]], dim=1))
        return changed.view(vectors.shape)


class SymNet(TableMethod):
    """A score is the logarithm of the paper's: the sum of the attribute's and the object's log-probabilities."""

    Settings = SymNetSettings
    reads_new_words = "no"

    codes: Tensor
    rivals: Tensor
    attribute_rarity: Tensor
    object_rarity: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if len(task.attributes) < 2:
            raise OvczslError("SymNet sets attributes against each other. Give it photos of at least two attributes.")
        self.settings = settings = SymNetSettings(**task.recipe.model)
        attributes, objects = self.seen[task.labels].unbind(dim=1)
        tables = {
            "codes": self.attributes.vectors if settings.code == "text" else torch.eye(len(task.attributes)),
            "rivals": _rivals(task),
            "attribute_rarity": _rarity(attributes),
            "object_rarity": _rarity(objects),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)
        self.embed = _network(task.feature_width, settings.width)
        self.add = Transformation(self.codes.shape[1], settings.width, settings.hidden)
        self.remove = Transformation(self.codes.shape[1], settings.width, settings.hidden)
        self.name_attribute = _network(settings.width, settings.hidden, len(task.attributes))
        self.name_object = _network(settings.width, settings.hidden, len(task.objects))
        self.object_network = _network(task.feature_width, settings.object_hidden, len(task.objects))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        terms = self.loss_terms(features, labels, self.rivals[labels].multinomial(1)[:, 0])
        settings = self.settings
        return (
            settings.attribute_weight * terms["attribute"]
            + settings.object_weight * terms["object"]
            + settings.symmetry_weight * terms["symmetry"]
            + settings.axiom_weight * terms["axiom"]
            + settings.triplet_weight * terms["triplet"]
            + terms["object network"]
        ).mean()

    def loss_terms(self, features: Tensor, labels: Tensor, b: Tensor) -> dict[str, Tensor]:
        """For each photo. It has the attribute a, and lacks b."""
        a, objects = self.seen[labels].unbind(dim=1)
        x = self.embed(features)
        added, removed = self._under_every_attribute(x)
        photos = torch.arange(len(x), device=x.device)
        plus_a, plus_b, minus_a, minus_b = (moved[photos, word] for moved in (added, removed) for word in (a, b))
        # Scoring transforms only once, so only that pass may set the running statistics.
        with statistics_kept(self):
            minus_a_plus_a, minus_b_plus_b, minus_b_plus_a = self.remove(
                torch.stack([plus_a, plus_b, plus_a], dim=1), self.codes, torch.stack([a, b, b], dim=1)
            ).unbind(dim=1)
            plus_b_minus_b, plus_a_minus_a, plus_a_minus_b = self.add(
                torch.stack([minus_b, minus_a, minus_b], dim=1), self.codes, torch.stack([b, a, a], dim=1)
            ).unbind(dim=1)

        def attribute_error(logits: Tensor) -> Tensor:
            return cross_entropy(logits.float(), a, self.attribute_rarity, reduction="none")

        def object_error(logits: Tensor) -> Tensor:
            return cross_entropy(logits.float(), objects, self.object_rarity, reduction="none")

        def hinge(near: Tensor, far: Tensor) -> Tensor:
            return (_distance(x, near) - _distance(x, far) + self.settings.margin).relu()

        left = self.name_attribute(minus_a).float().log_softmax(dim=1)
        not_a = left.scatter(1, a[:, None], -torch.inf).logsumexp(dim=1)
        return {
            "attribute": attribute_error(self.name_attribute(x))
            - self.attribute_rarity[a] * not_a
            + attribute_error(-_distance(added, x[:, None]))
            + attribute_error(_distance(removed, x[:, None])),
            "object": torch.stack([object_error(self.name_object(v)) for v in (x, minus_a, plus_b)]).sum(dim=0),
            "symmetry": _distance(plus_a, x) + _distance(minus_b, x),
            "axiom": _distance(minus_a_plus_a, minus_a)
            + _distance(plus_b_minus_b, plus_b)
            + _distance(plus_a_minus_a, x)
            + _distance(minus_b_plus_b, x)
            + _distance(minus_b_plus_a, plus_a_minus_b),
            "triplet": hinge(plus_a, minus_a) + hinge(minus_b, plus_b),
            "object network": object_error(self.object_network(features)),
        }

    def image(self, features: Tensor) -> Tensor:
        x = self.embed(features)
        added, removed = self._under_every_attribute(x)
        attribute_logits = _distance(removed, x[:, None]) - _distance(added, x[:, None])
        return torch.cat([attribute_logits.log_softmax(dim=1), self.object_network(features).log_softmax(dim=1)], dim=1)

    def pair(self, texts: Tensor) -> Tensor:
        """Picks the two words' coordinates of `image`."""
        attributes, objects = self.looked_up(texts)
        picks = [one_hot(attributes, len(self.attributes)), one_hot(objects, len(self.objects))]
        return torch.cat(picks, dim=1).float()

    def _under_every_attribute(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[photos, attributes, width], with the attribute added and with it removed."""
        copies = x[:, None].expand(-1, len(self.codes), -1)
        attributes = torch.arange(len(self.codes), device=x.device).expand(x.shape[0], -1)
        return self.add(copies, self.codes, attributes), self.remove(copies, self.codes, attributes)


def _rivals(task: Task) -> Tensor:
    """[pairs, attributes]: how many photos have a pair's object with each other attribute. If none do, all are 1."""
    attributes, objects = task.positions(task.pairs).unbind(dim=1)
    counts = torch.zeros(len(task.objects), len(task.attributes))
    counts[objects, attributes] = task.labels.bincount().float()
    is_other = 1 - one_hot(attributes, len(task.attributes)).float()
    rivals = counts[objects] * is_other
    return torch.where(rivals.any(dim=1, keepdim=True), rivals, is_other)
