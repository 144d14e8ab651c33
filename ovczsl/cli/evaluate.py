"""`ovczsl evaluate`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_SHARE_RIGHT
from ovczsl.evaluation import summary
from ovczsl.progress import log


def evaluate(
    dataset: Annotated[
        Path | None, typer.Argument(help="A benchmark, a split, your own labelled photos, or a labelled collection.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="A model folder or name. Repeat it to compare models.")
    ] = None,
    scores: Annotated[list[Path] | None, typer.Option(help="An .npz score matrix. It can be repeated too.")] = None,
    phase: Annotated[str, typer.Option(help="val or test.")] = "test",
    open_world: Annotated[bool, typer.Option("--open-world", help="Let every attribute x object compete.")] = False,
    top_k: Annotated[int, typer.Option("--top-k", "-k", help="A hit has the true pair among this many.")] = 1,
    report: Annotated[Path | None, typer.Option(help="A folder for report.html, report.json and mistakes.csv.")] = None,
    as_json: common.AsJson = False,
    softmax: Annotated[
        float | None, typer.Option(help="Turn scores into probabilities at this temperature, as OV-CZSL does at 0.05.")
    ] = None,
    validation_bias: Annotated[bool, typer.Option(help="Also score the val photos, to choose a bias on them.")] = True,
    val_scores: Annotated[
        list[Path] | None, typer.Option(help="The val matrix that goes with each --scores, to choose a bias on.")
    ] = None,
    word_vectors: Annotated[Path | None, typer.Option(help="A file of word vectors to cluster the words by.")] = None,
    skip_bad_images: common.SkipBadImages = False,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    encoding: common.Encoding = "auto",
    detector: common.Detector = None,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Score every pair, even where predict would use EpiCA's shortlist.")
    ] = False,
    scenes: Annotated[
        bool, typer.Option("--scenes", help="Measure describe, on COCO JSON or a labels.csv with a row per thing.")
    ] = False,
    finder: Annotated[str, typer.Option(help="With --scenes: auto, detector or patches.")] = "auto",
    boxes_given: Annotated[
        bool, typer.Option("--boxes-given", help="With --scenes: find nothing, and score only the labelled boxes.")
    ] = False,
    group_columns: common.GroupColumns = None,
    share_right: Annotated[
        float, typer.Option(help="Find the scores from which this share of the answers is right.")
    ] = DEFAULT_SHARE_RIGHT,
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    groups: common.Groups = None,
    vocabulary: common.VocabularyFile = None,
) -> None:
    """Benchmark models on a data set, or anyone's score matrices, by the field's protocol."""
    if dataset is None and (models or not scores):
        raise ovczsl.OvczslError("Give a DATASET to evaluate a model on, or a matrix with --scores.")
    if val_scores and len(val_scores) != len(scores or []):
        raise ovczsl.OvczslError("Give one --val-scores for each --scores, in the same order.")
    if dataset is None and (attributes or objects or groups or vocabulary):
        raise ovczsl.OvczslError("A score matrix has its own words. Give a DATASET, or leave the words out.")
    from ovczsl.collection.store import is_collection
    from ovczsl.evaluation.api import asks_for_scenes
    from ovczsl.evaluation.report import NO_REPORT_OF_COLLECTION, prepare_folder
    from ovczsl.inputs.questions import check_finder

    of_collection = is_collection(dataset)
    if of_collection and report:
        raise ovczsl.OvczslError(NO_REPORT_OF_COLLECTION)
    if of_collection and scores:
        raise ovczsl.OvczslError("A collection and a score matrix have no figure in common. Evaluate one at a time.")
    if report is not None:
        prepare_folder(report)
    columns = common.typed_words(group_columns) if group_columns else None
    scenes = scenes or boxes_given or check_finder(finder) != "auto"
    of_scenes = scenes if of_collection else asks_for_scenes(dataset, scenes, columns, [scores])
    shared: dict[str, Any] = {"phase": phase, "open_world": open_world, "top_k": top_k, "softmax": softmax}
    shared["word_vectors"] = word_vectors
    evaluations = [
        ovczsl.evaluate_scores(file, val_scores=val_scores[number] if val_scores else None, **shared)
        for number, file in enumerate(scores or [])
    ]
    if dataset is not None:
        shared |= {"device": device, "precision": precision, "encoding": encoding, "skip_bad_images": skip_bad_images}
        shared |= {"validation_bias": validation_bias, "all_pairs": all_pairs, "share_right": share_right}
        shared |= {
            "scenes": of_scenes,
            "group_columns": columns,
            "detector": detector,
            "finder": finder,
            "boxes_given": boxes_given,
        }
        shared["vocabulary"] = common.read_words(attributes, objects, vocabulary, groups)
        chosen: list[str | None] = [*models] if models else [None]
        evaluations += [ovczsl.evaluate(dataset, model, **shared) for model in chosen]

    fields = [evaluation.to_dict() for evaluation in evaluations]
    if as_json:
        for one in fields:
            common.print_json(one)
    elif of_collection:
        _print_collections(fields)
    elif of_scenes:
        _print_scenes(fields)
    else:
        _print_table(fields)
    if report is not None:
        log.info(f"Wrote {ovczsl.write_report(evaluations, report)}")


def _print_collections(evaluations: list[summary.Fields]) -> None:
    for fields in evaluations:
        table = common.table(
            "%", "Right", f"Filled at {100 * fields['share_right']:g}%", "From score", "Of those, right"
        )
        for name, column in fields["columns"].items():
            promise = column["promise"]
            if promise["min_score"] is None:
                outlook = ["none", f"needs at least {promise['more_labels']:,} more labels"]
            else:
                right = summary.percent(promise["accuracy"], promise["interval"], digits=1)
                outlook = [summary.least_score(promise["min_score"]), right]
            shares = [summary.percent(share, digits=1) for share in (column["accuracy"], promise["share"])]
            table.add_row(name, *shares, *outlook)
        common.console().print(f"{fields['model']}: held-out answers, from {fields['labels']:,} labels", table)


def _print_scenes(evaluations: list[summary.Fields]) -> None:
    from ovczsl.evaluation.scene_report import figure_rows

    for fields in evaluations:
        table = common.table("%", *(Column(title, justify="right") for title in ("describe", "whole photo")))
        for row in figure_rows(fields):
            table.add_row(*row)
        common.console().print(f"{fields['model']}: {fields['things']:,} things in {fields['photos']:,} photos", table)


def _print_table(evaluations: list[summary.Fields]) -> None:
    console = common.console()
    for fields in evaluations:
        console.print(f"{fields['model']} ({summary.setting(fields)})", soft_wrap=True)
        for count, where in summary.headlines(fields):
            console.print(f"  {count} {where}", soft_wrap=True)
    table = common.table("% (95% interval)", *(Column(fields["model"], overflow="fold") for fields in evaluations))
    for title, rows in summary.sections(evaluations).items():
        table.add_row(title, style="bold")
        for label, cells in rows:
            table.add_row(f"  {label}", *cells)
    console.print(table)
