"""`ovczsl split`"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column

from ovczsl.cli import common
from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import GROUPS, PHASES, Dataset, name_and_count

_MEANINGS = ("seen pair", "new pair of seen words", "new attribute", "new object", "both words new")


def split(
    dataset: Annotated[Path, typer.Argument(help="A benchmark, or your own labelled photos.")],
    out: Annotated[Path, typer.Option(help="The folder to write. It is then a DATASET itself.")],
    open_vocabulary: Annotated[
        bool, typer.Option("--open-vocabulary", help="Keep whole words out of training, not just pairs.")
    ] = False,
    conventional: Annotated[
        bool, typer.Option("--conventional", help="Keep a split's seen pairs, and test on unseen pairs alone.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The same seed and photos give the same split.")] = 0,
    group_columns: common.GroupColumns = None,
    skip_bad_images: common.SkipBadImages = False,
) -> None:
    """Split a data set into train, val and test, with pairs or words that training never sees."""
    from ovczsl.files import new_folder
    from ovczsl.inputs.data.checks import review
    from ovczsl.inputs.data.scenes import lists_things
    from ovczsl.inputs.data.split_folder import write_split
    from ovczsl.inputs.data.splitting import conventional_split, open_vocabulary_split, standard_split
    from ovczsl.inputs.data.splitting_things import split_things

    if conventional and open_vocabulary:
        raise DatasetError("--conventional keeps the pairs of a split that exists. Leave out --open-vocabulary.")
    kind, make = ("open-vocabulary", open_vocabulary_split) if open_vocabulary else ("standard", standard_split)
    kind = "conventional" if conventional else kind
    dataset = dataset.expanduser()
    with new_folder(out) as staging:
        if group_columns is not None or lists_things(dataset):
            columns = common.typed_words(group_columns)
            made, duplicates = split_things(dataset, columns, staging, kind, seed, skip_bad_images)
        else:
            pooled, duplicates = _pooled_photos(dataset, skip_bad_images)
            made = conventional_split(pooled, duplicates) if conventional else make(pooled, seed, duplicates)
            review(made, bad=(), skip_bad_images=False)
            write_split(made, staging, kind, seed)
    _print_table(made)
    if duplicates:
        common.say(f"Groups of near-duplicates, each kept on one side: {len(duplicates):,}")
    common.say(f"Wrote {out}")


def _pooled_photos(source: Path, skip_bad_images: bool) -> tuple[Dataset, list[list[Path]]]:
    """The readable photos, and the groups of near-duplicates among them."""
    from ovczsl.inputs.data.checks import review
    from ovczsl.inputs.data.layouts import load_dataset
    from ovczsl.inputs.images.duplicates import find_duplicates, sketches_of

    dataset = load_dataset(source)
    uses = Counter(photo.path.resolve() for photo in dataset.photos)
    for problem in name_and_count("Photos listed more than once", [path for path, count in uses.items() if count > 1]):
        raise DatasetError(f"{problem}. They could land in both train and test. Keep one row for each.")
    sketches = sketches_of([photo.path for photo in dataset.photos])
    bad = {photo.path for photo in dataset.photos} - sketches.keys()
    pooled = replace(dataset, photos=[photo._replace(phase=None) for photo in dataset.photos])
    review(pooled, bad, skip_bad_images)
    readable = [photo for photo in pooled.photos if photo.path in sketches]
    return Dataset(dataset.root, readable, dataset.listed), find_duplicates(sketches)


def _print_table(made: Dataset) -> None:
    # A photo of a table with groups is listed once for each of its pairs.
    counted = {
        (photo.path, photo.phase, group) for photo in made.photos for group in (made.group_of(photo.pair), "all")
    }
    photos = Counter((phase, group) for _, phase, group in counted)
    pairs = Counter((phase, made.group_of(pair)) for phase in PHASES for pair in made.listed[phase])
    table = common.table("pairs / photos", *(Column(phase, justify="right") for phase in PHASES))
    for group, meaning in zip(GROUPS, _MEANINGS, strict=True):
        if any(pairs[phase, group] for phase in PHASES):
            table.add_row(
                f"{group:<6} {meaning}", *(f"{pairs[phase, group]:,} / {photos[phase, group]:,}" for phase in PHASES)
            )
    table.add_row("all", *(f"{len(made.listed[phase]):,} / {photos[phase, 'all']:,}" for phase in PHASES))
    console = common.console()
    console.print(table)
    for kind, words, seen in [
        ("attributes", made.attributes, made.seen_attributes),
        ("objects", made.objects, made.seen_objects),
    ]:
        console.print(f"Seen {kind}: {len(seen):,}", *name_and_count("unseen", set(words) - seen), sep="; ")
