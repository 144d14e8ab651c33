"""The two jobs of `tag`: ranking a photo's pairs, and describing its things. A photo's outcome is JSON."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ovczsl.collection.jobs.job import ModelChoice, Outcomes, Work
from ovczsl.collection.jobs.runner import Runner
from ovczsl.collection.tagging.output import Layout, pair_layout, thing_layout
from ovczsl.embeddings.images import BATCHES_AHEAD
from ovczsl.errors import ImageError, VocabularyError, message_of
from ovczsl.inputs.images.batches import encoded_batches, raise_if_error
from ovczsl.inputs.images.decoder import Pixels
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, digest_of, groups_of
from ovczsl.model.model import Model
from ovczsl.model.results import predictions_of
from ovczsl.scenes.results import Thing, as_json
from ovczsl.scoring.ranking import Ranking

Tags = dict[str, Any]
# In a key, it parts the path from the known object.
_BEFORE_KNOWN = "\0"


def key_of(path: str, known: str | None) -> str:
    return path if known is None else f"{path}{_BEFORE_KNOWN}{known.replace(_BEFORE_KNOWN, ' ')}"


def error_of(error: ImageError | VocabularyError) -> Tags:
    return {"code": "bad_image" if isinstance(error, ImageError) else "bad_vocabulary", "message": message_of(error)}


@dataclass(frozen=True)
class PairJob:
    vocabulary: Vocabulary
    top_k: int

    def start(self, model: Model) -> Work:
        ranker = model.pairs(self.vocabulary)

        def work(paths: Iterable[str]) -> Outcomes:
            for path, photo in model.images.embed_each(paths):
                found = photo if isinstance(photo, ImageError) else ranker.rank(photo.vectors, self.top_k)[0]
                yield path, json.dumps(self.tags_of(found))

        return work

    def tags_of(self, found: Ranking | ImageError) -> Tags:
        if isinstance(found, ImageError):
            return {"predictions": [], "match": None, "error": error_of(found)}
        predictions = list(map(vars, predictions_of(found, self.vocabulary)))
        return {"predictions": predictions, "match": found.match, "error": None}

    def settings(self) -> dict[str, str]:
        return {"vocabulary": digest_of(self.vocabulary), "top_k": str(self.top_k)}

    def layout(self) -> Layout:
        return pair_layout(min(self.top_k, len(self.vocabulary)))


@dataclass(frozen=True)
class SceneJob:
    vocabulary: Vocabulary
    min_score: float
    has_known: bool

    def start(self, model: Model) -> Work:
        describer = model.scene_images
        index = model.scenes(self.vocabulary)

        def pixels_of(key: str) -> Pixels:
            return describer.pixels(key.rpartition(_BEFORE_KNOWN)[0] if self.has_known else key)

        def work(keys: Iterable[str]) -> Outcomes:
            for batch in encoded_batches(keys, pixels_of, describer.embed, describer.batch_size, BATCHES_AHEAD):
                for key, encoded in batch:
                    known = key.rpartition(_BEFORE_KNOWN)[2] if self.has_known else None
                    things = encoded if isinstance(encoded, ImageError) else partial(index.describe, encoded)
                    yield key, json.dumps(self.tags_of(things, known))

        return work

    def tags_of(self, describe: Callable[[Question], Sequence[Thing]] | ImageError, known: str | None) -> Tags:
        """A row whose known object is empty is searched for all the objects."""
        try:
            question = Question.checked([known] if known else None, min_score=self.min_score)
            return {"things": as_json(raise_if_error(describe)(question)), "error": None}
        except (ImageError, VocabularyError) as error:
            return {"things": [], "error": error_of(error)}

    def settings(self) -> dict[str, str]:
        return {
            "vocabulary": digest_of(self.vocabulary, with_groups=True),
            "describe setting": repr((self.min_score, self.has_known)),
        }

    def layout(self) -> Layout:
        return thing_layout([group.name for group in groups_of(self.vocabulary)])


class TagRun(NamedTuple):
    """All that one run of `tag` has settled before it looks at a photo."""

    job: PairJob | SceneJob
    model: Model
    choice: ModelChoice
    runner: Runner
    # The source's name for each column that is copied, and for that of the known objects.
    carried: Mapping[str, str]
    known: str | None
    progress: Path
