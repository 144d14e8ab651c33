"""`ovczsl evaluate`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_MODEL, DEFAULT_SHARE_RIGHT
from ovczsl.evaluation import summary
from ovczsl.progress import log


def evaluate(
    dataset: Annotated[Path | None, typer.Argument(help="A benchmark, a split, or your own labelled photos.")] = None,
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
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Score every pair, even where predict would use EpiCA's shortlist.")
    ] = False,
    scenes: Annotated[
        bool, typer.Option("--scenes", help="Measure describe, on a labels.csv with a row per thing.")
    ] = False,
    group_columns: common.GroupColumns = None,
    share_right: Annotated[
        float, typer.Option(help="Find the scores from which this share of the answers is right.")
    ] = DEFAULT_SHARE_RIGHT,
) -> None:
    """Benchmark models on a data set, or anyone's score matrices, by the field's protocol."""
    if dataset is None and (models or not scores):
        raise ovczsl.OvczslError("Give a DATASET to evaluate a model on, or a matrix with --scores.")
    if val_scores and len(val_scores) != len(scores or []):
        raise ovczsl.OvczslError("Give one --val-scores for each --scores, in the same order.")
    if report is not None:
        _make_folder(report)
    from ovczsl.inputs.data.scenes import has_groups

    of_models: dict[str, Any] = {"device": device, "precision": precision, "encoding": encoding}
    of_models |= {"share_right": share_right, "skip_bad_images": skip_bad_images}
    if scenes or group_columns or (dataset and has_groups(dataset)):
        if dataset is None or top_k != 1 or any([scores, val_scores, open_world, softmax, word_vectors, all_pairs]):
            raise ovczsl.OvczslError(
                "--scenes takes a DATASET and models, and no setting of the pair protocol. Leave those out."
            )
        asked = of_models | {"group_columns": common.typed_words(group_columns)}
        return _evaluate_scenes(dataset, models or [DEFAULT_MODEL], phase, asked, report, as_json)
    shared: dict[str, Any] = {"phase": phase, "open_world": open_world, "top_k": top_k, "softmax": softmax}
    shared["word_vectors"] = word_vectors
    evaluations = [
        ovczsl.evaluate_scores(file, val_scores=val_scores[number] if val_scores else None, **shared)
        for number, file in enumerate(scores or [])
    ]
    if dataset is not None:
        shared |= of_models | {"validation_bias": validation_bias, "all_pairs": all_pairs}
        evaluations += [ovczsl.evaluate(dataset, model, **shared) for model in models or [DEFAULT_MODEL]]

    fields = [evaluation.to_dict() for evaluation in evaluations]
    if as_json:
        for one in fields:
            common.print_json(one)
    else:
        _print_table(fields)
    if report is not None:
        log.info(f"Wrote {ovczsl.write_report(evaluations, report)}")


def _evaluate_scenes(
    dataset: Path, models: list[str], phase: str, asked: dict[str, Any], report: Path | None, as_json: bool
) -> None:
    from ovczsl.evaluation.scene_report import figure_rows, write_scene_report
    from ovczsl.evaluation.scenes import evaluate_scenes

    evaluations = [evaluate_scenes(dataset, model, phase.strip().lower(), **asked) for model in models]
    for fields in evaluations:
        for warning in fields["warnings"]:
            log.warning(f"{warning}")
        if as_json:
            common.print_json(fields)
            continue
        table = common.table("%", *(Column(title, justify="right") for title in ("describe", "whole photo")))
        for row in figure_rows(fields):
            table.add_row(*row)
        common.console().print(f"{fields['model']}: {fields['things']:,} things in {fields['photos']:,} photos", table)
    if report is not None:
        log.info(f"Wrote {write_scene_report(evaluations, report)}")


def _make_folder(folder: Path) -> None:
    """Done first, so that a bad path does not come to light after a long run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ovczsl.OvczslError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error


def _print_table(evaluations: list[summary.Fields]) -> None:
    console = common.console()
    for fields in evaluations:
        console.print(f"{fields['model']}: {summary.headline(fields)} ({summary.setting(fields)})", soft_wrap=True)
    table = common.table("% (95% interval)", *(Column(fields["model"], overflow="fold") for fields in evaluations))
    for title, rows in summary.sections(evaluations).items():
        table.add_row(title, style="bold")
        for label, cells in rows:
            table.add_row(f"  {label}", *cells)
    console.print(table)
