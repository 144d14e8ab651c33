"""EpiCA (Xu et al. 2021): a photo's cells and a pair's two words attend to each other, and a network scores that."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize

from ovczsl.errors import OvczslError
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.methods.base import CrossScoring, Method
from ovczsl.research.methods.task import Task
from ovczsl.runs.recipe import Dropout, Recipe, Section

# Bounds the memory of one call of `compare`: photos times pairs.
_COMPARED_AT_ONCE = 4096
# Under the attention's root. Much less makes a step at zero relevance, where rounding errors then decide the score.
_NORM_FLOOR = 1e-4


class EpiCASettings(Section):
    width: PositiveInt = 300
    negatives: PositiveInt = 50
    sharpness: PositiveFloat = 9.0
    cross_attention: bool = True
    gated_pooling: bool = True
    norm_over: Literal["context", "queries"] = "context"
    residual: bool = False
    dropout: Dropout = 0.0
    # Takes the training photos' mean off each region. The paper does not.
    centre_cells: bool = False


class ConceptEncoder(nn.Module):
    """A BiLSTM over (attribute, object), with its directions averaged.

    With two steps, every matrix product depends on one word alone. So it costs A + O products, not A x O.
    """

    def __init__(self, word_width: int, width: int) -> None:
        super().__init__()
        self.from_word = nn.ModuleList(nn.Linear(word_width, 4 * width) for _ in range(2))
        self.from_state = nn.ModuleList(nn.Linear(width, 4 * width, bias=False) for _ in range(2))

    def forward(self, words: Sequence[Tensor], pairs: Tensor | None = None) -> Tensor:
        """[pairs, 2, width]. `pairs` has positions among both kinds of `words`; without it they pair up row by row."""

        def spread(values: Tensor, side: int) -> Tensor:
            return values if pairs is None else values.index_select(0, pairs[:, side])

        outputs = []
        for first, second in [(0, 1), (1, 0)]:
            state, memory = _lstm_step(self.from_word[first](words[first]), 0.0)
            gates = spread(self.from_word[first](words[second]), second) + spread(self.from_state[first](state), first)
            outputs.append((spread(state, first), _lstm_step(gates, spread(memory, first))[0]))
        return (torch.stack(outputs[0], dim=1) + torch.stack(outputs[1][::-1], dim=1)) / 2


def _lstm_step(gates: Tensor, memory: Tensor | float) -> tuple[Tensor, Tensor]:
    enter, keep, new, leave = gates.chunk(4, dim=1)
    remembered = keep.sigmoid() * memory + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * remembered.tanh(), remembered


def draw_episodes(labels: Tensor, class_count: int, negatives: int) -> Tensor:
    """[batch, 1 + negatives]: each label, and then other classes without repeats."""
    keys = torch.rand(len(labels), class_count, device=labels.device).scatter_(1, labels[:, None], 2)
    return keys.topk(min(1 + negatives, class_count)).indices


@torch.no_grad()
def _start_as_product(hidden: nn.Linear, output: nn.Linear) -> None:
    """From a random start, the scoring network can take many epochs to compare its two inputs at all.

    So each four units start as |a + b| - |a - b|, which grows like the product of a and b. Those are the same
    projection of the two inputs, weighted to make up for the LSTM's small outputs.
    """
    width = output.in_features
    units = torch.arange(output.in_features)
    directions = nn.init.orthogonal_(torch.empty(width, width))[units // 4]
    signs = torch.tensor([[1, 1], [-1, -1], [1, -1], [-1, 1]])[units % 4]
    hidden.weight.copy_(torch.cat([3 * signs[:, :1] * directions, 0.3 * signs[:, 1:] * directions], dim=1))
    hidden.bias.zero_()
    output.weight.copy_(signs.prod(dim=1) * 4 / width**0.5)


class EpiCA(Method):
    """Each pooled vector is a weighted sum of cells and words. Only the weights are computed, no attended cell."""

    Settings = EpiCASettings
    reads_cells = True

    centre: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = settings = EpiCASettings(**task.recipe.model)
        width = settings.width
        self.embed_cell = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(task.feature_width, width, bias=False))
        self.concepts = ConceptEncoder(self.seen_texts.shape[1] // 2, width)
        # Of these, the first serves the attended cells and the second the attended words.
        self.gates = nn.Linear(width, 2, bias=False)
        self.hidden = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, 1)
        _start_as_product(self.hidden, self.output)
        self.register_buffer("centre", torch.zeros(task.feature_width), persistent=settings.centre_cells)
        self._keeps_queries = settings.residual or not settings.cross_attention
        self._seen_rows = self.rows_of(task.pairs)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        super().check(recipe)
        if recipe.text.input != "words":
            raise OvczslError('EpiCA reads the two words apart. Set text.input = "words".')

    def measure(self, features: Iterable[Tensor]) -> None:
        """A ResNet's cells are all positive, so without centring they all point nearly one way."""
        if self.settings.centre_cells:
            self.centre.copy_(torch.cat([cells.mean(dim=1) for cells in features]).mean(dim=0))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        images = self.image(features)
        logits = self.episode_logits(images, self._seen_rows(), labels)
        loss = -logits.log_softmax(dim=1)[:, 0].mean()
        neighbours = self.pair_neighbours
        if neighbours is None:
            return loss
        drawn = neighbours.draw(labels)
        distinct, columns = drawn.clamp(min=0).unique(return_inverse=True)
        appended = self.compare(images, self.pair(neighbours.texts[distinct])[columns])[0].float()
        nel = neighbours.loss(logits, appended, torch.zeros_like(labels), drawn >= 0)
        return torch.lerp(loss, nel.mean(), self.task.recipe.nel.pair_weight)

    def episode_logits(self, images: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
        """Each photo's own pair comes first."""
        episodes = draw_episodes(labels, len(rows), self.settings.negatives)
        if len(rows) <= 2 * episodes.shape[1]:  # Scoring them all is then cheaper than copying each episode's rows.
            return self.compare(images, rows[None])[0].gather(1, episodes).float()
        return self.compare(images, rows.index_select(0, episodes.flatten()).unflatten(0, episodes.shape))[0].float()

    def pseudo_label_logits(self, candidates: Sequence[Pair]) -> Callable[[Tensor, Tensor], Tensor]:
        rows = self.rows_of(candidates)
        return lambda features, guesses: self.episode_logits(self.image(features), rows(), guesses)

    def cross_scoring(self) -> CrossScoring:
        return CrossScoring(self.compare, self.settings.cross_attention)

    def image(self, features: Tensor) -> Tensor:
        cells: Tensor = self.embed_cell(features - self.centre)
        return cells.flatten(1)

    def pair(self, texts: Tensor) -> Tensor:
        return self._rows(self.concepts(texts.chunk(2, dim=1)))

    def rows_of(self, pairs: Sequence[Pair]) -> Callable[[], Tensor]:
        """Gives what `pair` would for these pairs at the current weights, for less work."""
        sides = [{word: at for at, word in enumerate(dict.fromkeys(side))} for side in zip(*pairs, strict=True)]
        words = [self.task.texts.words(list(side)) for side in sides]
        positions = torch.tensor([(sides[0][attribute], sides[1][thing]) for attribute, thing in pairs])

        def rows() -> Tensor:
            device = self.seen_texts.device
            return self._rows(self.concepts([vectors.to(device) for vectors in words], positions.to(device)))

        return rows

    def scorer(self, pairs: Sequence[Pair]) -> Callable[[Tensor], Tensor]:
        rows = self.rows_of(pairs)()

        def score(features: Tensor) -> Tensor:
            blocks = self.image(features).split(max(_COMPARED_AT_ONCE // len(rows), 1))
            parts = rows[None].split(_COMPARED_AT_ONCE, dim=1)
            return torch.cat([torch.cat([self.compare(block, part)[0] for part in parts], dim=1) for block in blocks])

        return score

    def compare(self, images: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """From `rows` [photos or 1, pairs, n] to scores [photos, pairs] and attention [photos, pairs, 2, cells]."""
        width = self.settings.width
        attends = self.settings.cross_attention
        cells = images.unflatten(1, (-1, width))
        words = rows.unflatten(2, (2, -1))
        cell_gates = self.gates(cells).mT[:, None]
        word_gates = words[..., :2]
        directions, *of_words = words[..., 2:].split(width, dim=3)
        relevance = (directions.flatten(1, 2) @ normalize(cells, dim=2).mT).unflatten(1, (-1, 2)).float().relu()
        over_words = self._attention(relevance, context=2)
        over_cells = self._attention(relevance, context=3)

        # The gates' logits for each attended cell and word, and from them its share of the pooled vector.
        cell_logits = (over_words * word_gates[..., :1]).sum(dim=2) if attends else 0
        word_logits = (over_cells * cell_gates[:, :, 1:]).sum(dim=3) if attends else 0
        cell_shares = self._pooling(cell_logits + self._keeps_queries * cell_gates[:, :, 0])
        word_shares = self._pooling(word_logits + self._keeps_queries * word_gates[..., 1])

        from_cells, from_words = self.hidden.weight.chunk(2, dim=1)
        hidden: Tensor = self.hidden.bias
        if attends:
            hidden = hidden + _mixed((over_words * cell_shares[:, :, None]).sum(dim=3), of_words[0])
            hidden = hidden + (over_cells * word_shares[..., None]).sum(dim=2) @ (cells @ from_words.T)
        if self._keeps_queries:
            hidden = hidden + cell_shares @ (cells @ from_cells.T) + _mixed(word_shares, of_words[-1])
        return self.output(hidden.relu())[..., 0], over_cells

    def _rows(self, concepts: Tensor) -> Tensor:
        """All that `compare` needs of each word: its gates' logits, its direction and its parts of the hidden layer."""
        halves = zip(
            self.hidden.weight.chunk(2, dim=1), (self.settings.cross_attention, self._keeps_queries), strict=True
        )
        parts = [
            self.gates(concepts),
            normalize(concepts, dim=2),
            *(concepts @ half.T for half, used in halves if used),
        ]
        return torch.cat(parts, dim=2).flatten(1)

    def _attention(self, relevance: Tensor, context: int) -> Tensor:
        axis = context if self.settings.norm_over == "context" else 5 - context
        inverse_norms = (relevance.square().sum(dim=axis, keepdim=True) + _NORM_FLOOR).rsqrt()
        return (relevance * (self.settings.sharpness * inverse_norms)).softmax(dim=context)

    def _pooling(self, logits: Tensor) -> Tensor:
        return (logits.float() * self.settings.gated_pooling).softmax(dim=2)


def _mixed(shares: Tensor, words: Tensor) -> Tensor:
    return torch.addcmul(shares[..., :1] * words[:, :, 0], shares[..., 1:], words[:, :, 1])
