"""`ovczsl serve` and `ovczsl demo`"""

from pathlib import Path
from typing import Annotated

import typer

from ovczsl.cli.common import Detector
from ovczsl.installs import require

# An option that is left out falls back on its variable OVCZSL_<NAME>, and then on the default.
Model = Annotated[str | None, typer.Option("--model", "-m", help="A model folder, or a name on Hugging Face.")]
Device = Annotated[str | None, typer.Option(help="auto, cpu or cuda[:N].")]
Precision = Annotated[str | None, typer.Option(help="auto, fp32, or a variant such as int8.")]
Encoding = Annotated[str | None, typer.Option(help="auto, words or phrases.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
Collection = Annotated[Path | None, typer.Option(help="A collection to search.")]
ApiKey = Annotated[str | None, typer.Option(help="Require this key. OVCZSL_API_KEY keeps it out of the process list.")]


def serve(
    context: typer.Context,
    model: Model = None,
    host: Host = "127.0.0.1",
    port: Port = 3000,
    workers: Annotated[int, typer.Option(min=1, help="Processes, each with its own copy of the model.")] = 1,
    api_key: ApiKey = None,
    store: Annotated[Path | None, typer.Option(help="The folder of the named vocabularies.")] = None,
    collection: Collection = None,
    demo: Annotated[bool | None, typer.Option(help="Also serve the web page, at /demo.")] = None,
    max_megapixels: Annotated[float | None, typer.Option(help="The largest image.", show_default="64")] = None,
    max_body_mb: Annotated[float | None, typer.Option(help="The largest request.", show_default="64")] = None,
    max_new_words: Annotated[int | None, typer.Option(help="Uncached words a request.", show_default="500")] = None,
    max_queue: Annotated[int | None, typer.Option(help="Requests a worker takes at once.", show_default="32")] = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = None,
    detector: Detector = None,
) -> None:
    """Serve a model over HTTP, as a BentoML service."""
    require("serve", "Serving")
    from ovczsl.serving import launch

    launch.serve(**context.params)


def demo(
    context: typer.Context,
    model: Model = None,
    host: Host = "127.0.0.1",
    port: Port = 7860,
    api_key: ApiKey = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = None,
    detector: Detector = None,
    collection: Collection = None,
) -> None:
    """Serve a web page on which anyone can try a model."""
    require("serve", "Serving")
    from ovczsl.serving import launch

    launch.serve_demo(**context.params)
