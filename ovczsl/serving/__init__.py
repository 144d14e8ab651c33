"""The BentoML service and the Gradio demo. They need the `serve` extra."""

import os
from importlib.util import find_spec

from ovczsl.errors import OvczslError

# These libraries read their telemetry switches when they are imported. BentoML accepts only "True".
os.environ.setdefault("BENTOML_DO_NOT_TRACK", "True")
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")


def require_extra() -> None:
    if missing := [name for name in ("bentoml", "gradio", "fastapi", "pydantic_settings") if find_spec(name) is None]:
        raise OvczslError(f'{missing[0]} is not installed. In the ovczsl folder, run: pip install ".[serve]"')
