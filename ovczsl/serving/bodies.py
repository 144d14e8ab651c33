"""Reading the body of a request."""

import base64
import codecs
import json
import re
from collections import Counter
from contextlib import suppress
from io import BytesIO
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from python_multipart.multipart import parse_options_header

from ovczsl.inputs.images.decoder import named_file
from ovczsl.inputs.questions import MAX_GIVEN
from ovczsl.inputs.vocabulary.word_lists import MAX_WORDS
from ovczsl.inputs.vocabulary.words import split_typed_words
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.schemas import MAX_BATCH_PHOTOS, FormQuestion

Body = TypeVar("Body", bound=BaseModel)
JSON, FORM = "application/json", "multipart/form-data"
_REPEATED_FIELDS = ("attributes", "objects", "known", "boxes")
_WARNINGS_KEPT = 10


def request_body(models: dict[str, type[BaseModel]]) -> dict[str, Any]:
    content = {kind: {"schema": _without_references(model.model_json_schema())} for kind, model in models.items()}
    return {"requestBody": {"required": True, "content": content}}


def _without_references(schema: dict[str, Any]) -> Any:
    """A reference to `$defs` would point at the top of the whole spec."""
    parts = schema.pop("$defs", {})
    return json.loads(
        json.dumps(schema), object_hook=lambda part: parts[part["$ref"].split("/")[-1]] if "$ref" in part else part
    )


def content_type(request: Request, *accepted: str) -> str:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind not in accepted:
        raise Refusal(415, "unsupported_type", f"The Content-Type is {kind!r}. Send {' or '.join(accepted)}.")
    return kind


async def read_form(request: Request, model: type[Body], many: bool = False) -> tuple[Body, list[BytesIO]]:
    """With its photos, of which there is one unless it takes `many`."""
    lists = (*_REPEATED_FIELDS, "image", "id") if many else _REPEATED_FIELDS
    limits = {"max_files": MAX_BATCH_PHOTOS if many else 1, "max_fields": 2 * (MAX_WORDS + MAX_GIVEN) + 3}
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary")
    if boundary and b"--%b--" % boundary not in await request.body():  # The parser would drop the last field unsaid.
        raise Refusal(400, "bad_request", "The form has no closing boundary, so it may be cut off. Send it again.")
    async with request.form(**limits) as form:
        uploads = [upload for upload in form.getlist("image") if not isinstance(upload, str)]
        if not uploads or (many and len(uploads) < len(form.getlist("image"))):
            raise Refusal(400, "bad_request", "image must be an uploaded file. URLs and paths are never opened.")
        if repeated := [name for name in model.model_fields if name not in lists and form.getlist(name)[1:]]:
            raise Refusal(400, "bad_request", f"{repeated[0]} is given more than once. Give one.")
        contents = [await upload.read() for upload in uploads]
        fields = {**form, **{name: form.getlist(name) for name in lists if name in form}}
        photos = [named_file(upload.filename or "", content) for upload, content in zip(uploads, contents, strict=True)]
        return parse(model, fields | {"image": contents if many else contents[0]}), photos


def parse(model: type[Body], content: bytes | dict[str, Any]) -> Body:
    if isinstance(content, bytes):
        content = content.removeprefix(codecs.BOM_UTF8)
        with suppress(ValueError, RecursionError):  # pydantic explains those better.
            json.loads(content, object_pairs_hook=_refuse_repeated_keys)
    try:
        return model.model_validate_json(content) if isinstance(content, bytes) else model.model_validate(content)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:80] or "The body"
        raise Refusal(400, "bad_request", f"{place}: {first['msg']}. See /docs.json.") from None


def _refuse_repeated_keys(fields: list[tuple[str, object]]) -> None:
    for key, count in Counter(key for key, _ in fields).items():
        if count > 1:
            raise Refusal(400, "bad_request", f"The key {key[:80]!r} is given more than once. Give one.")


def with_warnings(answer: dict[str, Any], question: BaseModel) -> dict[str, Any]:
    """A form's field is one word even if it has commas, which its sender may not expect."""
    fields = ("attributes", "objects", "known") if isinstance(question, FormQuestion) else ()
    warnings = [
        f"{word!r} is read as one word. For several, repeat the field {name}, with one word in each."
        for name in fields
        for word in getattr(question, name, None) or ()
        if len(split_typed_words(word)) > 1
    ]
    return answer | {"warnings": warnings[:_WARNINGS_KEPT]} if warnings else answer


def from_base64(text: str) -> bytes:
    """Line breaks and a browser's `data:` prefix are passed over."""
    try:
        return base64.b64decode("".join(re.sub(r"^data:[^,]{0,100};base64,", "", text).split()), validate=True)
    except ValueError:
        raise Refusal(400, "bad_request", "image is not valid base64. URLs and paths are never opened.") from None
