"""`ovczsl audit`"""

from pathlib import Path
from typing import Annotated

import typer

import ovczsl
from ovczsl.cli import common


def audit(
    source: Annotated[Path, typer.Argument(help="A collection, or a data set.")],
    out: Annotated[Path, typer.Option(help="A .csv, .xlsx, .jsonl or .parquet file.")],
    sheet: Annotated[Path | None, typer.Option(help="Also write a page of pictures to this .html file.")] = None,
    duplicates: Annotated[
        bool, typer.Option("--duplicates", help="List resized and re-compressed copies instead. It needs no model.")
    ] = False,
    model: common.ModelOrOwn = None,
    group_columns: common.GroupColumns = None,
    skip_bad_images: common.SkipBadImages = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
) -> None:
    """List the labels that are likely wrong, worst first, or the near-duplicate photos."""
    rows = ovczsl.audit(
        source,
        out,
        sheet=sheet,
        duplicates=duplicates,
        model=model,
        group_columns=common.typed_words(group_columns),
        skip_bad_images=skip_bad_images,
        overwrite=overwrite,
        device=device,
        precision=precision,
    )
    if duplicates:
        common.say(f"Wrote {out}: {len(rows):,} photos in {len({row['group'] for row in rows}):,} group(s)")
    else:
        wrong = sum(row["score"] > 0.5 for row in rows)
        common.say(f"Wrote {out}: {len(rows):,} labels, {wrong:,} of them with a score above 0.5")
