"""OADis (Saini et al. 2022) as OV-CZSL uses it: what two photos have in common shows the word that they share."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, normalize

from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.progress import log
from ovczsl.research.methods.base import Method, classification_loss, masked_mean
from ovczsl.research.methods.task import Task
from ovczsl.research.nel.loss import Neighbourhood
from ovczsl.runs.recipe import Dropout, Section

_SHARPNESS = 10
_WORD_DROPOUT = 0.05


class OADisSettings(Section):
    hidden: PositiveInt = 2048
    width: PositiveInt = 300
    dropout: Dropout = 0.3
    temperature: PositiveFloat = 0.05
    word_weight: NonNegativeFloat = 0.05
    reconstruction_weight: NonNegativeFloat = 0.1
    seen_weight: NonNegativeFloat = 0.1
    # Above zero, training uses the names of the val and test pairs.
    unseen_weight: NonNegativeFloat = 0.0
    partners: Literal["dataset", "batch"] = "dataset"


def affinity(anchors: Tensor, partners: Tensor, cosines: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What the anchors' cells share with the partners', the same seen from the partners, and what only they have."""
    sharp = _SHARPNESS * cosines.float()
    of_anchors = sharp.softmax(dim=1).mean(dim=2)[:, None]
    of_partners = torch.stack([sharp.softmax(dim=2).mean(dim=1), (-sharp).softmax(dim=2).mean(dim=1)], dim=1)
    common, different = (of_partners.to(partners.dtype) @ partners).unbind(dim=1)
    return (of_anchors.to(anchors.dtype) @ anchors)[:, 0], common, different


def draw_partners(shared: Tensor, other: Tensor) -> Tensor:
    """For each photo, uniformly, one with the same `shared` word and another `other` word; or else itself."""
    shared = shared.contiguous()
    keys = shared * (other.max() + 1) + other
    ordered, order = keys.sort(stable=True)
    start, end = (torch.searchsorted(shared[order], shared, side=side) for side in ("left", "right"))
    own_start, own_end = (torch.searchsorted(ordered, keys, side=side) for side in ("left", "right"))
    choices = (end - start) - (own_end - own_start)
    picks = start + torch.randint_like(choices, 2**62) % choices.clamp(min=1)
    picks += (picks >= own_start) * (own_end - own_start)
    return torch.where(choices > 0, order[picks.clamp(max=len(keys) - 1)], torch.arange(len(keys), device=keys.device))


def _both_partners(words: Tensor) -> Tensor:
    attributes, objects = words.unbind(dim=1)
    return torch.stack([draw_partners(attributes, objects), draw_partners(objects, attributes)])


class _WordBranch(nn.Module):
    """Names the attribute, or the object, in a weighted mean of cells."""

    texts: Tensor

    def __init__(
        self, task: Task, words: list[str], lists: dict[str, list[str]] | None, settings: OADisSettings
    ) -> None:
        super().__init__()
        self.register_buffer("texts", task.texts.words(words), persistent=False)
        self.head = nn.Linear(settings.hidden, settings.width)
        self.embed_word = nn.Sequential(nn.Dropout(_WORD_DROPOUT), nn.Linear(self.texts.shape[1], settings.width))
        self.neighbours = None if lists is None else Neighbourhood(words, lists, task.texts.words, task.recipe.nel)
        self._temperature = settings.temperature
        self._nel_share = task.recipe.nel.word_weight

    def forward(self, shown: Tensor, labels: Tensor) -> Tensor:
        """`shown` is [anchor and partner, batch, width]."""
        queries = normalize(shown, dim=-1) / self._temperature

        def logits_of(texts: Tensor) -> Tensor:
            return queries @ normalize(self.embed_word(texts)).T

        return classification_loss(logits_of(self.texts), labels, self.neighbours, logits_of, self._nel_share).mean(0)


