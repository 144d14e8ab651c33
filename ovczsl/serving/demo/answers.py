"""What the demo shows for a photo. Each answer names the inputs that it is for."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ovczsl.errors import OvczslError, VocabularyError
from ovczsl.inputs.images.decoder import named_file
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, groups_of
from ovczsl.model.heat_maps import heat_maps_of
from ovczsl.model.results import POOR_MATCH
from ovczsl.pages import data_address, render, thumbnail
from ovczsl.scenes.drawing import draw_boxes
from ovczsl.scenes.results import label_of, within_limit
from ovczsl.serving.demo.guard import check_is_upload
from ovczsl.serving.demo.words import read_words
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.served_model import ServedModel, TooManyNewWords

_ROWS_SHOWN = 5
_PICTURE_SIDE = 560


class Answers:
    def __init__(self, served: Callable[[], ServedModel], uploads: Path) -> None:
        self._served = served
        self._uploads = uploads

    def name_photo(self, upload: dict[str, Any] | None, attributes: str | None, objects: str | None) -> str:
        file = check_is_upload(upload.get("path"), self._uploads) if upload else None
        # Gradio names an upload's folder by the file's hash.
        asked = {"photo": file.parent.name if file else "", "attributes": attributes or "", "objects": objects or ""}
        if file is None:
            return show(asked, notice="Add a photo first, or click an example.")
        return answer_or_notice(asked, lambda: self._of_photo(file, read_words(attributes or "", objects or "")))

    def own_words(self) -> str:
        words = self._served().model.scorer.own_vocabulary
        groups = [(group.name, [words.attributes[at] for at in group.attributes]) for group in groups_of(words)]
        return show(None, own_words=[*groups, ("objects", words.objects)])

    def _of_photo(self, file: Path, words: Vocabulary | None) -> dict[str, Any]:
        served = self._served()
        model = served.model
        content = file.read_bytes()
        predict = model.predictor(words, _ROWS_SHOWN, served.admit_new_words)
        [result] = predict(served.embed(named_file(file.name, content), to_predict=True))
        shown: dict[str, Any] = {"result": result, "training": model.folder.manifest.provenance.get("training")}
        if model.scorer.has_attention:
            best = result[0]
            with served.decoders:
                maps = heat_maps_of(model, content, best.attribute, best.object, served.max_pixels)
            shown["maps"] = [(best.attribute, data_address(maps.attribute)), (best.object, data_address(maps.object))]
        if not model.can_localise:
            return shown
        try:
            things, _ = within_limit(served.describe(model.scenes(words, served.admit_new_words), content, Question()))
        except VocabularyError as error:  # Its limits are lower than those of ranking pairs.
            return shown | {"notice": _message_of(error)}
        except Refusal:
            return shown | {"notice": "The detector is not ready, so this answer has no boxes. Ask again later."}
        labelled = [(thing.box, label_of(thing)) for thing in things]
        return shown | {
            "things": things,
            "picture": thumbnail(
                str(file), _PICTURE_SIDE, lambda photo: draw_boxes(photo, labelled, numbered=True, legend=False)
            ),
        }


def show(asked: dict[str, str] | None, **parts: Any) -> str:
    """`asked` has the value of each input, by its element's id."""
    filters: dict[str, Any] = {"label": label_of, "share": "{:.1%}".format, "is_poor": POOR_MATCH.__gt__}
    return render("ovczsl.serving.demo", "answer.html", filters, asked=asked and json.dumps(asked), **parts).decode()


def answer_or_notice(
    asked: dict[str, str], find: Callable[[], dict[str, Any]], always: dict[str, Any] | None = None
) -> str:
    """`always` is shown with a notice too."""
    try:
        parts = find()
    except OvczslError as error:
        parts = {"notice": _message_of(error)}
    except OSError:
        parts = {"notice": "The photo is no longer on the server. Add it again."}
    return show(asked, **parts, **(always or {}))


def _message_of(error: OvczslError) -> str:
    return f"{error.problem} Add them a few at a time." if isinstance(error, TooManyNewWords) else str(error)
