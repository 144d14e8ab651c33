"""`ovczsl describe`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL


def describe(
    images: common.Images,
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    groups: common.Groups = None,
    vocabulary: common.VocabularyFile = None,
    model: common.Model = DEFAULT_MODEL,
    known: Annotated[list[str] | None, typer.Option(help="The objects that you know are there: shirt,bag")] = None,
    min_score: Annotated[float, typer.Option(help="How sure it must be that a thing is there.")] = DEFAULT_MIN_SCORE,
    finder: common.Finder = None,
    draw: Annotated[Path | None, typer.Option(help="A new folder for the photos with their boxes and labels.")] = None,
    as_json: common.AsJson = False,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    encoding: common.Encoding = "auto",
    detector: common.Detector = None,
) -> None:
    """Find the things in each image, and give each its own attributes. Without words, the model's own are used."""
    from ovczsl.inputs.questions import Question

    if common.typed_words(known) == []:
        raise ovczsl.VocabularyError("--known names no object. Write it as --known shirt,bag, or leave it out.")
    question = Question.checked(
        common.typed_words(known), min_score=min_score, finder="auto" if finder is None else finder
    )
    words = question.words(common.read_words(attributes, objects, vocabulary, groups, known is not None))
    recognizer = ovczsl.Recognizer.load(model, device, precision, encoding=encoding, detector=detector)
    scenes = recognizer.describe_many(
        images, words, known=question.known, min_score=min_score, finder=question.finder, return_errors=True
    )
    show = partial(_print_table, min_score=min_score)
    common.show_each(images, scenes, as_json, show, draw, lambda _, scene: {"": scene.draw()})


def _print_table(scene: "ovczsl.Scene", min_score: float) -> None:
    console = common.console()
    if not scene:
        console.print(f"Nothing found: none of the objects has a score of {min_score:g} or more.\n", soft_wrap=True)
        return
    columns = Column("object", overflow="fold"), Column("score", justify="right"), Column("attributes", overflow="fold")
    table = common.table(
        Column("#", justify="right", no_wrap=True), *columns, Column("left top right bottom", no_wrap=True)
    )
    for number, thing in enumerate(scene, 1):
        best = [
            f"{group}: {word} {thing.attributes[group][0].score:.0%}" if word else f"{group}: none fits"
            for group, word in thing.words.items()
        ]
        box = " ".join(f"{edge:.2f}" for edge in thing.box)
        table.add_row(str(number), thing.object, f"{thing.score:.0%}", "\n".join(best), box)
    console.print(table, "")
    if scene.truncated:
        console.print(f"The photo has more things. These are the {len(scene)} surest.\n", soft_wrap=True)
