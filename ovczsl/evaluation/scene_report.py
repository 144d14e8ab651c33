"""The figures of `evaluate --scenes` as a table, and as a page that draws the mistakes."""

from functools import partial

from ovczsl.evaluation.scenes import Fields
from ovczsl.evaluation.summary import percent, threshold_rows, threshold_title
from ovczsl.pages import render, thumbnail
from ovczsl.scenes.drawing import draw_boxes

_FIGURES = {
    "ap50": "Boxes found: AP at IoU 0.5",
    "ap": "  AP at IoU 0.5 to 0.95",
    "boxed": "  labelled things boxed at the default min_score",
    "box_precision": "  of the things found there, right",
    "calibration_error": "  calibration error of the score",
    "presence_map": "Which objects are there: mAP",
    "presence_f1": "  F1 at the default min_score",
    "presence_best_f1": "  F1 at the best threshold",
    "attribute_accuracy": "Attribute, given the object: accuracy",
    "attribute_mean_accuracy": "  mean over the attributes",
    "good_boxes": "Box, given the object: IoU of 0.5 or more",
    "mean_iou": "  mean IoU",
}
_SIDE = 420


def figure_rows(fields: Fields) -> list[tuple[str, ...]]:
    ways = fields["describe"], fields["whole_photo"]
    measured = _FIGURES if fields["finder"] else {}
    titles = {name: title for name, title in measured.items() if any(way[name] is not None for way in ways)}
    rows = [(title, *(percent(way[name], digits=1) for way in ways)) for name, title in titles.items()]
    if given := ways[0]["boxes_given"]:
        rows.append(("Attribute, given the object and its box", "", ""))
    for group, own in given.items():
        for name, title in [("accuracy", f"  {group}, {own['things']:,} things: accuracy"), ("map", "    mAP")]:
            rows.append((title, *(percent(way["boxes_given"][group][name], digits=1) for way in ways)))
    thresholds = [way["thresholds"] for way in ways]
    if len(groups := thresholds[0]["groups"]) > 1 and measured:
        rows.append(("Accuracy in each group", "", ""))
        rows += [(f"  {n}", *(percent(one["groups"][n]["accuracy"], digits=1) for one in thresholds)) for n in groups]
    if groups:
        rows.append((f"{threshold_title(thresholds[0])}, given the object", "", ""))
    cells = [threshold_rows(one["groups"]) for one in thresholds]
    return rows + [(f"  {name}", a, b) for (name, a), (_, b) in zip(*cells, strict=True)]


def render_scenes(evaluations: list[Fields]) -> bytes:
    filters: Fields = {"figure_rows": figure_rows, "drawn": _drawn}
    return render("ovczsl.evaluation", "scene_report.html", filters, evaluations=evaluations)


def _drawn(path: str, things: list[Fields]) -> str | None:
    labelled = [(thing["box"], thing["label"]) for thing in things if thing["box"]]
    return thumbnail(path, _SIDE, partial(draw_boxes, labelled=labelled))
