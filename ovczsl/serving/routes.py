"""The HTTP API. It is a FastAPI app, because BentoML's own file inputs fetch any URL that a client sends."""

from collections.abc import Callable
from typing import Annotated, Any

import fastapi
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from ovczsl.errors import ImageError, QuestionError, VocabularyError
from ovczsl.inputs.images.decoder import ImageSource
from ovczsl.inputs.questions import MAX_GIVEN, MAX_GROUPS, MAX_OBJECTS, Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, fields_of
from ovczsl.inputs.vocabulary.word_lists import MAX_WORD_LENGTH, MAX_WORDS
from ovczsl.scenes.results import as_json
from ovczsl.scoring.ranking import MAX_TOP_K
from ovczsl.serving import schemas
from ovczsl.serving.bodies import FORM, JSON, content_type, from_base64, parse, read_form, request_body, with_warnings
from ovczsl.serving.bulk_routes import add_bulk_routes
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.predictor import Predictor
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.services import Services
from ovczsl.serving.settings import Settings
from ovczsl.version import __version__

Name = Annotated[str, fastapi.Path(json_schema_extra={"pattern": schemas.NAME_PATTERN})]


def build_api(settings: Settings, predictor: Callable[[], Predictor], store: Callable[[], VocabularyStore]) -> FastAPI:
    api = FastAPI(
        title="ovczsl",
        version=__version__,
        description="Names what a photo shows as attribute-object pairs, from any words you give.",
        openapi_url="/docs.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": schemas.ErrorAnswer, "description": "A refusal that names its cause"}},
        dependencies=[fastapi.Depends(_bearer_key)] if settings.api_key else [],
        exception_handlers=dict.fromkeys(
            [Refusal, ImageError, VocabularyError, QuestionError, HTTPException, Exception], _answer_error
        ),
    )
    services = Services(settings, predictor, store)
    in_thread, words_of = services.in_thread, services.words_of
    add_bulk_routes(api, services)

    async def about_one_photo(
        request: Request,
        answer: Callable[[Any, ImageSource], dict[str, Any]],
        as_json: type[schemas.Question],
        as_form: type[BaseModel],
    ) -> Response:
        def answer_json(body: bytes) -> Response:
            question = parse(as_json, body)
            return JSONResponse(answer(question, from_base64(question.image)))

        if content_type(request, FORM, JSON) == JSON:
            return await in_thread(answer_json, await request.body())
        form, [photo] = await read_form(request, as_form)
        return await in_thread(lambda: JSONResponse(with_warnings(answer(form, photo), form)))

    def rank(question: schemas.Question, photo: ImageSource) -> dict[str, Any]:
        return predictor().predict(photo, words_of(question), question.top_k, question.vocabulary is not None).to_dict()

    @api.post(
        "/v1/predict",
        response_model=schemas.Answer,
        openapi_extra=request_body({FORM: schemas.FormQuestion, JSON: schemas.Question}),
    )
    async def predict(request: Request) -> Response:
        """Rank attribute-object pairs for one image."""
        return await about_one_photo(request, rank, schemas.Question, schemas.FormQuestion)

    def find_things(body: schemas.SceneQuestion, photo: ImageSource) -> dict[str, Any]:
        question = Question.checked(body.known, body.boxes, body.min_score)
        words = question.words(words_of(body, question.known or ()))
        things = predictor().describe(photo, words, question, body.vocabulary is not None)
        return {"things": as_json(things, body.top_k if "top_k" in body.model_fields_set else None)}

    @api.post(
        "/v1/describe",
        response_model=schemas.SceneAnswer,
        openapi_extra=request_body({FORM: schemas.FormSceneQuestion, JSON: schemas.SceneQuestion}),
    )
    async def describe(request: Request) -> Response:
        """Find the things in one image, and give each its own attributes."""
        return await about_one_photo(request, find_things, schemas.SceneQuestion, schemas.FormSceneQuestion)

    def store_vocabulary(name: str, body: bytes) -> Response:
        store().check_room(name)
        vocabulary = Vocabulary(**parse(schemas.Words, body).given())
        predictor().model.pairs(vocabulary)
        is_new = store().put(name, vocabulary)
        return JSONResponse({"name": name.lower(), "pair_count": len(vocabulary)}, 201 if is_new else 200)

    @api.put(
        "/v1/vocabularies/{name:path}",
        response_model=schemas.VocabularySummary,
        responses={201: {"model": schemas.VocabularySummary, "description": "The name is new"}},
        openapi_extra=request_body({JSON: schemas.Words}),
    )
    async def put_vocabulary(name: Name, request: Request) -> Response:
        """Encode and store a vocabulary. The answer comes when it is ready for use."""
        content_type(request, JSON)
        return await in_thread(store_vocabulary, name, await request.body())

    @api.get("/v1/vocabularies/{name:path}", response_model=schemas.StoredVocabulary)
    def get_vocabulary(name: Name) -> Response:
        vocabulary = store().get(name)
        return JSONResponse({"name": name.lower(), "pair_count": len(vocabulary), **fields_of(vocabulary)})

    @api.delete("/v1/vocabularies/{name:path}", status_code=204)
    def delete_vocabulary(name: Name) -> None:
        store().delete(name)

    @api.get("/v1/vocabularies")
    def list_vocabularies() -> schemas.VocabularyNames:
        return schemas.VocabularyNames(vocabularies=store().names())

    @api.get("/v1/model")
    async def describe_model() -> schemas.ModelFacts:
        model = predictor().model
        limits = settings.model_dump(include={"max_megapixels", "max_body_mb", "max_new_words", "max_queue"})
        return schemas.ModelFacts(
            name=services.model_name,
            method=model.folder.manifest.method,
            training=model.folder.manifest.provenance.get("training"),
            device=str(model.device),
            precision=model.precision,
            encoding=model.scorer.encoding,
            limits=limits
            | {
                "max_words": MAX_WORDS,
                "max_word_length": MAX_WORD_LENGTH,
                "max_top_k": MAX_TOP_K,
                "max_describe_objects": MAX_OBJECTS,
                "max_groups": MAX_GROUPS,
                "max_boxes": MAX_GIVEN,
            },
        )

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        """In place of BentoML's page, which loads scripts from elsewhere."""
        return RedirectResponse("demo/" if settings.demo else "docs.json")

    return api


# It only puts the key into the spec. The gate checks it.
_bearer_key = HTTPBearer(auto_error=False)


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return error.response()
        case ImageError():
            return Refusal(422, "bad_image", str(error)).response()
        case VocabularyError():
            return Refusal(422, "bad_vocabulary", str(error)).response()
        case QuestionError():
            return Refusal(400, "bad_request", str(error)).response()
        case HTTPException():
            return Refusal(error.status_code, "bad_request", error.detail, error.headers).response()
    # The server logs the cause, which may name its own files.
    return Refusal(500, "internal_error", "The server failed. Its log has the cause.").response()
