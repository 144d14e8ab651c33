"""The HTTP API. It is a FastAPI app, because BentoML's own file inputs fetch any URL that a client sends."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import fastapi
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic_core import to_json

from ovczsl.inputs.questions import MAX_GIVEN, MAX_GROUPS, MAX_OBJECTS
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, fields_of
from ovczsl.inputs.vocabulary.word_lists import MAX_WORD_LENGTH, MAX_WORDS
from ovczsl.scoring.ranking import MAX_TOP_K
from ovczsl.serving import schemas
from ovczsl.serving.answerer import Answerer
from ovczsl.serving.bodies import FORM, JSON, content_type, parse, read_form, request_body, with_warnings
from ovczsl.serving.gate import MAX_STORING, declare_size
from ovczsl.serving.refusals import CALLERS_ERRORS, Refusal, refusal_of
from ovczsl.serving.settings import Settings
from ovczsl.version import __version__

Outcome = TypeVar("Outcome")
Name = Annotated[str, fastapi.Path(json_schema_extra={"pattern": schemas.NAME_PATTERN})]
_FIXED_LIMITS = {
    "max_words": MAX_WORDS,
    "max_word_length": MAX_WORD_LENGTH,
    "max_top_k": MAX_TOP_K,
    "max_describe_objects": MAX_OBJECTS,
    "max_groups": MAX_GROUPS,
    "max_boxes": MAX_GIVEN,
}


def build_api(settings: Settings, answerer: Callable[[], Answerer]) -> FastAPI:
    """The answerer comes as a function, because the model is opened only after the app is built."""
    api = FastAPI(
        title="ovczsl",
        version=__version__,
        description="Names what a photo shows as attribute-object pairs, from any words you give.",
        openapi_url="/docs.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": schemas.ErrorAnswer, "description": "A refusal that names its cause"}},
        # This only puts the key into the spec. The gate checks it.
        dependencies=[fastapi.Depends(HTTPBearer(auto_error=False))] if settings.api_key else [],
        exception_handlers=dict.fromkeys([*CALLERS_ERRORS, Exception], _answer_error),
    )
    # A thread for each admitted request, apart from the shared ones that health checks need.
    threads = CapacityLimiter(settings.max_queue + MAX_STORING)

    async def in_thread(work: Callable[..., Outcome], *arguments: object) -> Outcome:
        try:
            return await to_thread.run_sync(work, *arguments, limiter=threads, abandon_on_cancel=True)
        except asyncio.CancelledError:  # Only a server whose time to stop has run out cancels a request.
            raise Refusal(503, "stopping", "The server stopped before this was done. Send it again.") from None

    def add_question(path: str, answer: Callable[..., Any], question: type[schemas.Body], shape: type) -> None:
        takes_form = issubclass(question, schemas.WordsOrName)
        accepted = (FORM, JSON) if takes_form else (JSON,)

        def respond(asked: schemas.Body, is_form: bool) -> Response:
            fields = answer(answerer(), asked)
            # It writes a vector five times as fast as Python's own JSON does.
            return Response(to_json(with_warnings(fields, asked) if is_form else fields), media_type=JSON)

        spec = request_body(question, takes_form)

        @api.post(path, name=answer.__name__, description=answer.__doc__, response_model=shape, openapi_extra=spec)
        async def route(request: Request) -> Response:
            is_form = content_type(request, *accepted) == FORM
            if is_form:
                asked = await read_form(request, question)
            else:
                asked = await in_thread(parse, question, await request.body())
            declare_size(request, asked.size())
            return await in_thread(respond, asked, is_form)

    add_question("/v1/predict", Answerer.predict, schemas.Question, schemas.Answer)
    add_question("/v1/predict/batch", Answerer.predict_batch, schemas.BatchQuestion, schemas.BatchAnswer)
    add_question("/v1/describe", Answerer.describe, schemas.SceneQuestion, schemas.SceneAnswer)
    add_question("/v1/search", Answerer.search, schemas.SearchQuestion, schemas.SearchAnswer)
    add_question("/v1/embeddings", Answerer.embed, schemas.EmbeddingQuestion, schemas.EmbeddingAnswer)

    def store_vocabulary(name: str, body: bytes) -> Response:
        answerer().store.check_room(name)
        vocabulary = Vocabulary(**parse(schemas.Words, body).given())
        answerer().model.pairs(vocabulary)
        is_new = answerer().store.put(name, vocabulary)
        return JSONResponse({"name": name.lower(), "pair_count": len(vocabulary)}, 201 if is_new else 200)

    @api.put(
        "/v1/vocabularies/{name:path}",
        response_model=schemas.VocabularySummary,
        responses={201: {"model": schemas.VocabularySummary, "description": "The name is new"}},
        openapi_extra=request_body(schemas.Words),
    )
    async def put_vocabulary(name: Name, request: Request) -> Response:
        """Encode and store a vocabulary. The answer comes when it is ready for use."""
        content_type(request, JSON)
        return await in_thread(store_vocabulary, name, await request.body())

    @api.get("/v1/vocabularies/{name:path}", response_model=schemas.StoredVocabulary)
    def get_vocabulary(name: Name) -> Response:
        vocabulary = answerer().store.get(name)
        return JSONResponse({"name": name.lower(), "pair_count": len(vocabulary), **fields_of(vocabulary)})

    @api.delete("/v1/vocabularies/{name:path}", status_code=204)
    def delete_vocabulary(name: Name) -> None:
        answerer().store.delete(name)

    @api.get("/v1/vocabularies")
    def list_vocabularies() -> schemas.VocabularyNames:
        return schemas.VocabularyNames(vocabularies=answerer().store.names())

    @api.get("/v1/model")
    async def describe_model() -> schemas.ModelFacts:
        model = answerer().model
        limits = settings.model_dump(include={"max_megapixels", "max_body_mb", "max_new_words", "max_queue"})
        return schemas.ModelFacts(
            name=answerer().model_name,
            method=model.folder.manifest.method,
            training=model.folder.manifest.provenance.get("training"),
            device=str(model.device),
            precision=model.precision,
            encoding=model.scorer.encoding,
            limits=limits | _FIXED_LIMITS,
        )

    @api.get("/v1/models")
    async def list_models() -> schemas.ModelList:
        """The one model of this server, in the form of OpenAI's API."""
        return schemas.ModelList(data=[answerer().listed_model])

    @api.get("/v1/models/{name:path}")
    async def get_model(name: str) -> schemas.ListedModel:
        listed = answerer().listed_model
        if name != listed.id:
            raise Refusal(404, "model_not_found", f"There is no model {name[:80]!r}. This server has {listed.id!r}.")
        return listed

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        """In place of BentoML's page, which loads scripts from elsewhere."""
        return RedirectResponse("demo/" if settings.demo else "docs.json")

    return api


async def _answer_error(request: Request, error: Exception) -> Response:
    return refusal_of(error).response()
