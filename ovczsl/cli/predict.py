"""`ovczsl predict`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column

import ovczsl
from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_MODEL

_WORDS_SHOWN = 3


def predict(
    images: common.Images,
    attributes: common.Attributes = None,
    objects: common.Objects = None,
    groups: common.Groups = None,
    vocabulary: common.VocabularyFile = None,
    model: common.Model = DEFAULT_MODEL,
    top_k: Annotated[int, typer.Option("--top-k", "-k", help="How many pairs to show.")] = 5,
    as_json: common.AsJson = False,
    heat_maps: Annotated[
        Path | None, typer.Option(help="A new folder for pictures of where an EpiCA model looked for its best pair.")
    ] = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    encoding: common.Encoding = "auto",
) -> None:
    """Rank attribute-object pairs for each image. Without words, the model's own are used."""
    from ovczsl.scoring.ranking import check_top_k

    check_top_k(top_k)
    source = common.read_words(attributes, objects, vocabulary, groups)
    words = None if source is None else ovczsl.Vocabulary.load(source)
    recognizer = ovczsl.Recognizer.load(model, device, precision, encoding=encoding)

    def draw(image: str, result: ovczsl.Result) -> dict[str, Any]:
        maps = recognizer.heat_maps(image, result[0].attribute, result[0].object)
        return {"-attribute": maps.attribute, "-object": maps.object}

    results = recognizer.predict_many(images, words, top_k, return_errors=True)
    common.show_each(images, results, as_json, _print_table, heat_maps, draw)


def _print_table(result: "ovczsl.Result") -> None:
    from ovczsl.model.results import POOR_MATCH

    columns = Column("attribute", overflow="fold"), Column("object", overflow="fold"), Column("score", justify="right")
    table = common.table(*columns)
    for prediction in result:
        table.add_row(prediction.attribute, prediction.object, f"{prediction.score:.1%}")
    console = common.console()
    console.print(table)
    for title, words in [("attributes", result.attributes), ("objects", result.objects)]:
        console.print(f"{title}: " + ", ".join(f"{word.name} {word.score:.0%}" for word in words[:_WORDS_SHOWN]))
    remark = " (none of these pairs fits the photo well)" if result.match < POOR_MATCH else ""
    console.print(f"match: {result.match:.2f}{remark}\n")
