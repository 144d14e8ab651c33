"""`ovczsl index` and `ovczsl search`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_HITS
from ovczsl.progress import log


def index(
    source: Annotated[Path, typer.Argument(help="A folder of photos, or a text or CSV file of their paths.")],
    out: Annotated[Path, typer.Option(help="The collection's folder. If it exists, it is brought up to date.")],
    id_column: common.IdColumn = None,
    vocabulary: Annotated[Path | None, typer.Option(help="A file of words, to store each photo's things too.")] = None,
    finder: common.Finder = None,
    detector: common.Detector = None,
    label_columns: Annotated[
        list[str] | None, typer.Option(help="Columns of the table to store as labels: colour,object=category")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the photos that are set aside and have no label, for good.")
    ] = False,
    model: common.ModelOrOwn = None,
    engine: common.Engine = "local",
    address: common.Address = None,
    workers: common.Workers = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
) -> None:
    """Encode many photos once, for search and for tagging with any words. Run it again to update."""
    from ovczsl.inputs.sources import list_photos

    list_photos(source)  # A mistyped source must not leave an empty collection behind.
    with redirect_stdout(sys.stderr):  # Ray prints its news, and stdout is for results.
        photos = ovczsl.Collection.open(out, model, device, precision, detector=detector)
        done = photos.update(
            source,
            id_column=id_column,
            vocabulary=vocabulary,
            engine=engine,
            address=address,
            workers=workers,
            prune=prune,
            finder=finder,
            label_columns=common.typed_words(label_columns) or (),
        )
    common.say(
        f"{typer.format_filename(out)} has {done.photos:,} photos: {done.added:,} added, {done.changed:,} changed, "
        f"{done.moved:,} moved, {done.removed:,} removed. "
        f"{done.encoded:,} were encoded, and {done.errors:,} could not be read."
    )
    if done.set_aside:
        log.info(f"Photos that are set aside until they come back: {done.set_aside:,}. --prune deletes the unlabelled.")


def search(
    collection: Annotated[Path, typer.Argument(help="A folder that `ovczsl index` wrote.")],
    text: Annotated[str | None, typer.Argument(help="What to look for, in your own words.")] = None,
    attribute: Annotated[str | None, typer.Option("--attribute", "-a", help="The attribute of the object.")] = None,
    thing: Annotated[str | None, typer.Option("--object", "-o", help="The object to look for.")] = None,
    like: Annotated[Path | None, typer.Option(help="A photo, to find more like it.")] = None,
    top_k: Annotated[int, typer.Option("--top-k", "-k", help="How many photos to show.")] = DEFAULT_HITS,
    as_json: common.AsJson = False,
    sheet: Annotated[Path | None, typer.Option(help="An .html file to write, with a thumbnail of each.")] = None,
    model: common.ModelOrOwn = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
) -> None:
    """Find the photos of a collection that best fit a text, an attribute of an object, or another photo."""
    from ovczsl.collection.sheet import check_sheet_path, write_sheet
    from ovczsl.collection.store import require_collection

    require_collection(collection)
    if sheet:
        check_sheet_path(sheet)
    photos = ovczsl.Collection.open(collection, model, device, precision)
    hits = photos.search(text, top_k, attribute=attribute, object=thing, like=like)
    if as_json:
        for hit in hits:
            common.print_json(hit.to_dict())
    elif hits:
        _print_table(hits)
    if not hits:
        log.info("Nothing found.")
    elif thing and not hits[0].box:
        log.info(f"These are ranked as whole photos. To find each {thing!r} in a photo, index with it in --vocabulary.")
    if sheet:
        write_sheet(sheet, f"like {like}" if like else " ".join(filter(None, [text, attribute, thing])), hits)
        log.info(f"Wrote {sheet}")


def _print_table(hits: list["ovczsl.Hit"]) -> None:
    names = ["id", "image"] if any(hit.id != hit.image for hit in hits) else ["image"]
    boxes = ["left top right bottom"] if hits[0].box else []
    table = common.table(Column("score", justify="right"), *(Column(name, overflow="fold") for name in names), *boxes)
    for hit in hits:
        texts = ["".join(c if c.isprintable() else ascii(c)[1:-1] for c in getattr(hit, name)) for name in names]
        table.add_row(f"{hit.score:.3f}", *texts, *([" ".join(f"{edge:.2f}" for edge in hit.box)] if hit.box else []))
    common.console().print(table)
