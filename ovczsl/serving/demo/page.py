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
    return f"{{ const PRESETS = {json.dumps(PRESETS)};\n{(_FILES / 'page.js').read_text('utf-8')} }}"


def build_page(served: Callable[[], ServedModel], uploads: Path, has_collection: bool) -> gr.Blocks:
    answers = Answers(served, uploads)
    page = gr.Blocks(
        title="ovczsl", analytics_enabled=False, delete_cache=(600, _KEEP_UPLOADS_SECONDS), fill_width=True
    )
    with page:
        gr.Markdown("**ovczsl** names each thing in a photo with its attributes, from any words you give.")
        if has_collection:
            with gr.Tab("Describe"):
                _add_describing(page, answers, uploads)
            with gr.Tab("Search"):
                _add_search(answers)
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
                    info="Commas or new lines part them. A name and a colon start a group, as in colour: red, blue",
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
        example.click(None, None, words, js=f"() => (ask(), {json.dumps(PRESETS[preset_name])})", **_PRIVATE)
        example.click(partial(_as_upload, name, uploads), None, photo, show_progress="hidden", **_PRIVATE)
    page.load(None, None, words, js="() => storedWords()", **_PRIVATE)
    page.load(answers.own_words, None, own_words, show_progress="hidden", **_PRIVATE)


def _add_search(answers: Answers) -> None:
    with gr.Row():
        boxes = [
            gr.Textbox(
                label="Description", info="Such as: a red dress on a beach", elem_id="query", max_lines=1, scale=2
            ),
            gr.Textbox(label="Or an attribute", info="Such as: red", elem_id="query-attribute", max_lines=1),
            gr.Textbox(label="And an object", info="Such as: dress", elem_id="query-object", max_lines=1),
        ]
    triggers = [gr.Button("Find photos", variant="primary").click, *(box.submit for box in boxes)]
    gr.on(
        triggers, answers.search, boxes, gr.HTML(elem_id="hits", padding=False), trigger_mode="always_last", **_PRIVATE
    )


def _as_upload(name: str, uploads: Path) -> str:
    """Written anew each time, because old uploads are deleted."""
    path = uploads / f"example-{name}" / f"{name}.png"
    write_atomically(path, (_FILES / f"{name}.png").read_bytes())
    return str(path)
