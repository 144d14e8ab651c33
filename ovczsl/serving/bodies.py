"""Reading the body of a request."""

import codecs
import json
from collections import Counter
from contextlib import suppress
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from python_multipart.multipart import parse_options_header

from ovczsl.errors import QuestionError
from ovczsl.inputs.images.decoder import named_file
from ovczsl.inputs.questions import MAX_GIVEN
from ovczsl.inputs.vocabulary.typed import refuse_group_names
from ovczsl.inputs.vocabulary.word_lists import MAX_WORDS
from ovczsl.inputs.vocabulary.words import split_typed_words
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.schemas import MAX_BATCH_PHOTOS, WORD_LIST

Body = TypeVar("Body", bound=BaseModel)
JSON = "application/json"
FORM = "multipart/form-data"
_WORD_FIELDS = ("attributes", "objects", "known")
_JSON_ONLY = ("pairs", "exclude", "applies_to", "read_as", "images")
_FILE = {"type": "string", "format": "binary", "minLength": 1}
_TEXTS = {"type": "array", "items": {"type": "string"}}
_WARNINGS_KEPT = 10


def request_body(model: type[BaseModel], takes_form: bool = False) -> dict[str, Any]:
    """Its part of the OpenAPI spec."""
    schema = _without_references(model.model_json_schema())
    content = {FORM: {"schema": _as_form(schema)}} if takes_form else {}
    return {"requestBody": {"required": True, "content": content | {JSON: {"schema": schema}}}}


def _as_form(schema: dict[str, Any]) -> dict[str, Any]:
    fields = schema["properties"] | {"image": _FILE, "attributes": WORD_LIST}
    if "boxes" in fields:
        fields["boxes"] = _TEXTS | {"description": "Each is left,top,right,bottom."}
    if "images" in fields:
        fields["image"] = {"type": "array", "items": _FILE}
        fields["id"] = _TEXTS | {"description": "One for each image, or else the files' names are the ids."}
    return schema | {
        "description": "For a list, repeat the field, with one item in each.",
        "properties": {name: field for name, field in fields.items() if name not in _JSON_ONLY},
        "required": ["image"],
        "oneOf": [choice for choice in schema["oneOf"] if "pairs" not in choice["required"]],
    }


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


async def read_form(request: Request, model: type[Body]) -> Body:
    """The fields are given the shape that they have in JSON."""
    is_batch = "images" in model.model_fields
    boundary = parse_options_header(request.headers["content-type"])[1].get(b"boundary")
    if boundary and b"--%b--" % boundary not in await request.body():  # The parser would drop the last field unsaid.
        raise QuestionError("The form has no closing boundary, so it may be cut off. Send it again.")
    max_files = MAX_BATCH_PHOTOS if is_batch else 1
    async with request.form(max_files=max_files, max_fields=2 * (MAX_WORDS + MAX_GIVEN) + 3) as form:
        uploads = [upload for upload in form.getlist("image") if not isinstance(upload, str)]
        if not uploads or len(uploads) < len(form.getlist("image")):
            raise QuestionError("image must be an uploaded file. URLs and paths are never opened.")
        photos = [named_file(upload.filename or "", await upload.read()) for upload in uploads]
    fields: dict[str, Any] = dict(form)
    for name in model.model_fields.keys() & form.keys():
        if name in {*_WORD_FIELDS, "boxes"}:
            fields[name] = form.getlist(name)
        elif len(form.getlist(name)) > 1:
            raise QuestionError(f"{name} is given more than once. Give one.")
    words = (word for name in _WORD_FIELDS for word in form.getlist(name) if isinstance(word, str))
    refuse_group_names(words, "Only JSON takes groups. In a form, give one word to a field.")
    if "boxes" in fields:
        fields["boxes"] = _boxes_in(form.getlist("boxes"))
    if not is_batch:
        return parse(model, fields | {"image": photos[0]}, strict=False)
    ids = form.getlist("id") or [photo.name for photo in photos]
    if len(ids) != len(photos):
        raise QuestionError(f"There are {len(ids)} ids for {len(photos)} images. Give one for each.")
    images = [{"id": name, "image": photo} for name, photo in zip(ids, photos, strict=True)]
    others = {name: value for name, value in fields.items() if name not in {"id", "image"}}
    return parse(model, {"images": images} | others, strict=False)


def _boxes_in(fields: list[Any]) -> list[list[float]]:
    """A field may also hold a JSON list of boxes."""
    texts = [text.strip("[], \n") for field in fields for text in str(field).rstrip("] \n").split("]")]
    try:
        return [[float(edge) for edge in text.split(",")] for text in texts]
    except ValueError:
        raise QuestionError("boxes must be numbers. Give each as left,top,right,bottom.") from None


def parse(model: type[Body], content: bytes | dict[str, Any], strict: bool = True) -> Body:
    if isinstance(content, bytes):
        content = content.removeprefix(codecs.BOM_UTF8)
        with suppress(ValueError, RecursionError):  # pydantic explains those better.
            json.loads(content, object_pairs_hook=_refuse_repeated_keys)
    try:
        if isinstance(content, bytes):
            return model.model_validate_json(content)
        return model.model_validate(content, strict=strict)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:80] or "The body"
        raise QuestionError(f"{place}: {first['msg']}. See /docs.json.") from None


def _refuse_repeated_keys(fields: list[tuple[str, object]]) -> None:
    for key, count in Counter(key for key, _ in fields).items():
        if count > 1:
            raise QuestionError(f"The key {key[:80]!r} is given more than once. Give one.")


def with_warnings(answer: dict[str, Any], question: BaseModel) -> dict[str, Any]:
    """A form's field is one word even if it has commas, which its sender may not expect."""
    warnings = [
        f"{word!r} is read as one word. For several, repeat the field {name}, with one word in each."
        for name in _WORD_FIELDS
        for word in getattr(question, name, None) or ()
        if len(split_typed_words(word)) > 1
    ]
    return answer | {"warnings": warnings[:_WARNINGS_KEPT]} if warnings else answer