class OADis(Method):
    Settings = OADisSettings
    reads_cells = True

    words_of: Tensor
    seen_grid: Tensor
    unseen_grid: Tensor
    unseen_texts: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = settings = OADisSettings(**task.recipe.model)
        # On cells, this is the paper's 1x1 convolution and its batch norm.
        self.embed_cell = nn.Sequential(
            nn.Linear(task.feature_width, settings.hidden, bias=False), nn.BatchNorm1d(settings.hidden), nn.ReLU(True)
        )
        self.embed_image = nn.Linear(settings.hidden, settings.width)
        text_dropout = nn.Dropout(_WORD_DROPOUT if task.recipe.text.input == "words" else 0)
        self.embed_pair = nn.Sequential(text_dropout, nn.Linear(self.seen_texts.shape[1], settings.width))
        lists = task.neighbours
        self.attributes = _WordBranch(task, task.attributes, lists.attributes if lists else None, settings)
        self.objects = _WordBranch(task, task.objects, lists.objects if lists else None, settings)
        self.compose = nn.Linear(2 * settings.width, settings.width)

        unseen = [
            (a, o) for a, o in task.held_out if settings.unseen_weight and a in task.attributes and o in task.objects
        ]
        self.register_buffer("words_of", task.positions(task.pairs), persistent=False)
        self.register_buffer("seen_grid", task.grid_of(task.pairs), persistent=False)
        self.register_buffer("unseen_grid", task.grid_of(unseen), persistent=False)
        self.register_buffer("unseen_texts", task.texts.pairs(unseen or task.pairs[:1]), persistent=False)
        self._partners = torch.empty(0)
        self._name_lone_words()

    def start_epoch(self, finished_epochs: int) -> None:
        if self.settings.partners == "dataset":
            self._partners = _both_partners(self.words_of.cpu()[self.task.labels])

    def photos_needed(self, photos: Tensor) -> Tensor:
        return photos if self.settings.partners == "batch" else torch.cat([photos, *self._partners[:, photos]])

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        settings = self.settings
        cells, others, labels, other_labels = self._triplets(features, labels)
        attributes, objects = self.words_of[labels].unbind(dim=1)
        has_partner = other_labels != labels
        by_attribute, by_object = (torch.stack(affinity(cells[0], *other)) for other in self._compared(cells, others))
        shown_attribute = self.attributes.head(by_attribute[:2])
        other_object = self.objects.head(by_attribute[2])
        shown_object = self.objects.head(by_object[:2])
        other_attribute = self.attributes.head(by_object[2])

        pairs = self.pair(self.seen_texts)
        queries = normalize(self.embed_image(cells[0].mean(dim=1))) / settings.temperature
        nel = self.pair_neighbours, lambda texts: queries @ self.pair(texts).T, self.task.recipe.nel.pair_weight
        loss = classification_loss(queries @ pairs.T, labels, *nel).mean()
        loss += settings.word_weight * masked_mean(self.attributes(shown_attribute, attributes), has_partner[0])
        loss += settings.word_weight * masked_mean(self.objects(shown_object, objects), has_partner[1])

        def composed_loss(attribute: Tensor, thing: Tensor, classes: Tensor, targets: Tensor) -> Tensor:
            composed = normalize(self.compose(torch.cat([attribute, thing], dim=1))) / settings.temperature
            losses = cross_entropy((composed @ classes.T).float(), targets.clamp(min=0), reduction="none")
            return masked_mean(losses, has_partner.all(dim=0) & (targets >= 0))

        swapped = self.words_of[other_labels[1], 0], self.words_of[other_labels[0], 1]
        loss += settings.reconstruction_weight * composed_loss(shown_attribute[1], shown_object[1], pairs, labels)
        loss += settings.seen_weight * composed_loss(other_attribute, other_object, pairs, self.seen_grid[swapped])
        if settings.unseen_weight:
            unseen = self.pair(self.unseen_texts), self.unseen_grid[swapped]
            loss += settings.unseen_weight * composed_loss(other_attribute, other_object, *unseen)
        return loss

    def image(self, features: Tensor) -> Tensor:
        return normalize(self.embed_image(self._cells(features).mean(dim=1)))

    def pair(self, texts: Tensor) -> Tensor:
        return normalize(self.embed_pair(texts))

    def _cells(self, features: Tensor) -> Tensor:
        cells: Tensor = self.embed_cell(features.flatten(0, 1)).unflatten(0, features.shape[:2])
        # Whole channels are dropped.
        return cells * dropout(torch.ones_like(cells[:, :1]), self.settings.dropout) if self.training else cells

    def _triplets(self, features: Tensor, labels: Tensor) -> tuple[list[Tensor], Tensor | None, Tensor, Tensor]:
        """Cells, where the partners are among them if they come from the batch, and both sides' labels."""
        if self.settings.partners == "dataset":
            labels = labels.view(3, -1)
            return [self._cells(part) for part in features.chunk(3)], None, labels[0], labels[1:]
        others = _both_partners(self.words_of[labels])
        return [self._cells(features)], others, labels, labels[others]

    def _compared(self, cells: list[Tensor], others: Tensor | None) -> list[tuple[Tensor, Tensor]]:
        """Both partners' cells, with their cosines to the anchors'. Dividing those costs less than unit cells."""
        lengths = [torch.linalg.vector_norm(part, dim=2).clamp(min=1e-6) for part in cells]
        partners = zip(cells[1:], lengths[1:], strict=True)
        if others is not None:
            partners = zip((cells[0].index_select(0, row) for row in others), lengths[0][others], strict=True)
        return [(part, cells[0] @ part.mT / (lengths[0][:, :, None] * length[:, None])) for part, length in partners]

    def _name_lone_words(self) -> None:
        counts = (self.seen_grid >= 0).sum(dim=1), (self.seen_grid >= 0).sum(dim=0)
        sides = zip((self.task.attributes, self.task.objects), counts, strict=True)
        lone = [word for words, pairs in sides for word, count in zip(words, pairs, strict=True) if count == 1]
        for warning in name_and_count("Words of just one pair, left out of the terms that need a partner", lone):
            log.warning(warning)
