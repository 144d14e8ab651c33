"""The Gradio page."""

import atexit
import base64
import io
import os
import shutil
import tempfile
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.types import ASGIApp

from ovczsl.errors import ImageError, VocabularyError
from ovczsl.images.decoder import named_file
from ovczsl.inference.heat_maps import HeatMaps
from ovczsl.inference.results import POOR_MATCH, Prediction, Result
from ovczsl.serving.demo_guard import DemoGuard, check_is_upload
from ovczsl.serving.gate import Gate
from ovczsl.serving.predictor import Predictor
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings
from ovczsl.vocabulary.vocabulary import Vocabulary
from ovczsl.vocabulary.words import split_typed_words

_OWN_WORDS = "The model's own words"
# Model-written.
_PRESETS = {
    _OWN_WORDS: ("", ""),
    "Fruit": ("fresh, rotten, sliced, peeled, dried, red, green", "apple, banana, orange, pear, lemon, tomato"),
    "Clothes": ("black, white, blue, red, green, brown, striped", "shirt, dress, jeans, jacket, shoes, handbag, hat"),
    "Furniture": ("wooden, metal, leather, plastic, antique, broken", "chair, table, sofa, bed, lamp, shelf"),
    "Vehicles": ("new, rusty, wrecked, muddy, vintage", "car, truck, bus, bicycle, motorcycle, boat"),
}
_ROWS_SHOWN = 5
_KEEP_UPLOADS_SECONDS = 3600
_CSS = """
.ranking { margin: 1em 0; }
.ranking .entry { display: grid; grid-template-columns: 1fr 1fr 3.6em; gap: .6em; align-items: center; }
.ranking .name, .notice { overflow-wrap: anywhere; }
.ranking .share { text-align: right; font-variant-numeric: tabular-nums; }
.ranking .track { height: .7em; border-radius: 4px; background: var(--border-color-primary); overflow: hidden; }
.ranking .track div { height: 100%; background: var(--color-accent); }
.attention { display: grid; grid-template-columns: 1fr 1fr; gap: .6em; overflow-wrap: anywhere; }
.attention figure { margin: 0; text-align: center; }
.notice { padding: .7em 1em; border-left: 4px solid var(--color-accent); background: var(--color-accent-soft); }
"""


def make_app() -> ASGIApp:
    """The demo alone, without the API."""
    settings = Settings.from_environment()
    predictor = Predictor(settings)
    app = FastAPI(openapi_url=None)
    mount_demo(app, "/", settings, lambda: predictor)
    return Gate(app, settings)


def mount_demo(app: FastAPI, path: str, settings: Settings, predictor: Callable[[], Predictor]) -> None:
    # A folder of its own: Gradio's default one is shared by every Gradio app on the machine.
    uploads = Path(tempfile.mkdtemp(prefix="ovczsl-uploads-")).resolve()
    atexit.register(shutil.rmtree, uploads, ignore_errors=True)
    os.environ["GRADIO_TEMP_DIR"] = str(uploads)
    gr.mount_gradio_app(
        app,
        _build_page(predictor, uploads).queue(max_size=settings.max_queue, default_concurrency_limit=2),
        path,
        app_kwargs={"middleware": [Middleware(DemoGuard, uploads=uploads)]},
        max_file_size=settings.max_body_bytes,
        css=_CSS,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )


def _build_page(predictor: Callable[[], Predictor], uploads: Path) -> gr.Blocks:
    def name_photo(upload: dict[str, Any] | None, attributes: str | None, objects: str | None) -> str:
        if not upload:
            return _notice("Add a photo first.")
        try:
            words = _read_words(attributes or "", objects or "")
            file = check_is_upload(upload.get("path"), uploads)
            content = file.read_bytes()
            result = predictor().predict(named_file(file.name, content), words, _ROWS_SHOWN)
            maps = predictor().heat_maps(content, result[0].attribute, result[0].object)
            training = predictor().model.folder.manifest.provenance.get("training")
            footer = f"<p>Model: {escape(training)}</p>" if training else ""
            return _describe(result) + (_show_attention(result[0], maps) if maps else "") + footer
        except (ImageError, VocabularyError, Refusal) as error:
            return _notice(str(error))
        except OSError:
            return _notice("The photo is no longer on the server. Add it again.")

    page = gr.Blocks(title="ovczsl", analytics_enabled=False, delete_cache=(600, _KEEP_UPLOADS_SECONDS))
    with page:
        gr.Markdown("# ovczsl\nName what a photo shows as **attribute + object** pairs, from any words you give.")
        with gr.Row():
            with gr.Column():
                photo = gr.Image(label="Photo", type="filepath", image_mode=None, height=280, buttons=[])
                preset = gr.Radio(list(_PRESETS), value=_OWN_WORDS, label="Preset")
                with gr.Row():
                    attributes = gr.Textbox(label="Attributes", placeholder="sliced, whole", info="With commas between")
                    objects = gr.Textbox(label="Objects", placeholder="apple, pear", info="Any language")
                button = gr.Button("Name it", variant="primary")
            with gr.Column():
                answer = gr.HTML(_notice("Add a photo to begin."), elem_id="answer")

        # Without preprocessing, the untouched file reaches our own decoder.
        naming: dict[str, Any] = {"inputs": [photo, attributes, objects], "outputs": answer, "preprocess": False}
        triggers = [button.click, photo.change, attributes.submit, objects.submit]
        gr.on(triggers, name_photo, api_name="predict", trigger_mode="always_last", **naming)
        chosen = preset.input(_PRESETS.__getitem__, preset, [attributes, objects], api_visibility="private")
        chosen.then(name_photo, api_visibility="private", **naming)
    return page


def _read_words(attributes: str, objects: str) -> Vocabulary | None:
    lists = split_typed_words(attributes), split_typed_words(objects)
    if any(lists) and not all(lists):
        raise VocabularyError("Type both attributes and objects, or leave both empty for the model's own words.")
    return Vocabulary(*lists) if all(lists) else None


def _describe(result: Result) -> str:
    poor = "None of these words fits the photo well. The pairs below are only the least bad."
    return "".join(
        [
            _notice(poor) if result.match < POOR_MATCH else "",
            _bars("Pairs", [(f"{pair.attribute} {pair.object}", pair.score) for pair in result]),
            _bars("Attributes", [(word.name, word.score) for word in result.attributes]),
            _bars("Objects", [(word.name, word.score) for word in result.objects]),
            f"<p>Match: <b>{result.match:.2f}</b>. It says, from 0 to 1, how well the best pair fits the photo.</p>",
        ]
    )


def _show_attention(pair: Prediction, maps: HeatMaps) -> str:
    figures = []
    for word, picture in [(pair.attribute, maps.attribute), (pair.object, maps.object)]:
        picture.save(file := io.BytesIO(), "JPEG", quality=90)
        source = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        figures.append(f'<figure><img src="{source}" alt="Heat map"><figcaption>{escape(word)}</figcaption></figure>')
    return f'<h3>Where it looked</h3><div class="attention">{"".join(figures)}</div>'


def _bars(title: str, rows: list[tuple[str, float]]) -> str:
    entries = "".join(
        f'<div class="entry"><span class="name">{escape(name)}</span>'
        f'<div class="track"><div style="width: {score:.1%}"></div></div><span class="share">{score:.1%}</span></div>'
        for name, score in rows[:_ROWS_SHOWN]
    )
    return f'<section class="ranking" aria-label="{title}"><h3>{title}</h3>{entries}</section>'


def _notice(text: str) -> str:
    return f'<p class="notice" role="status">{escape(text)}</p>'
