"""The routes for many photos at once: batches, vectors and search."""

import base64
import math
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from ovczsl.arrays import unit
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import ImageError, message_of
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.inputs.images.decoder import ImageSource, named_file
from ovczsl.model.results import Result
from ovczsl.serving import schemas
from ovczsl.serving.bodies import FORM, JSON, content_type, from_base64, parse, read_form, request_body, with_warnings
from ovczsl.serving.gate import hold_places
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.services import Services

# So many texts take one place of the queue, as a photo does.
_TEXTS_PER_PLACE = 8


def add_bulk_routes(api: FastAPI, services: Services) -> None:
    in_thread = services.in_thread

    @api.post(
        "/v1/predict/batch",
        response_model=schemas.BatchAnswer,
        openapi_extra=request_body({FORM: schemas.FormBatchQuestion, JSON: schemas.BatchQuestion}),
    )
    async def predict_batch(request: Request) -> Response:
        """Rank pairs for several images. Each gets an answer or an error, in order, with its id."""
        question: schemas.BatchQuestion | schemas.FormBatchQuestion
        if content_type(request, FORM, JSON) == JSON:
            question, ids, photos = await in_thread(_read_batch, await request.body())
        else:
            question, files = await read_form(request, schemas.FormBatchQuestion, many=True)
            ids, photos = [*(question.id or (file.name for file in files))], [*files]
            if len(ids) != len(photos):
                raise Refusal(
                    400, "bad_request", f"There are {len(ids)} ids for {len(photos)} images. Give one for each."
                )
        hold_places(request, len(photos))

        def answer() -> Response:
            words, lasting = services.words_of(question), question.vocabulary is not None
            outcomes = map(_fields_of, services.predictor().predict_many(photos, words, question.top_k, lasting))
            results = [{"id": one, **fields} for one, fields in zip(ids, outcomes, strict=True)]
            return JSONResponse(with_warnings({"results": results}, question))

        return await in_thread(answer)

    @api.post(
        "/v1/embeddings",
        response_model=schemas.EmbeddingAnswer,
        openapi_extra=request_body({JSON: schemas.EmbeddingQuestion}),
    )
    async def embed(request: Request) -> Response:
        """The unit vectors of texts or of images, in the form of OpenAI's API."""
        content_type(request, JSON)
        question = await in_thread(parse, schemas.EmbeddingQuestion, await request.body())
        inputs = [question.input] if isinstance(question.input, str) else question.input
        if question.modality == "image" and len(inputs) > schemas.MAX_BATCH_PHOTOS:
            raise Refusal(
                400, "bad_request", f"The images are past the limit of {schemas.MAX_BATCH_PHOTOS}. Send fewer."
            )
        hold_places(request, len(inputs) if question.modality == "image" else math.ceil(len(inputs) / _TEXTS_PER_PLACE))
        return await in_thread(_embeddings, services, question, inputs)

    @api.post(
        "/v1/search", response_model=schemas.SearchAnswer, openapi_extra=request_body({JSON: schemas.SearchQuestion})
    )
    async def search(request: Request) -> Response:
        """The best photos of the server's collection."""
        content_type(request, JSON)
        return await in_thread(_hits, services, await request.body())


def _read_batch(body: bytes) -> tuple[schemas.BatchQuestion, list[str | int | None], list[ImageSource | ImageError]]:
    question = parse(schemas.BatchQuestion, body)
    items = [schemas.BatchPhoto(image=item) if isinstance(item, str) else item for item in question.images]
    return question, [item.id for item in items], [_photo_or_error(item.image) for item in items]


def _photo_or_error(text: str) -> bytes | ImageError:
    try:
        return from_base64(text)
    except Refusal as refusal:
        return ImageError(str(refusal))


def _fields_of(outcome: Result | ImageError) -> dict[str, Any]:
    if isinstance(outcome, ImageError):
        return {"error": {"code": "bad_image", "message": message_of(outcome)}}
    return outcome.to_dict()


def _embeddings(services: Services, question: schemas.EmbeddingQuestion, inputs: list[str]) -> Response:
    if question.modality == "text":
        vectors, tokens = services.predictor().embed_texts(inputs)
    else:
        photos = [named_file(f"Input {number}", from_base64(text)) for number, text in enumerate(inputs)]
        vectors, tokens = (
            unit(Embeddings.join(map(raise_if_error, services.predictor().embed_images(photos))).vectors),
            0,
        )
    if question.dimensions not in {None, vectors.shape[1]}:
        raise Refusal(
            400, "bad_request", f"This model's vectors have {vectors.shape[1]} dimensions. Leave dimensions out."
        )
    is_packed = question.encoding_format == "base64"
    rows = [base64.b64encode(row.tobytes()).decode() if is_packed else row.tolist() for row in vectors.astype("<f4")]
    data = [{"object": "embedding", "index": number, "embedding": row} for number, row in enumerate(rows)]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return JSONResponse({"object": "list", "data": data, "model": services.model_name, "usage": usage})


def _hits(services: Services, body: bytes) -> Response:
    asked = parse(schemas.SearchQuestion, body)
    like = None if asked.like is None else from_base64(asked.like)
    hits = services.predictor().search(asked.text, asked.attribute, asked.object, like, asked.top_k)
    return JSONResponse({"hits": [hit.to_dict() for hit in hits]})
