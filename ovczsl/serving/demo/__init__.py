"""The Gradio demo, alone or mounted in the service."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI
from starlette.types import ASGIApp

from ovczsl.serving.demo.guard import mount_guarded
from ovczsl.serving.demo.page import build_page, script, styles
from ovczsl.serving.demo.searches import Searches
from ovczsl.serving.gate import Gate
from ovczsl.serving.served_model import ServedModel
from ovczsl.serving.settings import Settings


def make_app() -> ASGIApp:
    """The demo alone, without the API."""
    settings = Settings.from_environment()
    served = ServedModel(settings)
    app = FastAPI(openapi_url=None)
    mount_demo(app, "/", settings, lambda: served)
    return Gate(app, settings)


def mount_demo(app: FastAPI, path: str, settings: Settings, served: Callable[[], ServedModel]) -> None:
    # A folder of its own: Gradio's default one is shared by every Gradio app on the machine.
    uploads = Path(tempfile.mkdtemp(prefix="ovczsl-uploads-")).resolve()
    atexit.register(shutil.rmtree, uploads, ignore_errors=True)
    os.environ["GRADIO_TEMP_DIR"] = str(uploads)
    searches = Searches(served, uploads) if settings.collection else None
    if searches:
        large_view = f"{path.rstrip('/')}/large-view"
        app.add_api_route(large_view, searches.large_view, include_in_schema=False)
    page = build_page(served, uploads, searches)
    page.queue(max_size=settings.max_queue, default_concurrency_limit=2)
    mount_guarded(app, page, path, styles(), script(), uploads, settings.max_body_bytes)
