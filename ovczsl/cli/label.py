"""`ovczsl label`"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common

if TYPE_CHECKING:
    from ovczsl.collection.labels import StoredLabel

_WORDS_SHOWN = 8


def label(
    collection: Annotated[Path, typer.Argument(help="A folder that `ovczsl index` wrote.")],
    table: Annotated[
        Path | None, typer.Argument(help="Labels to store, with the columns id, and object or any of the groups.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv, .xlsx, .jsonl or .parquet file for all the labels.")] = None,
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    groups: common.Groups = None,
    vocabulary: common.VocabularyFile = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Store a table's labels in a collection, export them, or count them."""
    from ovczsl.collection.label_tables import export_labels, import_labels
    from ovczsl.collection.labels import Labels, read_labels
    from ovczsl.collection.store import Store, require_collection

    require_collection(collection)
    if table and out:
        raise ovczsl.OvczslError("Both a table and --out were given. Store the table first, and then export.")
    store = Store(collection)
    given = common.read_words(attributes, objects, vocabulary, groups)
    words = None if given is None else ovczsl.Vocabulary.load(given)
    if table:
        counts = import_labels(store, table, words)
        common.say(
            f"Labels: {counts['added']:,} added, {counts['changed']:,} changed, {counts['taken back']:,} taken back."
        )
    elif words:
        Labels(store).remember_words(words)
    if out:
        common.say(f"Wrote {out}: the labels of {export_labels(store, out, overwrite):,} photos and things")
    else:
        with store.reading() as database:
            _print_summary(read_labels(database))


def _print_summary(labels: list["StoredLabel"]) -> None:
    things = sum(label.thing is not None for label in labels)
    common.say(f"Labelled photos: {len(labels) - things:,}. Labelled things: {things:,}.")
    counts = defaultdict[str, Counter[str]](Counter)
    for label in labels:
        for column, word in label.words.items():
            counts[column][word] += 1
    table = common.table("column", Column("labels", justify="right"), "words")
    for column, words in sorted(counts.items()):
        shown = [f"{word} {count:,}" for word, count in words.most_common(_WORDS_SHOWN)]
        if len(words) > _WORDS_SHOWN:
            shown.append(f"and {len(words) - _WORDS_SHOWN:,} more")
        table.add_row(column, f"{words.total():,}", ", ".join(shown))
    if counts:
        common.console().print(table)
