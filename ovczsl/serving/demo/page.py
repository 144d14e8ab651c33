"""The demo's layout and events."""

import json
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio as gr

from ovczsl.files import write_atomically
from ovczsl.pages import thumbnail
from ovczsl.serving.demo.answers import Answers, show
from ovczsl.serving.demo.searches import FIELDS, UPLOAD, Searches
from ovczsl.serving.demo.words import PRESETS
from ovczsl.serving.served_model import ServedModel

_FILES = files("ovczsl.serving.demo")
# Each drawn picture's title, and the preset that goes with it.
_EXAMPLES = {"scene": ("Example: clothes", "Clothes"), "apple": ("Example: apple", "Fruit")}
_KEEP_UPLOADS_SECONDS = 3600
_PRIVATE: dict[str, Any] = {"api_visibility": "private"}
_ASK = "() => ask()"


def styles() -> str:
    pictures = (
        f"#example-{name} {{ --picture: url({thumbnail(str(_FILES / f'{name}.png'), 96)}); }}" for name in _EXAMPLES
    )
    return "\n".join([(_FILES / "page.css").read_text("utf-8"), *pictures])


def script() -> str:
    code = "\n".join((_FILES / name).read_text("utf-8") for name in ("page.js", "search.js"))
    return f"{{ const PRESETS = {json.dumps(PRESETS)}, FIELDS = {json.dumps(FIELDS)};\n{code} }}"


def build_page(served: Callable[[], ServedModel], uploads: Path, searches: Searches | None) -> gr.Blocks:
    answers = Answers(served, uploads)
    page = gr.Blocks(
        title="ovczsl", analytics_enabled=False, delete_cache=(600, _KEEP_UPLOADS_SECONDS), fill_width=True
    )
    with page:
        gr.Markdown("**ovczsl** names each thing in a photo with its attributes, from any words you give.")
        if searches:
            with gr.Tab("Describe"):
                _add_describing(page, answers, uploads)
            with gr.Tab("Search", elem_id="search", render_children=True):
                _add_search(page, searches)
        else:
            _add_describing(page, answers, uploads)
    return page


def _add_describing(page: gr.Blocks, answers: Answers, uploads: Path) -> None:
    with gr.Row(elem_id="describing"):
        with gr.Column(elem_id="photo-side", min_width=0):
            photo = gr.Image(label="Photo", type="filepath", image_mode=None, height=240, buttons=[], elem_id="photo")
            with gr.Row(elem_classes="choices"):
                examples = [
                    gr.Button(title, size="sm", elem_id=f"example-{name}", elem_classes="example")
                    for name, (title, _) in _EXAMPLES.items()
                ]
        with gr.Column(elem_id="words-side", min_width=0):
            with gr.Row(elem_id="presets", elem_classes="choices"):
                presets = [gr.Button(name, size="sm") for name in PRESETS]
            box = partial(gr.Textbox, lines=2, max_lines=8, placeholder="Empty: the model's own, listed below")
            words = [
                box(
                    label="Attributes",
                    elem_id="attributes",
                    info="Commas or new lines part them. A line such as colour: red, blue is a group",
                ),
                box(label="Objects", elem_id="objects", info="In any language"),
            ]
            button = gr.Button("Name it", variant="primary", elem_id="ask")
            with gr.Accordion("The model's own words", open=False):
                own_words = gr.HTML(elem_id="own-words")
        answer = gr.HTML(show(None, notice="Add a photo, or click an example."), elem_id="answer", padding=False)

    # Without preprocessing, the untouched file reaches our own decoder.
    naming: dict[str, Any] = {"preprocess": False, "trigger_mode": "always_last", "show_progress": "minimal"}
    button.click(answers.name_photo, [photo, *words], answer, api_name="predict", **naming)
    gr.on([photo.change, *(box.submit for box in words)], None, js=_ASK, **_PRIVATE)
    for preset, texts in zip(presets, PRESETS.values(), strict=True):
        preset.click(None, None, words, js=f"() => (ask(), {json.dumps(texts)})", **_PRIVATE)
    for example, (name, (_, preset_name)) in zip(examples, _EXAMPLES.items(), strict=True):
        example.click(None, None, words, js=f"() => wordsForExample({json.dumps(preset_name)})", **_PRIVATE)
        example.click(partial(_as_upload, name, uploads), None, photo, show_progress="hidden", **_PRIVATE)
    page.load(None, None, words, js="() => storedWords()", **_PRIVATE)
    page.load(answers.own_words, None, own_words, show_progress="hidden", **_PRIVATE)


def _add_search(page: gr.Blocks, searches: Searches) -> None:
    box = partial(gr.Textbox, max_lines=1, min_width=130)
    with gr.Row():
        boxes = [
            box(label="Description", info="Such as: a red dress on a beach", elem_id="query", scale=2, min_width=260),
            box(label="Or attributes", info="Such as: red, long", elem_id="query-attribute"),
            box(label="And an object", info="Such as: dress", elem_id="query-object"),
            box(label="Without", info="Such as: floral", elem_id="query-without"),
            box(label="Where", info="Such as: size=M; price<50", elem_id="query-where"),
        ]
    with gr.Row(elem_classes="choices"):
        button = gr.Button("Find photos", variant="primary", elem_id="find")
        upload = gr.UploadButton("Find photos like one of mine", elem_id="query-upload")
        every = gr.Checkbox(label="All that match", container=False, elem_id="query-all")
    like = box(elem_id="query-like", container=False)
    inputs = [*boxes, every, like]
    hits = gr.HTML(elem_id="hits", padding=False)
    button.click(searches.search, inputs, hits, trigger_mode="always_last", show_progress="minimal", **_PRIVATE)
    gr.on([every.input, *(box.submit for box in boxes)], None, js="() => findPhotos()", **_PRIVATE)
    upload.upload(None, upload, js=f"file => findLike({json.dumps(UPLOAD)} + file.path)", **_PRIVATE)
    page.load(None, None, inputs, js="() => storedSearch()", **_PRIVATE)


def _as_upload(name: str, uploads: Path) -> str:
    """Written anew each time, because old uploads are deleted."""
    path = uploads / f"example-{name}" / f"{name}.png"
    write_atomically(path, (_FILES / f"{name}.png").read_bytes())
    return str(path)
