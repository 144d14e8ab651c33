"""What the trainer asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ovczsl.errors import OvczslError
from ovczsl.inputs.data.dataset import Dataset, name_and_count
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.methods.task import Task
from ovczsl.research.nel.loss import Neighbourhood
from ovczsl.runs.recipe import Recipe, Section


class CrossScoring(NamedTuple):
    """`compare` turns images and [1, pairs, n] pair rows into scores and any attention, in place of a dot product."""

    compare: Callable[[Tensor, Tensor], tuple[Tensor, ...]]
    has_attention: bool


class Method(nn.Module, ABC):
    """`image` and `pair` are exported as they are, so they must work on any batch and any text."""

    Settings: ClassVar[type[Section]] = Section
    # Whether features are the cells of the backbone's map, or their mean.
    reads_cells: ClassVar[bool] = False
    # Whether it is built on a pretrained image-text model, or on the papers' separate encoders.
    is_pretrained: ClassVar[bool] = False
    # Which words it can score that no training photo had: any, only objects, those of the data set, or none.
    reads_new_words: ClassVar[Literal["yes", "objects", "named beforehand", "no"]] = "yes"

    seen_texts: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.register_buffer("seen_texts", self.texts_of(task.pairs), persistent=False)
        self.pair_neighbours: Neighbourhood | None = None
        if task.neighbours is not None:
            self.pair_neighbours = Neighbourhood(task.pairs, task.neighbours.pairs, self.texts_of, task.recipe.nel)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        """Refuse settings that do not go with this method."""
        if recipe.images.live and recipe.images.views > 1:
            raise OvczslError("images.live draws fresh views, and images.views caches some. Set just one of them.")
        template = recipe.text.template
        if template.count("{}") != 1 or set("{}") & set(template.replace("{}", "")):
            raise OvczslError(f"text.template is {template!r}. Give it one blank, as in 'a photo of {{}}'.")

    @classmethod
    def check_words(cls, name: str, dataset: Dataset) -> None:
        """Refuse a data set whose held-out pairs have words that this method cannot score."""
        new = set(dataset.attributes) - dataset.seen_attributes if cls.reads_new_words in {"no", "objects"} else set()
        if cls.reads_new_words == "no":
            new |= set(dataset.objects) - dataset.seen_objects
        for problem in name_and_count("held-out words that no training photo has", new):
            raise OvczslError(
                f"The method {name} keeps a table of words, and cannot score the {problem}. "
                "Use a method that reads new words, such as compcos, or a split without them."
            )

    @abstractmethod
    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """The loss of a batch. Labels are positions in `task.pairs`."""

    @abstractmethod
    def image(self, features: Tensor) -> Tensor: ...

    @abstractmethod
    def pair(self, texts: Tensor) -> Tensor: ...

    def texts_of(self, pairs: Sequence[Pair]) -> Tensor:
        """What `pair` reads."""
        return self.task.texts.pairs(pairs)

    def scorer(self, pairs: Sequence[Pair]) -> Callable[[Tensor], Tensor]:
        """From features to [photos, pairs] scores."""
        vectors = self.pair(self.texts_of(pairs).to(self.seen_texts.device))
        return lambda features: self.image(features) @ vectors.T

    def listed_words(self) -> dict[str, tuple[str, ...]]:
        """The only `attributes` and `objects` that it can score, where there is a limit. Its folder refuses others."""
        if self.reads_new_words == "yes":
            return {}
        named = self.task.pairs + (self.task.held_out if self.reads_new_words == "named beforehand" else [])
        attributes, objects = (tuple(sorted(set(side))) for side in zip(*named, strict=True))
        return {"attributes": attributes} | ({} if self.reads_new_words == "objects" else {"objects": objects})

    def cross_scoring(self) -> CrossScoring | None:
        """None if a score is the dot product of `image` and `pair`."""
        return None

    def pseudo_label_logits(self, candidates: Sequence[Pair]) -> Callable[[Tensor, Tensor], Tensor]:
        """From features and their guessed positions in `candidates` to logits, of which the guess's is the first."""
        raise NotImplementedError

    def rate_factors(self) -> dict[nn.Parameter, float]:
        """The parameters that learn at a multiple of `optimiser.rate`, each with its multiple."""
        return {}

    def measure(self, features: Iterable[Tensor]) -> None:
        """A hook, called with the training photos' features before the first epoch."""

    def start_epoch(self, finished_epochs: int) -> None:
        """A hook, called with the epoch's random seed set."""

    def photos_needed(self, photos: Tensor) -> Tensor:
        """The photos whose features and labels `forward` gets for this batch."""
        return photos

    def word_vectors(self) -> tuple[Tensor, Tensor]:
        """The seen attributes and objects, in a space where alike words are close. Feasibility rests on it."""
        return self.task.texts.words(self.task.attributes), self.task.texts.words(self.task.objects)

    def with_nel(self, loss: Tensor, logits: Tensor, labels: Tensor, logits_of: Callable[[Tensor], Tensor]) -> Tensor:
        """Gives NEL its share of a batch's loss. `logits` are of the seen pairs, and `logits_of` scores any texts."""
        if self.pair_neighbours is None:
            return loss
        return torch.lerp(
            loss, self.pair_neighbours(logits, labels, logits_of).mean(), self.task.recipe.nel.pair_weight
        )


class OwnEpochs(Method):
    """A method that is not trained by one loss of a batch. The trainer still seeds, validates and saves each epoch."""

    @abstractmethod
    def run_epoch(
        self, features_of: Callable[[Tensor], Tensor], optimiser: torch.optim.Optimizer, finished_epochs: int
    ) -> float:
        """Returns the loss. `features_of` takes photo numbers. What lasts must be in the method or the optimiser."""

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        raise TypeError(f"{type(self).__name__} has no loss of a batch.")


class PretrainedMethod(Method):
    """Built on an image-text model, whose zero-shot scores it gives before training."""

    is_pretrained = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.scale = task.texts.logit_scale

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        queries = self.scale * self.image(features)

        def logits_of(texts: Tensor) -> Tensor:
            return queries @ self.pair(texts).T

        share = self.task.recipe.nel.pair_weight
        return classification_loss(logits_of(self.seen_texts), labels, self.pair_neighbours, logits_of, share).mean()


def classification_loss(
    logits: Tensor,
    labels: Tensor,
    neighbours: Neighbourhood | None,
    logits_of: Callable[[Tensor], Tensor],
    share: float,
) -> Tensor:
    """Cross-entropy for each sample of [..., batch, classes] logits, with a `share` of it given to NEL."""
    plain = cross_entropy(logits.float().flatten(0, -2), labels.expand(logits.shape[:-1]).flatten(), reduction="none")
    loss = plain.view(logits.shape[:-1])
    return loss if neighbours is None else torch.lerp(loss, neighbours(logits, labels, logits_of), share)


def masked_mean(values: Tensor, counted: Tensor) -> Tensor:
    """Zero if nothing counts."""
    return (values * counted).sum() / counted.sum().clamp(min=1)
