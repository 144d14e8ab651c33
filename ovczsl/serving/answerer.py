"""The answer to each question, whether it came by a /v1 route or a BentoML API. /docs.json shows the docstrings."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ovczsl.arrays import unit
from ovczsl.collection.asking import Search
from ovczsl.embeddings.prompts import text_prompt
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, OvczslError, QuestionError
from ovczsl.formats.folder.names import is_hub_name
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.inputs.images.decoder import named_file
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, load_vocabulary
from ovczsl.progress import log
from ovczsl.scenes.results import scene_json, within_limit
from ovczsl.serving import schemas
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.refusals import Refusal, refusal_of
from ovczsl.serving.served_model import ServedModel
from ovczsl.serving.settings import Settings

Answer = dict[str, Any]


class Answerer:
    def __init__(self, settings: Settings) -> None:
        self.store = VocabularyStore(settings.store)
        self.served = ServedModel(settings)
        self.model = self.served.model
        self.model_name = settings.model if is_hub_name(settings.model) else Path(settings.model).resolve().name
        self.listed_model = schemas.ListedModel(id=self.model_name, created=int(self.model.folder.path.stat().st_mtime))

    def predict(self, asked: schemas.Question) -> Answer:
        """Rank attribute-object pairs for one image."""
        predict = self.model.predictor(self._words(asked), asked.top_k, self._word_limit(asked))
        return predict(self.served.embed(asked.image, to_predict=True))[0].to_dict()

    def predict_batch(self, asked: schemas.BatchQuestion) -> Answer:
        """Rank pairs for several images. Each gets an answer or an error, in order, with its id."""
        predict = self.model.predictor(self._words(asked), asked.top_k, self._word_limit(asked))
        outcomes = self.served.embed_each([photo.image for photo in asked.images], to_predict=True)
        results: list[Answer] = []
        for photo, outcome in zip(asked.images, outcomes, strict=True):
            if isinstance(outcome, ImageError):
                results.append({"id": photo.id, **refusal_of(outcome).answer().model_dump()})
            else:
                results.append({"id": photo.id, **predict(outcome)[0].to_dict()})
        return {"results": results}

    def describe(self, asked: schemas.SceneQuestion) -> Answer:
        """Find the things in one image, and give each its own attributes."""
        question = Question.checked(asked.known, asked.boxes, asked.min_score, asked.finder)
        words = question.words(self._words(asked, question.known or ()))
        index = self.model.scenes(words, self._word_limit(asked))
        return scene_json(*within_limit(self.served.describe(index, asked.image, question)), asked.top_k)

    def search(self, asked: schemas.SearchQuestion) -> Answer:
        """The best photos of the server's collection."""
        if self.served.collection is None:
            raise Refusal(404, "no_collection", "This server has no collection. Start it with --collection DIR.")
        photo = asked.like
        like = None if photo is None else lambda: self.served.embed(photo).vectors[0]
        top_k = None if asked.all else asked.top_k
        search = Search.checked(asked.text, asked.attribute, asked.object, like, asked.without, asked.where, top_k)
        try:
            hits = self.served.collection.search(search)
        except OvczslError as error:
            if self.served.collection.is_ready():
                raise
            log.warning(f"a search was refused. {error}")  # The cause names the server's own files.
            message = "The server's collection is gone or cannot be used; its log has the cause. Try again later."
            raise Refusal(503, "collection_unavailable", message) from None
        return hits.to_dict()

    def embed(self, asked: schemas.EmbeddingQuestion) -> Answer:
        """The unit vectors of texts or of images, in the form of OpenAI's API."""
        if asked.modality == "text":
            prompts = list(map(text_prompt, asked.inputs))
            # They may all be new: the encoder takes a few at a time, and other callers get turns in between.
            vectors = self.model.embed_texts(prompts)
            reader, _ = self.model.text.open()
            tokens = sum(len(reader.tokenize(prompt)) for prompt in prompts)
        else:
            photos = [named_file(f"Input {at}", schemas.from_base64(text)) for at, text in enumerate(asked.inputs)]
            vectors = unit(Embeddings.join(map(raise_if_error, self.served.embed_each(photos))).vectors)
            tokens = 0
        if asked.dimensions not in {None, vectors.shape[1]}:
            raise QuestionError(f"This model's vectors have {vectors.shape[1]} dimensions. Leave dimensions out.")
        packed = asked.encoding_format == "base64"
        rows = [base64.b64encode(row.tobytes()).decode() if packed else row.tolist() for row in vectors.astype("<f4")]
        data = [{"object": "embedding", "index": number, "embedding": row} for number, row in enumerate(rows)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": self.model_name, "usage": usage}

    def _words(self, asked: schemas.WordsOrName, known: Sequence[str] = ()) -> Vocabulary | None:
        words = asked.given()
        if asked.vocabulary is None:
            return load_vocabulary(words, known) if words else None
        if words:
            raise QuestionError("The request has both words and a stored vocabulary. Give one of them.")
        return self.store.get(asked.vocabulary)

    def _word_limit(self, asked: schemas.WordsOrName) -> Callable[[int], None] | None:
        """A stored vocabulary may bring any number of new words."""
        return self.served.admit_new_words if asked.vocabulary is None else None
