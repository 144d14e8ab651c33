"""The transformers pipeline of the default detector: its AP on the last coco photos, and its speed beside `describe`.

python -m benchmarks.detector_peer [accuracy] [speed]
"""

import io
import json
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import batched_nms

import ovczsl
from benchmarks.common import data_folder, median_seconds, run_parts, seconds_of
from ovczsl.defaults import DEFAULT_DETECTOR, DEFAULT_MODEL
from ovczsl.export.download import find_checkpoint
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES

Entry = dict[str, Any]

PHOTOS = 100
# The pipeline's own threshold, and one so low that it costs the peer no AP.
_THRESHOLDS = (0.1, 0.001)
_SAME_THING_IOU = 0.5
_GROUPS = {
    "colour": ["black", "white", "grey", "red", "orange", "yellow", "green", "blue", "pink", "brown"],
    "material": ["wooden", "metal", "plastic", "glass", "fabric", "leather", "ceramic", "paper"],
}


def open_pipeline(checkpoint: Path | None = None) -> Any:
    folder = checkpoint or find_checkpoint(DEFAULT_DETECTOR, DETECTOR_FAMILIES)
    return transformers.pipeline("zero-shot-object-detection", str(folder), device="cpu", dtype=torch.float32)


def prompts_of(kinds: Iterable[str]) -> list[str]:
    return [f"a photo of a {kind}" for kind in kinds]


@torch.inference_mode()
def detections(pipeline: Any, photo: Image.Image, labels: Sequence[str], threshold: float) -> list[Entry]:
    """What `pipeline(photo, labels, threshold=threshold)` gives, from one pass in place of one for each label."""
    tokens = pipeline.tokenizer(list(labels), padding=True, return_tensors="pt")
    outputs = pipeline.model(**tokens, **pipeline.image_processor(photo, return_tensors="pt"))
    shared = {"pred_boxes": outputs.pred_boxes, "target_size": torch.tensor([photo.size[::-1]], dtype=torch.int32)}
    each = [
        shared | {"candidate_label": label, "logits": outputs.logits[..., [number]]}
        for number, label in enumerate(labels)
    ]
    return list(pipeline.postprocess(each, threshold))


def suppressed(found: list[Entry]) -> list[Entry]:
    """The pipeline leaves overlapping boxes of one kind to its caller."""
    labels = sorted({one["label"] for one in found})
    boxes = torch.tensor([_edges(one) for one in found], dtype=torch.float32).reshape(-1, 4)
    scores = torch.tensor([one["score"] for one in found])
    kinds = torch.tensor([labels.index(one["label"]) for one in found])
    return [found[number] for number in batched_nms(boxes, scores, kinds, _SAME_THING_IOU)]


def coco_results(pipeline: Any, images: list[Entry]) -> list[Entry]:
    categories = _annotations()["categories"]
    labels = prompts_of(category["name"] for category in categories)
    ids = {label: category["id"] for label, category in zip(labels, categories, strict=True)}
    results = []
    for image in images:
        photo = Image.open(_path_of(image)).convert("RGB")
        for one in suppressed(detections(pipeline, photo, labels, min(_THRESHOLDS))):
            left, top, right, bottom = _edges(one)
            place = {"image_id": image["id"], "bbox": [left, top, right - left, bottom - top]}
            results.append(place | {"category_id": ids[one["label"]], "score": one["score"]})
    return results


def ap_at_half(results: list[Entry], images: list[Entry]) -> float:
    with redirect_stdout(io.StringIO()):
        truth = COCO(data_folder("coco") / "annotations.json")
        evaluation = COCOeval(truth, truth.loadRes([dict(one) for one in results]), "bbox")
        evaluation.params.imgIds = [image["id"] for image in images]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * float(evaluation.stats[1])


def accuracy(scratch: Path) -> None:
    images = _annotations()["images"][-PHOTOS:]
    results = coco_results(open_pipeline(), images)
    (scratch / "peer.json").write_text(json.dumps(results))
    for threshold in _THRESHOLDS:
        ap = ap_at_half([one for one in results if one["score"] > threshold], images)
        print(f"pipeline, {len(images)} photos, threshold {threshold}: AP {ap:.1f} at IoU 0.5")


class CropReader:
    """SigLIP 2 in torch. Its words are encoded beforehand, as those of `describe` are."""

    def __init__(self, checkpoint: Path) -> None:
        self._model = transformers.AutoModel.from_pretrained(checkpoint).requires_grad_(False)
        self._processor: Any = transformers.AutoImageProcessor.from_pretrained(checkpoint)
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self._words = {}
        for group, words in _GROUPS.items():
            ids = tokenizer(words, padding="max_length", max_length=64, return_tensors="pt")["input_ids"]
            self._words[group] = torch.nn.functional.normalize(self._model.get_text_features(ids).pooler_output)

    def best_words(self, photo: Image.Image, found: list[Entry]) -> dict[str, list[int]]:
        crops = [crop for one in found if min((crop := photo.crop(_edges(one))).size) > 1]
        if not crops:
            return {}
        vectors = self._model.get_image_features(**self._processor(crops, return_tensors="pt")).pooler_output
        return {group: (vectors @ words.T).argmax(dim=1).tolist() for group, words in self._words.items()}


def compare_speed(
    recognizer: ovczsl.Recognizer, pipeline: Any, reader: CropReader, kinds: list[str], paths: list[Path]
) -> None:
    """Each photo is new to both, because the detector keeps its answers for the last few."""
    words, labels = ovczsl.Vocabulary.load({"attributes": _GROUPS, "objects": kinds}), prompts_of(kinds)

    def peer(path: Path, is_one_pass: bool) -> object:
        photo = Image.open(path).convert("RGB")
        found = detections(pipeline, photo, labels, max(_THRESHOLDS)) if is_one_pass else pipeline(photo, labels)
        return reader.best_words(photo, suppressed(found))

    rivals = {
        "describe": lambda path: recognizer.describe(path, words),
        "one torch pass for all labels, then crops": lambda path: peer(path, True),
    }
    seconds = median_seconds(rivals, paths)
    # It runs the model once for each label, so one photo is enough. The runs above have warmed its model up.
    seconds["the pipeline, then crops"] = seconds_of(peer, paths[-1], False)
    for name, taken in seconds.items():
        print(f"{name}: {taken:.2f} s a photo, {taken / seconds['describe']:.1f} times that of describe")


def speed(_scratch: Path) -> None:
    annotations = _annotations()
    kinds = [category["name"] for category in annotations["categories"]]
    paths = list(map(_path_of, annotations["images"][-8:]))
    compare_speed(ovczsl.Recognizer.load(), open_pipeline(), CropReader(find_checkpoint(DEFAULT_MODEL)), kinds, paths)


def _annotations() -> Entry:
    return dict(json.loads((data_folder("coco") / "annotations.json").read_bytes()))


def _path_of(image: Entry) -> Path:
    return data_folder("coco") / "images" / Path(image["file_name"]).name


def _edges(detection: Entry) -> tuple[int, int, int, int]:
    box = detection["box"]
    return box["xmin"], box["ymin"], box["xmax"], box["ymax"]


if __name__ == "__main__":
    run_parts({"accuracy": accuracy, "speed": speed})
