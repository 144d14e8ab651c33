"""`ovczsl tag`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_MODEL


def tag(
    source: Annotated[Path, typer.Argument(help="A folder of photos, or a text or CSV file of their paths.")],
    out: Annotated[Path, typer.Option(help="A .csv, .jsonl or .parquet file. An unfinished job for it goes on.")],
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    vocabulary: common.VocabularyFile = None,
    model: common.Model = DEFAULT_MODEL,
    top_k: Annotated[int, typer.Option("--top-k", "-k", help="How many pairs a row has.")] = 5,
    engine: Annotated[str, typer.Option(help="local, or ray for Ray Data.")] = "local",
    address: Annotated[str | None, typer.Option(help="A Ray cluster, as HOST:PORT or auto.")] = None,
    workers: Annotated[int | None, typer.Option(help="Ray workers.", show_default="one per GPU or core")] = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    encoding: common.Encoding = "auto",
) -> None:
    """Write the best pairs of every photo of a collection to one file."""
    with redirect_stdout(sys.stderr):  # Ray prints its news, and stdout is for results.
        summary = ovczsl.tag(
            source,
            out,
            common.read_words(attributes, objects, vocabulary),
            top_k,
            model=model,
            engine=engine,
            address=address,
            workers=workers,
            device=device,
            precision=precision,
            encoding=encoding,
        )
    typer.echo(f"Wrote {out}: {summary.photos:,} photos, {summary.errors:,} of them with an error")
