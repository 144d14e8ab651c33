"""What the routes share."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from ovczsl.formats.folder.names import is_hub_name
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, load_vocabulary
from ovczsl.serving import schemas
from ovczsl.serving.gate import MAX_STORING
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.predictor import Predictor
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings

Outcome = TypeVar("Outcome")


class Services:
    """The model and the store come as functions, because they are opened only after the app is built."""

    def __init__(
        self, settings: Settings, predictor: Callable[[], Predictor], store: Callable[[], VocabularyStore]
    ) -> None:
        self.predictor, self.store = predictor, store
        self.model_name = settings.model if is_hub_name(settings.model) else Path(settings.model).resolve().name
        # A thread for each admitted request, apart from the shared ones that health checks need.
        self._threads = CapacityLimiter(settings.max_queue + MAX_STORING)

    async def in_thread(self, work: Callable[..., Outcome], *arguments: object) -> Outcome:
        try:
            return await to_thread.run_sync(work, *arguments, limiter=self._threads, abandon_on_cancel=True)
        except asyncio.CancelledError:  # Only a server whose time to stop has run out cancels a request.
            raise Refusal(503, "stopping", "The server stopped before this was done. Send it again.") from None

    def words_of(
        self, question: schemas.Question | schemas.FormQuestion | schemas.BatchQuestion, known: Sequence[str] = ()
    ) -> Vocabulary | None:
        words, name = question.given(), question.vocabulary
        if words and name is not None:
            raise Refusal(400, "bad_request", "The request has both words and a stored vocabulary. Give one of them.")
        return self.store().get(name) if name is not None else load_vocabulary(words, known) if words else None
