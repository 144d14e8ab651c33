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
    from ovczsl.collection.jobs.runner import Runner
    from ovczsl.inputs.sources import list_photos
    from ovczsl.model.options import LoadOptions

    list_photos(source)  # A mistyped source must not leave an empty collection behind.
    own = Runner(LoadOptions(device, precision), engine, address, workers).own_options
    with redirect_stdout(sys.stderr):  # Ray prints its news, and stdout is for results.
        photos = ovczsl.Collection.open(out, model, own.device, own.precision, detector=detector)
        done = photos.update(
            source,
            id_column=id_column,
            vocabulary=vocabulary,
            engine=engine,
            address=address,
            workers=workers,
            worker_device=device,
            worker_precision=precision,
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
    attribute: Annotated[
        list[str] | None, typer.Option("--attribute", "-a", help="An attribute of the object. Repeat it for several.")
    ] = None,
    thing: Annotated[str | None, typer.Option("--object", "-o", help="The object to look for.")] = None,
    like: Annotated[Path | None, typer.Option(help="A photo, to find more like it. -a changes an attribute.")] = None,
    without: Annotated[list[str] | None, typer.Option(help="What must not be there. Repeat it for several.")] = None,
    where: Annotated[list[str] | None, typer.Option(help='A condition on a column: brand=Acme or "price<50".')] = None,
    top_k: Annotated[
        int | None, typer.Option("--top-k", "-k", help="How many photos to show.", show_default=str(DEFAULT_HITS))
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Show all the photos that match, and no others.")] = False,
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
    if every and top_k is not None:
        raise ovczsl.OvczslError("--all shows every photo that matches, and --top-k a number of them. Give only one.")
    conditions = None
    if where:
        from ovczsl.collection.filters import parse_where

        conditions = parse_where(where)
    photos = ovczsl.Collection.open(collection, model, device, precision)
    count = None if every else DEFAULT_HITS if top_k is None else top_k
    hits = photos.search(text, count, attribute=attribute, object=thing, like=like, without=without, where=conditions)
    log.info(_summary(hits, thing))
    if as_json:
        about = {name: value for name, value in hits.to_dict().items() if name in {"ranked", "read_as"}}
        for hit in hits:
            common.print_json(hit.to_dict() | about)
    elif hits:
        _print_table(hits)
    if sheet:
        asked = [like and f"like {like}", text, *(attribute or ()), thing, without and f"without {', '.join(without)}"]
        write_sheet(sheet, " ".join(part for part in asked if part), hits)
        log.info(f"Wrote {sheet}")


def _summary(hits: "ovczsl.Hits", thing: str | None) -> str:
    from ovczsl.collection.captions import how_ranked, verdict_of

    said = [verdict_of(hits), how_ranked(hits)]
    if thing and hits.ranked == "photos":
        said.append(f"To find each {thing!r} in a photo, index with it in --vocabulary.")
    return " ".join(said)


def _print_table(hits: "ovczsl.Hits") -> None:
    names = ["id", "image"] if any(hit.id != hit.image for hit in hits) else ["image"]
    boxes = ["left top right bottom"] if hits[0].box else []
    numbers = [Column(name, justify="right") for name in ("match", "score")]
    table = common.table(*numbers, *(Column(name, overflow="fold") for name in names), *boxes)
    for hit in hits:
        texts = ["".join(c if c.isprintable() else ascii(c)[1:-1] for c in getattr(hit, name)) for name in names]
        box = [" ".join(f"{edge:.2f}" for edge in hit.box)] if hit.box else []
        table.add_row(f"{hit.match:.2f}", f"{hit.score:.3f}", *texts, *box)
    common.console().print(table)
