"""`evaluate` for a model and a data set, and `evaluate_scores` for a score matrix."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ovczsl.data.checks import review
from ovczsl.data.dataset import name_and_count
from ovczsl.data.layouts import load_dataset
from ovczsl.data.word_vectors import read_word_vectors
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.evaluation import metrics
from ovczsl.evaluation.clusters import WordSpace, cluster_accuracy
from ovczsl.evaluation.confidence import Confidence
from ovczsl.evaluation.model_scores import embed_photos, readable_digests, scorer_of, vocabulary_of
from ovczsl.evaluation.protocol import Protocol, Scores
from ovczsl.evaluation.score_files import ScoreSource, open_scores
from ovczsl.evaluation.standings import Standings, find_standings
from ovczsl.inference.engine import Engine, check_top_k
from ovczsl.inference.store import ModelName
from ovczsl.progress import note
from ovczsl.version import __version__

FORMAT_VERSION = 1
_MISTAKES_KEPT = 24
# The paper's threshold is for GloVe. A text encoder's vectors all point one way, and are less alike once centred.
_STATIC_THRESHOLD, _ENCODER_THRESHOLD = 0.4, 0.1

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The four headline figures of the binned curve, as fractions or None if undefined. `to_dict` has everything."""

    auc: float | None
    best_seen: float | None
    best_unseen: float | None
    best_hm: float | None
    _fields: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, the same as the command line prints."""
        return deepcopy(self._fields)

    def __repr__(self) -> str:
        return f"<Evaluation of {self._fields['model']}: auc={self.auc}, best_hm={self.best_hm}>"


def evaluate(
    dataset: FilePath,
    model: ModelName = DEFAULT_MODEL,
    *,
    phase: str = "test",
    open_world: bool = False,
    top_k: int = 1,
    softmax: float | None = None,
    validation_bias: bool = True,
    word_vectors: FilePath | None = None,
    skip_bad_images: bool = False,
    device: str = "auto",
    precision: str = "auto",
    encoding: str = "auto",
) -> Evaluation:
    """Benchmark a model on a data set. The arguments are the flags of `ovczsl evaluate`."""
    settings = _checked_settings(phase, open_world, top_k, softmax)
    data = load_dataset(dataset)
    scored = phase if data.listed else None
    phases = [scored, "val"] if scored == "test" and validation_bias and data.photos_of("val") else [scored]
    protocol, _ = Protocol.of_dataset(data, scored, open_world)
    vocabulary = vocabulary_of(data, open_world)
    warnings: list[str] = []
    space = _static_space(word_vectors, protocol, warnings)

    needed = {photo.path for photo in data.photos if photo.phase in phases}
    digests = readable_digests(needed)
    warnings += review(data, needed - digests.keys(), skip_bad_images)
    usable = {name: [photo.path for photo in data.photos_of(name) if photo.path in digests] for name in phases}
    if not usable[scored]:
        raise DatasetError(f"{dataset} has no readable {scored or 'labelled'} photos. Add some, or change the phase.")

    engine = Engine(model, device, precision, encoding)
    score = scorer_of(engine, vocabulary)

    def standings_of(name: str | None, watch: Callable[[Iterator[Scores]], Iterator[Scores]] = iter) -> Standings:
        protocol, labels = Protocol.of_dataset(data, name, open_world)
        labels = labels[[photo.path in digests for photo in data.photos_of(name)]]
        images = embed_photos(engine, [(path, digests[path]) for path in usable[name]])
        return find_standings(_transformed(watch(score(images)), softmax), labels, protocol, top_k)

    confidence = Confidence(protocol, engine.manifest.calibration.logit_scale)
    standings = standings_of(scored, confidence.watching)
    validation = [standings_of(name) for name in phases[1:] if usable[name]]
    source = {"model": str(model), "dataset": str(dataset), **settings, "phase": scored}
    source |= {"precision": engine.precision, "encoding": engine.encoding, "provenance": engine.manifest.provenance}
    source["calibration_error"] = confidence.error(standings.labels)
    paths = list(map(str, usable[scored]))
    return _assemble(source, standings, validation, space or _encoder_space(engine, protocol), paths, warnings)


def evaluate_scores(
    scores: ScoreSource,
    *,
    phase: str = "test",
    open_world: bool = False,
    top_k: int = 1,
    softmax: float | None = None,
    val_scores: ScoreSource | None = None,
    word_vectors: FilePath | None = None,
) -> Evaluation:
    """Benchmark a score matrix, given as an .npz file or as a mapping of its arrays."""
    settings = _checked_settings(phase, open_world, top_k, softmax)

    def standings_of(source: ScoreSource, name: str) -> Standings:
        with open_scores(source, name, open_world) as (protocol, labels, chunks):
            return find_standings(_transformed(chunks, softmax), labels, protocol, top_k)

    standings = standings_of(scores, phase)
    validation = [] if val_scores is None else [standings_of(val_scores, "val")]
    warnings: list[str] = []
    space = _static_space(word_vectors, standings.protocol, warnings)
    source = {"model": "scores" if isinstance(scores, Mapping) else str(scores), "dataset": None, **settings}
    source |= dict.fromkeys(["precision", "encoding", "provenance", "calibration_error"])
    return _assemble(source, standings, validation, space, None, warnings)


def _checked_settings(phase: str, open_world: bool, top_k: int, softmax: float | None) -> dict[str, Any]:
    check_top_k(top_k)
    if phase not in {"val", "test"}:
        raise OvczslError(f"Unknown phase {phase!r}. Use val or test.")
    if softmax is not None and not 0 < softmax < math.inf:
        raise OvczslError(f"The softmax temperature is {softmax!r}. Give a number above 0, such as 0.05.")
    return {"phase": phase, "open_world": bool(open_world), "top_k": int(top_k), "softmax": softmax}


def _transformed(chunks: Iterable[Scores], temperature: float | None) -> Iterator[Scores]:
    """The OV-CZSL release moves its bias over probabilities, which gives another curve than raw scores do."""
    for chunk in chunks:
        if temperature is None or not np.isfinite(chunk).all():
            yield chunk
        else:
            weights = np.exp((chunk - chunk.max(axis=1, keepdims=True)) / np.float32(temperature))
            yield weights / weights.sum(axis=1, keepdims=True)


def _static_space(path: FilePath | None, protocol: Protocol, warnings: list[str]) -> WordSpace | None:
    if path is None:
        return None
    names = {*protocol.attributes, *protocol.objects}
    vectors = read_word_vectors(Path(path), names)
    _warn(warnings, name_and_count("Words left out of the clusters for lack of a vector", names - vectors.keys()))
    attributes, objects = (
        {w: vectors[w] for w in words if w in vectors} for words in (protocol.attributes, protocol.objects)
    )
    return WordSpace(attributes, objects, _STATIC_THRESHOLD, str(path))


def _encoder_space(engine: Engine, protocol: Protocol) -> WordSpace:
    def centred(words: list[str]) -> dict[str, Scores]:
        vectors = engine.word_vectors(words)
        return dict(zip(words, vectors - vectors.mean(axis=0), strict=True))

    return WordSpace(
        centred(protocol.attributes), centred(protocol.objects), _ENCODER_THRESHOLD, "the model's text encoder"
    )


def _warn(warnings: list[str], messages: list[str]) -> None:
    for message in messages:
        note(f"Warning: {message}")
    warnings += messages


def _assemble(
    source: dict[str, Any],
    standings: Standings,
    validation: list[Standings],
    space: WordSpace | None,
    paths: list[str] | None,
    warnings: list[str],
) -> Evaluation:
    protocol, bias = standings.protocol, metrics.best_bias(standings)
    _warn(warnings, metrics.caveats(standings))
    figures, predictions = metrics.compute_metrics(standings), standings.predictions(bias)
    fields = {
        "format_version": FORMAT_VERSION,
        "ovczsl": __version__,
        **source,
        "images": len(standings.labels),
        "candidate_pairs": int(protocol.candidates.sum()),
        **figures,
        "intervals": metrics.confidence_intervals(standings),
        "at_validation_bias": metrics.accuracy_at_validation_bias(standings, *validation) if validation else None,
        "clusters": cluster_accuracy(standings, bias, space) if space else None,
        "confusions": metrics.confusions(standings, bias),
        "worst_mistakes": [
            {
                "row": int(row),
                "image": paths[row] if paths else None,
                "true": " ".join(protocol.name_of(standings.labels[row])),
                "predicted": " ".join(protocol.name_of(predictions[row])),
            }
            for row in metrics.worst_mistakes(standings, bias, _MISTAKES_KEPT)
        ],
        "warnings": warnings,
    }
    return Evaluation(figures["auc"], figures["best_seen"], figures["best_unseen"], figures["best_hm"], fields)
