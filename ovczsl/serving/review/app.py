"""The review page and its routes. Gradio shows the page, whose script stores each answer with a request of its own."""

import base64
import json
from importlib.resources import files
from typing import Annotated

import gradio as gr
from fastapi import FastAPI, Query
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from ovczsl.errors import OvczslError
from ovczsl.inputs.questions import check_box
from ovczsl.serving.demo.guard import mount_guarded
from ovczsl.serving.gate import Gate
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.review.desk import Desk
from ovczsl.serving.review.own_page import OwnPageOnly
from ovczsl.serving.settings import Settings

_FILES = files("ovczsl.serving.review")


class _Shown(BaseModel):
    ids: list[str]


class _Keyed(BaseModel):
    key: str


class _Answer(_Keyed):
    id: str
    words: dict[str, str | None]
    skip: bool | None = None


def make_app(desk: Desk, settings: Settings) -> ASGIApp:
    app = FastAPI(openapi_url=None, exception_handlers={OvczslError: _explain, RequestValidationError: _explain})

    @app.post("/review/alive")
    async def alive() -> Response:
        return _json({})

    @app.post("/review/setup")
    def setup(shown: _Shown) -> Response:
        return _json(desk.setup(shown.ids))

    @app.post("/review/batch")
    def batch(asked: _Keyed) -> Response:
        desk.check_key(asked.key)
        return _json(desk.batch())

    @app.post("/review/save")
    def save(answer: _Answer) -> Response:
        desk.check_key(answer.key)
        desk.save(answer.id, answer.words, answer.skip)
        return _json({"labelled": desk.labelled()})

    @app.get("/review/thumbnail")
    def thumbnail(
        photo: Annotated[int, Query(ge=0, lt=2**63)], key: str, edge: Annotated[list[float] | None, Query()] = None
    ) -> Response:
        desk.check_key(key)
        picture = base64.b64decode(desk.thumbnail(photo, check_box(edge) if edge else None).partition(",")[2])
        return Response(picture, headers={"Cache-Control": "private, max-age=600"}, media_type="image/jpeg")

    with gr.Blocks(title="ovczsl review", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(_text_of("page.html"), js_on_load="startReview()", apply_default_css=False)
    mount_guarded(app, page, "/", _text_of("page.css"), f"{{ {_text_of('page.js')} }}")
    return OwnPageOnly(Gate(app, settings))


def _text_of(name: str) -> str:
    return (_FILES / name).read_text("utf-8")


def _json(value: object) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(value), media_type="application/json")


async def _explain(_: Request, error: Exception) -> Response:
    """Whoever sees the page started the server, so a message may name its files."""
    if isinstance(error, Refusal):
        return error.response()
    if isinstance(error, OvczslError):
        return Refusal(422, "refused", str(error)).response()
    return Refusal(400, "bad_request", "The request is not one that the page sends. Reload the page.").response()
