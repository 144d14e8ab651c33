"""Time and memory of one prediction with 50 pairs, beside the transformers pipeline and hand-written torch."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from common import FIFTY_PAIRS, labelled_photos, median_seconds, print_machine, run_python
from PIL import Image
from transformers import AutoProcessor, Pipeline, pipeline

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.folder.names import PINNED_REVISIONS

REVISION = PINNED_REVISIONS[DEFAULT_MODEL]
LABELS = [f"{attribute} {thing}" for attribute, thing in ovczsl.Vocabulary.load(FIFTY_PAIRS)]
PIPELINE_SCRIPT = f"""
import sys
from transformers import pipeline
classify = pipeline("zero-shot-image-classification", {DEFAULT_MODEL!r}, revision={REVISION!r}, device="cpu")
print(classify(sys.argv[1], candidate_labels={LABELS!r})[0])
"""


def hand_written_torch(classify: Pipeline) -> Callable[[Path], object]:
    """The best that a user could write: fp32, with the labels encoded once."""
    model, processor = classify.model, AutoProcessor.from_pretrained(DEFAULT_MODEL, revision=REVISION)
    with torch.inference_mode():
        tokens = processor(text=LABELS, padding="max_length", max_length=64, return_tensors="pt")
        labels = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output)

    @torch.inference_mode()
    def predict(path: Path) -> object:
        pixels = processor(images=Image.open(path).convert("RGB"), return_tensors="pt")
        return (model.get_image_features(**pixels).pooler_output @ labels.T).topk(5)

    return predict


def compare_warm_calls(photos: list[Path]) -> None:
    classify = pipeline("zero-shot-image-classification", DEFAULT_MODEL, revision=REVISION, device="cpu")
    chosen = ovczsl.Recognizer.load(device="cpu").precision
    rivals = {"torch fp32": hand_written_torch(classify)}
    for precision in ["auto", "int8", "int8-block", "fp32"]:
        rivals[precision] = partial(
            ovczsl.Recognizer.load(device="cpu", precision=precision).predict, vocabulary=FIFTY_PAIRS
        )
    times = median_seconds(rivals, photos)
    print(f"Warm time per image (auto is {chosen})")
    for name, seconds in times.items():
        print(f"  {name}: {1000 * seconds:.0f} ms, {times['torch fp32'] / seconds:.2f}x torch fp32")
    rivals = {"pipeline": lambda path: classify(str(path), candidate_labels=LABELS), "auto": rivals["auto"]}
    slow, fast = median_seconds(rivals, photos[:8]).values()
    print(f"  pipeline: {1000 * slow:.0f} ms against {1000 * fast:.0f} ms, {slow / fast:.1f}x")


def compare_processes(photo: Path) -> None:
    words = ["-a", ",".join(FIFTY_PAIRS["attributes"]), "-o", ",".join(FIFTY_PAIRS["objects"])]
    commands = [("-c", PIPELINE_SCRIPT, photo), ("-m", "ovczsl", "predict", photo, "--device", "cpu", *words)]
    runs = [[run_python(*command) for command in commands] for _ in range(4)][1:]
    for field in ("seconds", "peak_megabytes"):
        theirs, ours = (statistics.median(getattr(run, field) for run in column) for column in zip(*runs, strict=True))
        print(f"Whole process, {field}: pipeline {theirs:.2f}, ovczsl {ours:.2f}, {theirs / ours:.1f}x")


if __name__ == "__main__":
    print_machine()
    paths = [photo.path for photo in labelled_photos("fruit")[:41]]
    compare_warm_calls(paths)
    compare_processes(paths[0])
