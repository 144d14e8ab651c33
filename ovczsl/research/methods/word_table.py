"""Methods that keep a row for each word. A pair network reads text vectors, so a row is found by its word's vector."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ovczsl.errors import DatasetError, OvczslError
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.task import Task, Texts
from ovczsl.runs.recipe import Recipe

_PAIRS_AT_ONCE = 1024


class WordTable(nn.Module):
    """From text vectors to the positions of the nearest words."""

    vectors: Tensor

    def __init__(self, words: Sequence[str], texts: Texts) -> None:
        super().__init__()
        self.register_buffer("vectors", texts.words(words), persistent=False)
        for word, position in zip(words, self(self.vectors).tolist(), strict=True):
            if word != words[position]:
                raise DatasetError(
                    f"The text encoder reads {word!r} and {words[position]!r} alike, so this method cannot tell them "
                    "apart. Reword one, or give another text.encoder."
                )

    def __len__(self) -> int:
        return len(self.vectors)

    def forward(self, vectors: Tensor) -> Tensor:
        centre = self.vectors.mean(dim=0)
        rows = self.vectors - centre
        return ((vectors - centre) @ rows.T - rows.square().sum(dim=1) / 2).argmax(dim=1)


class TableMethod(Method):
    """`attributes` has the listed words. `seen` holds the positions of the training pairs' words."""

    seen: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        listed = self.listed_words()
        self._names = listed["attributes"], listed.get("objects", tuple(task.objects))
        self.attributes, self.objects = (WordTable(names, task.texts) for names in self._names)
        self.register_buffer("seen", self.positions(task.pairs), persistent=False)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        super().check(recipe)
        if recipe.text.input != "words":
            raise OvczslError(f'The method {recipe.method} keeps a table of words. Set text.input = "words".')

    def positions(self, pairs: Sequence[Pair]) -> Tensor:
        """[pairs, 2]: where each pair's words are in the two tables."""
        attribute_at, object_at = ({word: at for at, word in enumerate(names)} for names in self._names)
        return torch.tensor([(attribute_at[attribute], object_at[thing]) for attribute, thing in pairs])

    def looked_up(self, texts: Tensor) -> tuple[Tensor, Tensor]:
        attributes, objects = texts.chunk(2, dim=1)
        return self.attributes(attributes), self.objects(objects)

    def image(self, features: Tensor) -> Tensor:
        return features

    def scorer(self, pairs: Sequence[Pair]) -> Callable[[Tensor], Tensor]:
        texts = self.texts_of(pairs).to(self.seen.device)
        vectors = torch.cat([self.pair(some) for some in texts.split(_PAIRS_AT_ONCE)])
        return lambda features: self.image(features) @ vectors.T
