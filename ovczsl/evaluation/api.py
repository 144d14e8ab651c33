"""`evaluate` for a model and a data set, and `evaluate_scores` for a score matrix."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ovczsl.arrays import Scores
from ovczsl.collection.store import is_collection
from ovczsl.defaults import DEFAULT_MODEL, DEFAULT_SHARE_RIGHT
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.embeddings.texts import encode_words
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.evaluation import metrics
from ovczsl.evaluation.clusters import WordSpace, cluster_accuracy
from ovczsl.evaluation.confidence import Confidence
from ovczsl.evaluation.labelled_collection import evaluate_collection
from ovczsl.evaluation.model_scores import readable_digests, score_chunks, vocabulary_of, with_unlisted_last
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.scenes import evaluate_scenes
from ovczsl.evaluation.score_files import ScoreSource, open_scores
from ovczsl.evaluation.thresholds import missing_words, thresholds_in_use
from ovczsl.evaluation.top_scores import TopScores, collect_top_scores
from ovczsl.formats.folder.names import ModelName
from ovczsl.formats.folder.trained_photos import trained_warnings
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import has_groups
from ovczsl.inputs.data.word_vectors import read_word_vectors
from ovczsl.inputs.questions import check_accuracy, check_finder
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, VocabularySource, load_vocabulary
from ovczsl.inputs.vocabulary.word_lists import as_list
from ovczsl.model.model import Model
from ovczsl.model.options import LoadKeywords, LoadOptions
from ovczsl.progress import log
from ovczsl.scoring.ranking import check_top_k
from ovczsl.version import __version__

FORMAT_VERSION = 1
_MISTAKES_KEPT = 24
# The paper's threshold is for GloVe. A text encoder's vectors all point one way, and are less alike once centred.
_STATIC_THRESHOLD = 0.4
_ENCODER_THRESHOLD = 0.1

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The headline figures of the binned curve, as fractions or None if undefined, as for scenes and collections.

    >>> ovczsl.evaluate("my-photos").auc is None  # These photos are not split into seen and unseen pairs.
    True
    """

    auc: float | None
    best_seen: float | None
    best_unseen: float | None
    best_hm: float | None
    _fields: dict[str, Any] = field(default_factory=dict)
    _mistakes: list[dict[str, Any]] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in the JSON form that the command line prints.

        >>> ovczsl.evaluate("my-photos").to_dict()["at_bias_0"]
        {'pair': ..., 'attr': ..., 'obj': ...}
        """
        return deepcopy(self._fields)

    def __repr__(self) -> str:
        return f"<Evaluation of {self._fields['model']}: auc={self.auc}, best_hm={self.best_hm}>"


def mistakes_of(evaluation: Evaluation) -> list[dict[str, Any]]:
    """All of them. The JSON form has only the worst."""
    return evaluation._mistakes


def is_of_scenes(evaluation: Evaluation) -> bool:
    return "describe" in evaluation._fields


def is_of_collection(evaluation: Evaluation) -> bool:
    return "collection" in evaluation._fields


def asks_for_scenes(dataset: FilePath | None, scenes: bool, group_columns: object, pair_settings: list[object]) -> bool:
    """A COCO file or a table with groups has no pairs, so it is measured as scenes without being asked."""
    if not (scenes or group_columns is not None or (dataset is not None and has_groups(Path(dataset).expanduser()))):
        return False
    if dataset is None or any(pair_settings):
        raise OvczslError("--scenes takes a DATASET and models, and no setting of the pair protocol. Leave those out.")
    return True


def evaluate(
    dataset: FilePath,
    model: ModelName | None = None,
    *,
    phase: str = "test",
    open_world: bool = False,
    top_k: int = 1,
    softmax: float | None = None,
    validation_bias: bool = True,
    word_vectors: FilePath | None = None,
    skip_bad_images: bool = False,
    all_pairs: bool = False,
    scenes: bool = False,
    finder: str = "auto",
    boxes_given: bool = False,
    group_columns: Iterable[str] | None = None,
    share_right: float = DEFAULT_SHARE_RIGHT,
    vocabulary: VocabularySource | None = None,
    **loading: Unpack[LoadKeywords],
) -> Evaluation:
    """Benchmark a model on a data set, or measure a collection on its labels.

    >>> ovczsl.evaluate("my-photos", top_k=2)
    <Evaluation of google/siglip2-base-patch16-224: auc=None, best_hm=None>

    The arguments are the flags of `ovczsl evaluate`.
    """
    options = LoadOptions(**loading)
    check_accuracy(share_right)
    share = float(share_right)
    words = None if vocabulary is None else load_vocabulary(vocabulary)
    pair_settings: list[object] = [top_k != 1, open_world, softmax, word_vectors, all_pairs]
    finder = check_finder(finder)
    scenes = scenes or boxes_given or finder != "auto"
    if is_collection(dataset):
        if any([*pair_settings, scenes, group_columns, phase != "test"]):
            raise OvczslError("A collection takes only models, words and --share-right. Leave the other settings out.")
        return Evaluation(None, None, None, None, evaluate_collection(dataset, model, words, share, options))
    model = DEFAULT_MODEL if model is None else model
    if asks_for_scenes(dataset, scenes, group_columns, pair_settings):
        table = Path(dataset).expanduser()
        columns = None if group_columns is None else list(as_list("group_columns", group_columns))
        fields = evaluate_scenes(
            table, model, phase.strip().lower(), skip_bad_images, share, columns, words, finder, boxes_given, **loading
        )
        for warning in fields["warnings"]:
            log.warning(f"{warning}")
        return Evaluation(None, None, None, None, fields)
    settings = _checked_settings(phase, open_world, top_k, softmax)
    data = load_dataset(dataset)
    scored = phase if data.listed else None
    phases = [scored, "val"] if scored == "test" and validation_bias and data.photos_of("val") else [scored]
    pair_columns, _ = PairColumns.of_dataset(data, scored, open_world)
    protocol = vocabulary_of(data, open_world)
    warnings: list[str] = []
    space = _static_space(word_vectors, pair_columns, warnings)

    needed = {photo.path for photo in data.photos if photo.phase in phases}
    digests = readable_digests(needed)
    warnings += review(data, needed - digests.keys(), skip_bad_images)
    usable = {name: [photo.path for photo in data.photos_of(name) if photo.path in digests] for name in phases}
    if not usable[scored]:
        raise DatasetError(f"{dataset} has no readable {scored or 'labelled'} photos. Add some, or change the phase.")

    loaded = Model.load(model, options)
    scorer = loaded.scorer
    index = scorer.served_index(protocol) if scorer.may_miss_pairs and not all_pairs else scorer.index(protocol)
    manifest = loaded.folder.manifest
    _warn(warnings, trained_warnings(loaded.folder, [digests[path] for path in usable[scored]]))

    files = {name: [(path, digests[path]) for path in paths] for name, paths in usable.items() if paths}
    images = {name: embed_photos(loaded.images, photos) for name, photos in files.items()}

    def top_scores_of(name: str | None, watch: Callable[[Iterator[Scores]], Iterator[Scores]] = iter) -> TopScores:
        pair_columns, labels = PairColumns.of_dataset(data, name, open_world)
        labels = labels[[photo.path in digests for photo in data.photos_of(name)]]
        chunks = score_chunks(images[name], index)
        if index.pairs_scored == "shortlist":
            chunks = with_unlisted_last(chunks, labels)
        return collect_top_scores(_transformed(watch(chunks), softmax), labels, pair_columns, top_k)

    confidence = Confidence(pair_columns, manifest.calibration.logit_scale)
    top_scores = top_scores_of(scored, confidence.watching)
    validation = [top_scores_of(name) for name in phases[1:] if usable[name]]
    source = {"model": str(model), "dataset": str(dataset), **settings, "phase": scored}
    source |= {"precision": loaded.precision, "encoding": loaded.scorer.encoding, "provenance": manifest.provenance}
    source |= {"calibration_error": confidence.error(top_scores.labels), "pairs_scored": index.pairs_scored}
    truths = [pair_columns.name_of(label) for label in top_scores.labels]
    _warn(warnings, missing_words(words, truths) if words else [])
    in_use = words or Vocabulary(data.attributes, data.objects)
    source["thresholds"], hits = thresholds_in_use(loaded, in_use, images[scored].vectors, truths, share, top_k)
    source["as_predict"] = {"hits": hits, "pair": hits / len(truths), "pairs": len(in_use), "own_words": bool(words)}
    paths = list(map(str, usable[scored]))
    return _assemble(source, top_scores, validation, space or _encoder_space(loaded, pair_columns), paths, warnings)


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
    """Benchmark a score matrix, given as an .npz file or as a mapping of its arrays.

    >>> arrays = {"scores": [[0.9, 0.1], [0.2, 0.8]], "labels": [0, 1], "pairs": [[0, 0], [1, 0]]}
    >>> ovczsl.evaluate_scores(arrays | {"pair_train": [1, 0], "pair_test": [0, 1]}).best_seen
    1.0
    """
    settings = _checked_settings(phase, open_world, top_k, softmax)

    def top_scores_of(source: ScoreSource, name: str) -> TopScores:
        with open_scores(source, name, open_world) as (pair_columns, labels, chunks):
            return collect_top_scores(_transformed(chunks, softmax), labels, pair_columns, top_k)

    top_scores = top_scores_of(scores, phase)
    validation = [] if val_scores is None else [top_scores_of(val_scores, "val")]
    warnings: list[str] = []
    space = _static_space(word_vectors, top_scores.pair_columns, warnings)
    source = {"model": "scores" if isinstance(scores, Mapping) else str(scores), "dataset": None, **settings}
    source |= dict.fromkeys(["precision", "encoding", "provenance", "calibration_error", "pairs_scored", "thresholds"])
    source["as_predict"] = None
    return _assemble(source, top_scores, validation, space, None, warnings)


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


def _static_space(path: FilePath | None, pair_columns: PairColumns, warnings: list[str]) -> WordSpace | None:
    if path is None:
        return None
    names = {*pair_columns.attributes, *pair_columns.objects}
    vectors = read_word_vectors(Path(path), names)
    _warn(warnings, name_and_count("Words left out of the clusters for lack of a vector", names - vectors.keys()))
    attributes, objects = (
        {w: vectors[w] for w in words if w in vectors} for words in (pair_columns.attributes, pair_columns.objects)
    )
    return WordSpace(attributes, objects, _STATIC_THRESHOLD, str(path))


def _encoder_space(model: Model, pair_columns: PairColumns) -> WordSpace:
    def centred(words: list[str]) -> dict[str, Scores]:
        vectors = encode_words(model.text, model.folder.manifest.prompts, words)
        return dict(zip(words, vectors - vectors.mean(axis=0), strict=True))

    return WordSpace(
        centred(pair_columns.attributes), centred(pair_columns.objects), _ENCODER_THRESHOLD, "the model's text encoder"
    )


def _warn(warnings: list[str], messages: list[str]) -> None:
    for message in messages:
        log.warning(f"{message}")
    warnings += messages


def _assemble(
    source: dict[str, Any],
    top_scores: TopScores,
    validation: list[TopScores],
    space: WordSpace | None,
    paths: list[str] | None,
    warnings: list[str],
) -> Evaluation:
    pair_columns = top_scores.pair_columns
    _warn(warnings, metrics.caveats(top_scores))
    figures = metrics.compute_metrics(top_scores)
    predictions = top_scores.predictions(0)
    wrong = metrics.served_mistakes(top_scores)
    answers = [(pair_columns.name_of(top_scores.labels[row]), pair_columns.name_of(predictions[row])) for row in wrong]
    mistakes = [
        {
            "row": int(row),
            "image": paths[row] if paths else None,
            "true": " ".join(true),
            "predicted": " ".join(predicted),
        }
        for row, (true, predicted) in zip(wrong, answers, strict=True)
    ]
    fields = {
        "format_version": FORMAT_VERSION,
        "ovczsl": __version__,
        **source,
        "images": len(top_scores.labels),
        "candidate_pairs": int(pair_columns.candidates.sum()),
        **figures,
        "intervals": metrics.confidence_intervals(top_scores),
        "at_validation_bias": metrics.accuracy_at_validation_bias(top_scores, *validation) if validation else None,
        "clusters": cluster_accuracy(top_scores, space) if space else None,
        "mistakes": len(mistakes),
        "confusions": metrics.confusions([answers[place] for place in wrong.argsort()]),
        "worst_mistakes": mistakes[:_MISTAKES_KEPT],
        "warnings": warnings,
    }
    return Evaluation(
        figures["auc"], figures["best_seen"], figures["best_unseen"], figures["best_hm"], fields, mistakes
    )
