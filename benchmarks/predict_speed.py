"""Time and memory of predictions with 50 pairs, beside OpenVINO, hand-written torch and the transformers pipeline.

A photo takes one pass or two, so the times are also given for each set, and for a hard set with its own words.

It needs `pip install nncf`, which compresses the peer's weights. Arguments choose parts: calls, pipeline, processes.
"""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoProcessor, Pipeline, pipeline

import ovczsl
from benchmarks.binding import words_for
from benchmarks.common import (
    FIFTY_PAIRS,
    FIFTY_PAIRS_AS_FLAGS,
    median_seconds,
    photos_of_every_set,
    run_parts,
    run_python,
    seconds_in_turn,
)
from benchmarks.openvino_peer import fastest_peer
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.formats.folder.names import PINNED_REVISIONS

REVISION = PINNED_REVISIONS[DEFAULT_MODEL]
LABELS = [f"{attribute} {thing}" for attribute, thing in ovczsl.Vocabulary.load(FIFTY_PAIRS)]
PEERS = ("torch fp32", "OpenVINO")
PIPELINE_SCRIPT = f"""
import sys
from transformers import pipeline
classify = pipeline("zero-shot-image-classification", {DEFAULT_MODEL!r}, revision={REVISION!r}, device="cpu")
print(classify(sys.argv[1], candidate_labels={LABELS!r})[0])
"""


def hand_written_torch(classify: Pipeline) -> Callable[[Path], object]:
    """The best that a user could write: fp32, with the labels encoded once."""
    model = classify.model
    processor = AutoProcessor.from_pretrained(DEFAULT_MODEL, revision=REVISION)
    with torch.inference_mode():
        tokens = processor(text=LABELS, padding="max_length", max_length=64, return_tensors="pt")
        labels = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output)

    @torch.inference_mode()
    def predict(path: Path) -> object:
        pixels = processor(images=Image.open(path).convert("RGB"), return_tensors="pt")
        return (model.get_image_features(**pixels).pooler_output @ labels.T).topk(5)

    return predict


def photos_in_turn() -> list[Path]:
    """One of each data set, then the next of each."""
    return [photo.path for photos in zip(*photos_of_every_set(8).values(), strict=True) for photo in photos]


def open_pipeline() -> Pipeline:
    return pipeline("zero-shot-image-classification", DEFAULT_MODEL, revision=REVISION, device="cpu")


def print_ratios(title: str, name: str, times: dict[str, list[float]]) -> None:
    median, mean = (
        {rival: average(its) for rival, its in times.items()} for average in (statistics.median, statistics.mean)
    )
    ratios = ", ".join(
        f"{median[peer] / median[name]:.2f}x {peer} ({mean[peer] / mean[name]:.2f}x by means)" for peer in PEERS
    )
    print(f"  {title}: {1000 * median[name]:.0f} ms, {ratios}", flush=True)


def compare_warm_calls(_: Path) -> None:
    photos = photos_in_turn()
    classify = open_pipeline()
    model = ovczsl.Recognizer.load(device="cpu")
    peer = fastest_peer(classify.model, classify.image_processor, model.embed_texts(LABELS), photos[::4])
    rivals = {"torch fp32": hand_written_torch(classify), "OpenVINO": peer.predict}
    for precision in ["auto", "int8", "openvino"]:
        rivals[precision] = partial(
            ovczsl.Recognizer.load(device="cpu", precision=precision).predict, vocabulary=FIFTY_PAIRS
        )
    times = seconds_in_turn(rivals, photos)
    print(f"Warm time per image (auto is {model.precision})")
    for name in rivals:
        print_ratios(name, name, {rival: seconds[1:] for rival, seconds in times.items()})
    sets = photos_of_every_set(8)
    for number, name in enumerate(sets):
        its = {rival: seconds[number or len(sets) :: len(sets)] for rival, seconds in times.items()}
        print_ratios(f"auto on {name}", "auto", its)
    hard = {name: rivals[name] for name in PEERS} | {"auto": partial(model.predict, vocabulary=words_for("chop"))}
    times = seconds_in_turn(hard, [photo.path for photo in photos_of_every_set(17)["chop"]])
    print_ratios("auto on chop, with its own words", "auto", {rival: seconds[1:] for rival, seconds in times.items()})
    in_bulk = {"OpenVINO": peer.predict_many, "auto": lambda some: list(model.predict_many(some, FIFTY_PAIRS))}
    theirs, ours = median_seconds(in_bulk, [photos[:4], photos, photos]).values()
    print(f"Photos/s in bulk: OpenVINO {len(photos) / theirs:.1f}, ours {len(photos) / ours:.1f}, {theirs / ours:.2f}x")


def compare_pipeline(_: Path) -> None:
    photos = photos_in_turn()
    classify = open_pipeline()
    model = ovczsl.Recognizer.load(device="cpu")
    rivals = {
        "pipeline": lambda path: classify(str(path), candidate_labels=LABELS),
        "auto": partial(model.predict, vocabulary=FIFTY_PAIRS),
    }
    slow, fast = median_seconds(rivals, photos[:4]).values()
    print(f"Warm pipeline: {1000 * slow:.0f} ms against {1000 * fast:.0f} ms, {slow / fast:.1f}x")


def compare_processes(_: Path) -> None:
    photo = str(photos_in_turn()[0])
    commands = [
        ("-c", PIPELINE_SCRIPT, photo),
        ("-m", "ovczsl", "predict", photo, "--device=cpu", *FIFTY_PAIRS_AS_FLAGS),
    ]
    runs = [[run_python(*command) for command in commands] for _ in range(4)][1:]
    for field in ("seconds", "peak_megabytes"):
        theirs, ours = (statistics.median(getattr(run, field) for run in column) for column in zip(*runs, strict=True))
        print(f"Whole process, {field}: pipeline {theirs:.2f}, ovczsl {ours:.2f}, {theirs / ours:.1f}x")
    street = photos_of_every_set(8)["street"][0].path
    bound = run_python("-m", "ovczsl", "predict", street, "--device=cpu", *FIFTY_PAIRS_AS_FLAGS)
    print(f"With a photo that takes binding's pass: {bound.seconds:.2f} s, {bound.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    run_parts({"calls": compare_warm_calls, "pipeline": compare_pipeline, "processes": compare_processes})
