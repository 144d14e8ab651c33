"""Keeps Gradio to what our pages need. Left alone, it fetches any URL that a client sends in place of a file."""

import json
import re
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from ovczsl.serving.gate import replay
from ovczsl.serving.refusals import Refusal

_FILE_ROUTE = "/gradio_api/file="
_UPLOAD_ROUTE = "/gradio_api/upload"
_READABLE = re.compile(
    r"/?|/(config|theme\.css|manifest\.json|favicon\.ico)|/(assets|static|svelte)/.+"
    r"|/gradio_api/(info|app_id|queue/data|upload_progress|heartbeat/[\w-]+)"
)
_EVENT_ROUTES = ("/gradio_api/queue/join", "/gradio_api/cancel", "/gradio_api/reset")
_MAX_EVENT_BYTES = 2**20


def mount_guarded(
    app: FastAPI,
    page: gr.Blocks,
    path: str,
    styles: str,
    script: str,
    uploads: Path | None = None,
    max_upload_bytes: int | None = None,
) -> None:
    """Without a folder for `uploads`, Gradio only shows the page: it takes no event and serves no file."""
    gr.mount_gradio_app(
        app,
        page,
        path,
        app_kwargs={"middleware": [Middleware(_Guard, uploads=uploads, mounted_at=path)]},
        max_file_size=max_upload_bytes,
        css=styles,
        head=f"<script>{script}</script>",
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )


class _Guard:
    """It must lie inside the gate, which bounds the body and answers refusals."""

    def __init__(self, app: ASGIApp, uploads: Path | None, mounted_at: str) -> None:
        self._app, self._mounted_at = app, mounted_at.rstrip("/")
        self._uploads = uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # With GRADIO_ROOT_PATH, Gradio puts the public path in place of the one that it is mounted at.
            root = scope.get("root_path", "")
            route = scope["path"].removeprefix(root if f"{scope['path']}/".startswith(f"{root}/") else self._mounted_at)
            scope = {**scope, "path": root + route}
            try:
                receive = await self._check(Request(scope, receive), route)
            except Refusal as refusal:
                return await refusal.response()(scope, receive, send)
        await self._app(scope, receive, send)

    async def _check(self, request: Request, path: str) -> Receive:
        is_post = request.method == "POST"
        if self._uploads is not None:
            if is_post and path in _EVENT_ROUTES:
                body = await request.body()
                self._check_event(body, self._uploads)
                return replay(body, request.receive)
            if is_post and path == _UPLOAD_ROUTE:
                return request.receive
            if path.startswith(_FILE_ROUTE):
                check_is_upload(path.removeprefix(_FILE_ROUTE), self._uploads)
                return request.receive
        if is_post or not _READABLE.fullmatch(path):
            raise Refusal(404, "not_found", "There is no such route.")
        return request.receive

    def _check_event(self, body: bytes, uploads: Path) -> None:
        def check_file(fields: dict[str, Any]) -> dict[str, Any]:
            if "path" in fields:
                check_is_upload(fields["path"], uploads)
            return fields

        if len(body) > _MAX_EVENT_BYTES:
            raise Refusal(413, "too_large", "The words are past the demo's limit of 1 MB. Use fewer.")
        try:
            json.loads(body, object_hook=check_file)
        except (ValueError, RecursionError):
            raise Refusal(400, "bad_request", "The body is not valid JSON.") from None


def check_is_upload(path: object, uploads: Path) -> Path:
    if not isinstance(path, str) or not Path(path).is_relative_to(uploads) or ".." in Path(path).parts or "\0" in path:
        raise Refusal(403, "not_an_upload", "Only uploaded photos are opened, never URLs or paths. Upload the photo.")
    return Path(path)
