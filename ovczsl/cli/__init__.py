"""The `ovczsl` command. Each subcommand imports what it needs only when it runs."""

import io
import os
import sys

import typer

from ovczsl.cli import (
    audit,
    benchmark,
    collection,
    describe,
    doctor,
    evaluate,
    export,
    label,
    predict,
    review,
    serve,
    split,
    tag,
    train,
)
from ovczsl.errors import OvczslError
from ovczsl.progress import log

app = typer.Typer(
    help="Name what a photo shows as attribute-object pairs, from any words you give.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    predict.predict,
    describe.describe,
    tag.tag,
    collection.index,
    collection.search,
    review.review,
    label.label,
    train.train,
    evaluate.evaluate,
    benchmark.benchmark,
    audit.audit,
    split.split,
    export.export,
    serve.serve,
    serve.demo,
    doctor.doctor,
):
    app.command(cls=tag.WithBareKeepColumns if command is tag.tag else None)(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every word.
    try:
        try:
            app(prog_name="ovczsl")
        finally:
            sys.stdout.flush()
    except OvczslError as error:
        log.error(f"{error}")
        sys.exit(1)
    except OSError as error:
        log.error(f"{error}. Check the disk space and permissions, also where the output goes.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would flush it again as it ends.
        sys.exit(1)
