"""Measuring a collection on its own labels. No photo is read."""

from ovczsl.collection.parts import CollectionParts, own_model
from ovczsl.errors import DatasetError
from ovczsl.evaluation.thresholds import Fields
from ovczsl.formats.folder.names import ModelName
from ovczsl.inputs.sources import FilePath
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions

FORMAT_VERSION = 1


def evaluate_collection(
    folder: FilePath, model: ModelName | None, words: Vocabulary | None, share_right: float, options: LoadOptions
) -> Fields:
    """The collection's own model learns from the labels, as it does for `tag`. Any other is measured as it is."""
    name = own_model(folder) if model is None else model
    parts = CollectionParts(folder, Model.load(name, options))
    with parts.store.reading() as database:
        parts.checked_settings(database).check_is_whole(parts.store.folder)
        if not parts.teacher.labels(database):
            raise DatasetError(
                f"{folder} has no labels to measure on. Give some with `ovczsl review` or `ovczsl label`."
            )
        lessons = parts.teacher.lessons(database, words, learn=parts.teacher.has_own_model(database))
    accuracies = lessons.held_out_accuracy()
    columns = {
        column: {
            "accuracy": accuracies[column],
            "promise": promise._asdict() | {"interval": list(promise.interval or ()) or None},
        }
        for column, promise in lessons.promises(share_right).items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "model": str(name),
        "collection": str(folder),
        "labels": len(lessons.labels),
        "share_right": share_right,
        "columns": columns,
    }
