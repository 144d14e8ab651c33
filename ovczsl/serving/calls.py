"""How the arguments of a BentoML API travel. They are checked as the body of a /v1 route is, and not by BentoML."""

import base64
import pickle
from collections.abc import Callable
from io import BytesIO
from typing import Annotated, Any, NoReturn

from bentoml import IODescriptor
from pydantic import BaseModel, ConfigDict, PlainSerializer, WithJsonSchema, create_model
from starlette.requests import Request

from ovczsl.errors import QuestionError
from ovczsl.serving.bodies import JSON, Body, content_type, parse
from ovczsl.serving.refusals import CALLERS_ERRORS, refusal_of

# What the services of one Bento send each other. BentoML refuses it on the service that faces clients.
_PICKLE = "application/vnd.bentoml+pickle"
# BentoML's client can send bytes beside other arguments only as an array of numbers.
_Photo = Annotated[
    Any,
    WithJsonSchema({"type": "array", "items": {"type": "integer"}, "description": "The bytes of an image file."}),
    PlainSerializer(lambda photo: base64.b64encode(photo) if isinstance(photo, bytes) else photo, when_used="json"),
]


class _Received(BaseModel):
    request: Any
    body: bytes


class _Arguments(IODescriptor):  # type: ignore[misc]
    model_config = ConfigDict(extra="forbid")

    @classmethod
    async def from_http_request(cls, request: Request, serde: object) -> _Received:
        """Its fields become the method's keywords. So the body is parsed in the method's thread, by `call`."""
        return _Received(request=request, body=await request.body())


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise QuestionError(f"An argument holds a {name[:80]}. Give only bytes, text, numbers, lists and dicts.")


def arguments_of(question: type[BaseModel]) -> Any:
    """The required one comes first, so that it can be given without its name."""
    fields: dict[str, Any] = {
        name: (_Photo if name in {"image", "like"} else Any, field.default)
        for name, field in sorted(question.model_fields.items(), key=lambda item: not item[1].is_required())
    }
    return create_model(f"{question.__name__}Arguments", __base__=_Arguments, **fields)


def call(answer: Callable[[Body], dict[str, Any]], question: type[Body], arguments: dict[str, Any]) -> Any:
    """A caller in this process gets a refusal as an exception. Over HTTP it has the shape of all the others."""
    if "request" not in arguments:
        return answer(parse(question, arguments))
    try:
        body = arguments["body"]
        if arguments["request"].headers.get("content-type") == _PICKLE:
            body = _PlainData(BytesIO(body)).load()
        else:
            content_type(arguments["request"], JSON)
        return answer(parse(question, body))
    except CALLERS_ERRORS as error:
        return refusal_of(error).response()
