"""`benchmark`: train and score each method, and write the table."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovczsl.benchmarking.comparison import Row, figures_of
from ovczsl.benchmarking.entries import Entry, read_entries
from ovczsl.benchmarking.folder import check_may_write, claimed, write_tables
from ovczsl.benchmarking.published import recognise
from ovczsl.benchmarking.scoring import Bench
from ovczsl.benchmarking.tables import Results
from ovczsl.errors import OvczslError, message_of
from ovczsl.evaluation.score_files import open_scores
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.model.options import LoadOptions
from ovczsl.progress import for_terminal, log
from ovczsl.runs.recipe import Recipe
from ovczsl.runs.recipe_files import flattened, given_settings
from ovczsl.scoring.ranking import check_top_k


@dataclass(frozen=True)
class Protocol:
    seeds: int = 3
    phase: str = "test"
    open_world: bool = False
    top_k: int = 1


def benchmark(
    dataset: Path,
    methods: Sequence[str],
    out: Path,
    protocol: Protocol,
    *,
    backbone: str | None = None,
    transductive: bool = False,
    settings: Sequence[str] = (),
    skip_bad_images: bool = False,
    device: str = "auto",
) -> Results:
    check_top_k(protocol.top_k)
    if protocol.phase not in {"val", "test"}:
        raise OvczslError(f"Unknown phase {protocol.phase!r}. Use val or test.")
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise OvczslError("A benchmark runs in one process. Start it without torchrun.")
    typed = flattened(given_settings(None, settings))
    if fixed := typed.keys() & {"method", "seed"}:
        raise OvczslError(f"--set cannot give {' or '.join(sorted(fixed))} here. Use --methods and --seeds.")
    flags = {
        "images.backbone": backbone,
        "open_world": protocol.open_world or None,
        "top_k": protocol.top_k if protocol.top_k > 1 else None,
        "transductive.enabled": transductive or None,
    }
    entries = read_entries(methods, given_settings(None, flags, typed))
    rows = [Row(for_terminal(entry.name)) for entry in entries]
    recipes = [_recipe_of(entry, row, protocol, list(typed)) for entry, row in zip(entries, rows, strict=True)]
    _check_some_run(rows)
    able = [(entry, row, recipe) for entry, row, recipe in zip(entries, rows, recipes, strict=True) if recipe]
    if unused := [key for key in typed if not any(entry.uses(key) for entry, _, _ in able)]:
        raise OvczslError(f"None of these methods uses {', '.join(unused)}. Leave that out.")

    dataset, out = dataset.expanduser(), out.expanduser()
    check_may_write(out)
    val_photos = typed.get("images.val_photos", 0)
    bench = Bench(dataset, protocol.phase, protocol.open_world, val_photos, LoadOptions(device), skip_bad_images)
    with claimed(out):
        for entry, row, recipe in able:
            try:
                _fill(row, bench, out, recipe, entry.is_untaught, protocol)
            except OvczslError as error:
                _refuse(row, error)
        _check_some_run(rows)
        notes = _add_published([(row, recipe) for _, row, recipe in able if row.figures], bench, protocol)
        results = Results(_title(dataset, bench, protocol), rows, _notes(rows, protocol) + notes)
        write_tables(out, results.files())
    return results


def _recipe_of(entry: Entry, row: Row, protocol: Protocol, typed: list[str]) -> Recipe | None:
    try:
        recipe = entry.recipe()
    except OvczslError as error:
        _refuse(row, error)
        return None
    row.backbone = Path(recipe.images.backbone).name
    row.is_transductive = recipe.transductive.enabled
    if recipe.images.photos_per_pair:
        row.caveats.append(f"Training was capped at {recipe.images.photos_per_pair:,} photos a pair.")
    if recipe.images.val_photos:
        row.caveats.append(f"Validation was capped at {recipe.images.val_photos:,} photos.")
    if not entry.is_untaught and (unused := [key for key in typed if not entry.uses(key)]):
        row.caveats.append(f"The method has no use for {', '.join(unused)}.")
    if recipe.transductive.enabled and recipe.transductive.photos == "test":
        unlabelled = recipe.transductive.model_copy(update={"photos": protocol.phase})
        return recipe.model_copy(update={"transductive": unlabelled})
    return recipe


def _fill(row: Row, bench: Bench, out: Path, recipe: Recipe, is_untaught: bool, protocol: Protocol) -> None:
    places = []
    seeds = []
    titles: Counter[str] = Counter()
    for seed in range(1 if is_untaught else protocol.seeds):
        seeded = recipe.model_copy(update={"seed": seed})
        places.append(bench.place_of(seeded, is_untaught))
        path = out / places[-1]
        log.info(f"{row.name}, seed {seed}" + (": scored before" if path.exists() else ""))
        if not path.exists():
            bench.score(seeded, is_untaught, path)
        with open_scores(path, protocol.phase, protocol.open_world) as (pair_columns, labels, chunks):
            seeds.append(collect_top_scores(chunks, labels, pair_columns, protocol.top_k))
        with np.load(path) as arrays:
            titles[str(arrays["training"])] += 1
    if recipe.nel.enabled or recipe.transductive.enabled:
        row.caveats += [f"{count} of {len(seeds)} runs ended as {title}." for title, count in titles.items()]
    # A model that gives many pairs one score would look better than it is.
    if tied := max(int(one.tied().sum()) for one in seeds):
        row.caveats.append(f"In up to {tied:,} photos the true pair ties with a wrong one, and counts as right.")
    row.files = [place.as_posix() for place in places]
    row.figures = figures_of(seeds)


def _refuse(row: Row, error: OvczslError) -> None:
    row.refusal = " ".join(message_of(error).split())
    log.warning(f"Leaving out {row.name}. {row.refusal}")


def _check_some_run(rows: list[Row]) -> None:
    if all(row.refusal for row in rows):
        raise OvczslError("\n".join(["None of the methods can run.", *(f"{row.name}: {row.refusal}" for row in rows)]))


def _title(dataset: Path, bench: Bench, protocol: Protocol) -> str:
    world = "open" if protocol.open_world else "closed"
    name = for_terminal(dataset.resolve().name)
    return f"{name}: {len(bench.photos):,} {protocol.phase} photos, {world} world, top-{protocol.top_k}"


def _notes(rows: list[Row], protocol: Protocol) -> list[str]:
    seeds = "from one seed" if protocol.seeds == 1 else f"as the mean ± standard deviation of {protocol.seeds} seeds"
    names: dict[str, list[str]] = {}
    for row in rows:
        for note in [row.refusal] if row.refusal else row.caveats:
            names.setdefault(note, []).append(row.name)
    notes = [f"{', '.join(some)}: {note}" for note, some in names.items()]
    if any(row.is_transductive and row.figures for row in rows):
        notes.append("A transductive row may learn from unlabelled photos, so compare it only with others that do.")
    return [f"Figures are per cent, {seeds}.", *notes]


def _add_published(rows: list[tuple[Row, Recipe]], bench: Bench, protocol: Protocol) -> list[str]:
    """Returns the notes that go with them."""
    split = recognise(bench.dataset)
    if split is None or protocol.phase != "test" or protocol.open_world:
        return []
    sources: dict[str, None] = {}
    for row, recipe in rows:
        row.published, source = split.figures_for(recipe, protocol.top_k)
        if row.published:
            sources[source] = None
    said = f"In brackets are the published figures for {split.name}, with ResNet-18 and all training photos."
    return [f"{said} {split.caveat}".strip(), *(f"Source: {source}." for source in sources)] if sources else []
