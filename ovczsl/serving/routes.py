"""The HTTP API. It is a FastAPI app, because BentoML's own file inputs fetch any URL that a client sends."""

import asyncio
import base64
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import fastapi
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from ovczsl.errors import ImageError, VocabularyError
from ovczsl.folder.names import is_hub_name
from ovczsl.scoring.scorer import MAX_TOP_K
from ovczsl.serving import schemas
from ovczsl.serving.gate import MAX_STORING
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.predictor import Predictor, named_file
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings
from ovczsl.version import __version__
from ovczsl.vocabulary.vocabulary import MAX_WORD_LENGTH, MAX_WORDS, Vocabulary, fields_of

Body = TypeVar("Body", bound=BaseModel)
Name = Annotated[str, fastapi.Path(json_schema_extra={"pattern": schemas.NAME_PATTERN})]

_JSON, _FORM = "application/json", "multipart/form-data"
_WORD_FIELDS = ("attributes", "objects")


def build_api(settings: Settings, predictor: Callable[[], Predictor], store: Callable[[], VocabularyStore]) -> FastAPI:
    """The model and the store come as functions, because they are opened only after the app is built."""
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
            [Refusal, ImageError, VocabularyError, HTTPException, Exception], _answer_error
        ),
    )
    # A thread for each admitted request, apart from the shared ones that health checks need.
    threads = CapacityLimiter(settings.max_queue + MAX_STORING)

    async def in_thread(work: Callable[..., Response], *arguments: object) -> Response:
        try:
            return await to_thread.run_sync(work, *arguments, limiter=threads, abandon_on_cancel=True)
        except asyncio.CancelledError:  # Only a server whose time to stop has run out cancels a request.
            raise Refusal(503, "stopping", "The server stopped before this was done. Send it again.") from None

    def answer(image: Any, words: dict[str, Any], name: str | None, top_k: int) -> Response:
        if words and name is not None:
            raise Refusal(400, "bad_request", "The request has both words and a stored vocabulary. Give one of them.")
        vocabulary = store().get(name) if name is not None else Vocabulary(**words) if words else None
        return JSONResponse(predictor().predict(image, vocabulary, top_k, lasting=name is not None).to_dict())

    def answer_json(body: bytes) -> Response:
        question = _parse(schemas.Question, body)
        return answer(_from_base64(question.image), question.given(), question.vocabulary, question.top_k)

    @api.post(
        "/v1/predict",
        response_model=schemas.Answer,
        openapi_extra=_request_body({_FORM: schemas.FormQuestion, _JSON: schemas.Question}),
    )
    async def predict(request: Request) -> Response:
        """Rank attribute-object pairs for one image."""
        if _content_type(request, _FORM, _JSON) == _JSON:
            return await in_thread(answer_json, await request.body())
        form, filename = await _read_form(request)
        words = form.model_dump(include=set(_WORD_FIELDS), exclude_none=True)
        return await in_thread(answer, named_file(filename, form.image), words, form.vocabulary, form.top_k)

    def store_vocabulary(name: str, body: bytes) -> Response:
        store().check_room(name)
        vocabulary = Vocabulary(**_parse(schemas.Words, body).given())
        predictor().lasting_index(vocabulary)
        is_new = store().put(name, vocabulary)
        return JSONResponse({"name": name.lower(), "pair_count": len(vocabulary)}, 201 if is_new else 200)

    @api.put(
        "/v1/vocabularies/{name:path}",
        response_model=schemas.VocabularySummary,
        responses={201: {"model": schemas.VocabularySummary, "description": "The name is new"}},
        openapi_extra=_request_body({_JSON: schemas.Words}),
    )
    async def put_vocabulary(name: Name, request: Request) -> Response:
        """Encode and store a vocabulary. The answer comes when it is ready for use."""
        _content_type(request, _JSON)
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
            name=settings.model if is_hub_name(settings.model) else Path(settings.model).resolve().name,
            method=model.folder.manifest.method,
            training=model.folder.manifest.provenance.get("training"),
            device=str(model.device),
            precision=model.precision,
            encoding=model.scorer.encoding,
            limits=limits | {"max_words": MAX_WORDS, "max_word_length": MAX_WORD_LENGTH, "max_top_k": MAX_TOP_K},
        )

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        """In place of BentoML's page, which loads scripts from elsewhere."""
        return RedirectResponse("demo/" if settings.demo else "docs.json")

    return api


# It only puts the key into the spec. The gate checks it.
_bearer_key = HTTPBearer(auto_error=False)


def _request_body(models: dict[str, type[BaseModel]]) -> dict[str, Any]:
    content = {kind: {"schema": model.model_json_schema()} for kind, model in models.items()}
    return {"requestBody": {"required": True, "content": content}}


def _content_type(request: Request, *accepted: str) -> str:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in accepted:
        raise Refusal(415, "unsupported_type", f"The Content-Type is {kind!r}. Send {' or '.join(accepted)}.")
    return kind


async def _read_form(request: Request) -> tuple[schemas.FormQuestion, str]:
    async with request.form(max_files=1, max_fields=2 * MAX_WORDS + 2) as form:
        upload = form.get("image")
        if upload is None or isinstance(upload, str):
            raise Refusal(400, "bad_request", "image must be an uploaded file. URLs and paths are never opened.")
        if repeated := [name for name in ("image", "vocabulary", "top_k") if len(form.getlist(name)) > 1]:
            raise Refusal(400, "bad_request", f"{repeated[0]} is given more than once. Give one.")
        lists = {name: form.getlist(name) for name in _WORD_FIELDS if name in form}
        fields = {**form, **lists, "image": await upload.read()}
    return _parse(schemas.FormQuestion, fields), upload.filename or ""


def _parse(model: type[Body], content: bytes | dict[str, Any]) -> Body:
    try:
        return model.model_validate_json(content) if isinstance(content, bytes) else model.model_validate(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:80] or "The body"
        raise Refusal(400, "bad_request", f"{place}: {first['msg']}. See /docs.json.") from None


def _from_base64(text: str) -> bytes:
    """Line breaks and a browser's `data:` prefix are passed over."""
    try:
        return base64.b64decode("".join(re.sub(r"^data:[^,]{0,100};base64,", "", text).split()), validate=True)
    except ValueError:
        raise Refusal(400, "bad_request", "image is not valid base64. URLs and paths are never opened.") from None


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return error.response()
        case ImageError():
            return Refusal(422, "bad_image", str(error)).response()
        case VocabularyError():
            return Refusal(422, "bad_vocabulary", str(error)).response()
        case HTTPException():
            return Refusal(error.status_code, "bad_request", error.detail, error.headers).response()
    # The server logs the cause, which may name its own files.
    return Refusal(500, "internal_error", "The server failed. Its log has the cause.").response()
