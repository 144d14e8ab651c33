"""`ovczsl tag`"""

import sys
from contextlib import redirect_stdout
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_MIN_SCORE

if TYPE_CHECKING:
    from ovczsl.learn.trust import Promise


class WithBareKeepColumns(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = [word == "--keep-columns" and after.startswith("-") for word, after in pairwise([*args, "-"])]
        return super().parse_args(
            ctx, [f"{word}=" if is_bare else word for word, is_bare in zip(args, bare, strict=True)]
        )


def tag(
    source: Annotated[
        Path, typer.Argument(help="A folder of photos, a list or table of their paths, or a collection.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="A .csv, .xlsx, .jsonl or .parquet file, or see --format. An unfinished job for it goes on."),
    ] = None,
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    groups: common.Groups = None,
    vocabulary: common.VocabularyFile = None,
    model: common.ModelOrOwn = None,
    top_k: Annotated[int, typer.Option("--top-k", "-k", help="How many pairs a row has.")] = 5,
    describe: Annotated[
        bool, typer.Option("--describe", help="Write each photo's things, as describe finds them.")
    ] = False,
    format: Annotated[
        str | None,
        typer.Option(
            help="xmp, for keywords beside each photo. With --describe also coco (.json or a folder) or yolo."
        ),
    ] = None,
    per_group: Annotated[
        bool, typer.Option("--per-group", help="Write one row a photo: its object, and a word of each group.")
    ] = False,
    min_accuracy: Annotated[
        float | None,
        typer.Option(help="As --per-group, but fill only cells that are right this often, by a collection's labels."),
    ] = None,
    known_column: Annotated[
        str | None, typer.Option(help="With --describe or --per-group: the column that has each row's object.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(help="With --describe: as for describe.", show_default=str(DEFAULT_MIN_SCORE))
    ] = None,
    finder: common.Finder = None,
    id_column: common.IdColumn = None,
    keep_columns: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAMES]", help="Copy these columns of a table, or without names all of them."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
    engine: common.Engine = "local",
    address: common.Address = None,
    workers: common.Workers = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    encoding: common.Encoding = "auto",
    detector: common.Detector = None,
) -> None:
    """Write the best pairs, the things or the columns of many photos to one file."""
    with redirect_stdout(sys.stderr):  # Ray prints its news, and stdout is for results.
        summary = ovczsl.tag(
            source,
            out,
            common.read_words(attributes, objects, vocabulary, groups, known_column is not None),
            top_k,
            model=model,
            engine=engine,
            address=address,
            workers=workers,
            device=device,
            precision=precision,
            encoding=encoding,
            detector=detector,
            describe=describe,
            format=format,
            per_group=per_group,
            min_accuracy=min_accuracy,
            known_column=known_column,
            min_score=min_score,
            finder=finder,
            id_column=id_column,
            keep_columns=keep_columns is not None and (common.typed_words(keep_columns) or True),
            overwrite=overwrite,
        )
    done = f"Wrote {out}:" if out else "Tagged"
    common.say(f"{done} {summary.photos:,} photos, {summary.errors:,} of them with an error")
    if str(format).strip().lower() == "xmp":
        common.say(f"Sidecars: {summary.sidecars:,} written, {summary.left_alone:,} left alone for a problem")
    for name, promise in summary.columns.items():
        common.say(f"{name}: {promise.share:.0%} filled, labels included. {_outlook(promise)}")


def _outlook(promise: "Promise") -> str:
    if promise.accuracy is None or promise.interval is None:
        return f"The model filled none: that needs at least {promise.more_labels:,} more labels, from `ovczsl review`."
    low, high = promise.interval
    measured = f"{low:.1%} to {high:.1%}, from {promise.answers:,} held-out answers"
    return f"Expect {promise.accuracy:.1%} of the model's cells to be right ({measured})."
