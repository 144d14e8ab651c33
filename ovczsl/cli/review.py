"""`ovczsl review`"""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_SHARE_RIGHT
from ovczsl.installs import require


def review(
    collection: Annotated[Path, typer.Argument(help="A folder that `ovczsl index` wrote.")],
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    groups: common.Groups = None,
    vocabulary: common.VocabularyFile = None,
    ask: Annotated[int | None, typer.Option(min=1, help="Write a sheet of so many photos, and show no page.")] = None,
    out: Annotated[Path | None, typer.Option(help="With --ask: a new .csv or .xlsx file, for `ovczsl label`.")] = None,
    things: Annotated[bool, typer.Option("--things", help="Ask about each thing that index stored.")] = False,
    min_accuracy: Annotated[float, typer.Option(help="The page shows what it can fill at it.")] = DEFAULT_SHARE_RIGHT,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The page's port on 127.0.0.1.")] = 7861,
    model: common.ModelOrOwn = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
) -> None:
    """Label the photos that teach a collection most, on a web page or in a sheet."""
    from ovczsl.collection.labels import teaching_words
    from ovczsl.collection.store import Store, require_collection

    if (ask is None) != (out is None):
        raise ovczsl.OvczslError("A sheet needs both --ask and --out, as in --ask 50 --out ask.csv.")
    require_collection(collection)
    if out is None:
        require("serve", "The review page")
    else:
        _check_is_free(out)
    given = common.read_words(attributes, objects, vocabulary, groups)
    with Store(collection).reading() as database:
        words = teaching_words(database) if given is None else ovczsl.Vocabulary.load(given)
    if words is None:
        raise ovczsl.VocabularyError(f"{collection} has no words yet. Give --vocabulary, or -o with -a or --group.")
    photos = ovczsl.Collection.open(collection, model, device, precision)
    if ask and out:
        _write_sheet(photos, words, ask, out, things)
        return

    from ovczsl.serving import launch
    from ovczsl.serving.review.app import make_app
    from ovczsl.serving.review.desk import Desk

    photos.fillable(words, min_accuracy)  # Whatever cannot work is refused here, and new words are encoded.
    if things:
        photos.to_review(words, 1, things=True)
    launch.serve_review(partial(make_app, Desk(photos, collection, words, min_accuracy, things)), port)


def _check_is_free(out: Path) -> None:
    from ovczsl.collection.tagging.output import check_may_write

    if os.path.lexists(out.expanduser()):
        raise ovczsl.OvczslError(f"{out} already exists, and may hold your labels. Choose another file.")
    check_may_write(out, overwrite=False)


def _write_sheet(photos: "ovczsl.Collection", words: "ovczsl.Vocabulary", count: int, out: Path, things: bool) -> None:
    from ovczsl.collection.label_tables import cell_of
    from ovczsl.collection.tagging.output import PICTURE, write_table
    from ovczsl.collection.tagging.workbook import Picture
    from ovczsl.inputs.vocabulary.vocabulary import groups_of

    names = [group.name for group in groups_of(words)]
    first = ["id", "image", "thing", "box"] if things else ["id", "image"]
    kind = "thing" if things else "photo"
    for name in names:
        if name.lower() in (*first, "format_version"):
            raise ovczsl.VocabularyError(f"The group {name!r} would make a second column {name!r}. Rename the group.")
    items = photos.to_review(words, count, things=things)
    if not items:
        raise ovczsl.OvczslError(f"No {kind} is left to label: each one is labelled or skipped.")
    rows = (
        {"id": item.id, "image": item.image, "thing": item.thing, "box": cell_of(item.box), **item.guess}
        | {PICTURE: Picture(item.image, item.box)}
        for item in items
    )
    write_table(out, dict.fromkeys([*first, "object", *names], "string"), rows)
    common.say(f"Wrote {out}: {len(items):,} {kind}s. Correct every wrong guess, and then give it to `ovczsl label`.")
