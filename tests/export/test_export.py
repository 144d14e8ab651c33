import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image

import ovczsl
from ovczsl import ModelError, OvczslError, Recognizer
from ovczsl.arrays import cosines
from ovczsl.embeddings.tokens import SHORT_PROMPT
from ovczsl.export import export_pretrained, references
from ovczsl.export.checkpoint import DEFAULT_CONFIGS, Checkpoint
from ovczsl.export.graph import Graph
from ovczsl.export.merging import TokenMerger
from ovczsl.export.padding import PaddingFit
from ovczsl.export.projections import _quantise_columns
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import open_session
from tests.helpers import APPLE, WORDS, scores, without_context

PICTURE = Image.open(APPLE).resize((150, 100))


def original_embeddings(checkpoint, prompts):
    tokens = transformers.AutoTokenizer.from_pretrained(checkpoint)(prompts, padding="max_length", max_length=64)
    pixels = transformers.AutoImageProcessor.from_pretrained(checkpoint)(PICTURE, return_tensors="pt")
    original = transformers.AutoModel.from_pretrained(checkpoint)
    with torch.no_grad():
        output = original(input_ids=torch.tensor(tokens["input_ids"]), **pixels)
        return output.image_embeds[0], output.text_embeds, original.logit_scale.exp()


@pytest.mark.parametrize(("family", "wording"), [("siglip", "{}"), ("clip", "a photo of a {}.")])
@pytest.mark.usefixtures("whole_photo")
def test_phrase_scores_equal_the_original_models(checkpoints, folders, family, wording):
    pairs = [(attribute, thing) for attribute in WORDS["attributes"] for thing in WORDS["objects"]]
    image, texts, scale = original_embeddings(checkpoints[family], [wording.format(" ".join(pair)) for pair in pairs])
    found = scores(Recognizer.load(folders[family], "cpu", "fp32", encoding="phrases").predict(PICTURE, WORDS, 99))
    assert_allclose([found[pair] for pair in pairs], (scale * texts @ image).softmax(0), rtol=0.02)


@pytest.mark.parametrize("language", [None, "english", "foreign"])
@pytest.mark.usefixtures("whole_photo")
def test_composed_scores_follow_the_documented_formula(checkpoints, folder, language, tmp_path):
    def embed(*prompts):
        return original_embeddings(checkpoints["siglip"], list(prompts))[1]

    image, _, scale = original_embeddings(checkpoints["siglip"], ["any"])
    prompts = json.loads((folder / "manifest.json").read_text())["prompts"]
    centres = {carrier: embed(*examples).mean(0) for carrier, examples in prompts["carriers"].items()}
    attributes, things = WORDS["attributes"], dict(zip(WORDS["objects"], embed(*WORDS["objects"]), strict=True))
    carrier = {
        o: max(centres, key=lambda name: torch.cosine_similarity(centres[name], v, 0)) for o, v in things.items()
    }
    beside = {o: embed(*(f"{o} {a}" for a in attributes)) - vector for o, vector in things.items()}
    common, logits = torch.tensor(prompts["context"]["photo"]), {}
    for thing, vector in things.items():
        shifts = embed(*(f"{a} {carrier[thing]}" for a in attributes)) - embed(carrier[thing])
        if language:
            kin = torch.stack([beside[other] for other in things if carrier[other] == carrier[thing]])
            own, less = (0.75, 0.5) if language == "foreign" else (0.25, 0)
            shifts = torch.lerp(shifts, kin.mean(0), own)
            shifts += (beside[thing].mean(0) - kin.mean((0, 1))) / 2 - less * torch.outer(shifts @ common, common)
        logits |= {(a, thing): scale * (vector + shift) @ image for a, shift in zip(attributes, shifts, strict=True)}
    model = without_context(folder, tmp_path / "plain")
    if language:
        # The words are that language's own examples.
        prompts["context"][language] = [*attributes, *things]
        manifest = json.loads((folder / "manifest.json").read_text()) | {"prompts": prompts}
        (model / "manifest.json").write_text(json.dumps(manifest))
    found = scores(ovczsl.predict(PICTURE, WORDS, 99, model=model, device="cpu", precision="fp32"))
    assert_allclose([found[pair] for pair in logits], torch.stack([*logits.values()]).softmax(0), rtol=0.02)


@pytest.mark.parametrize(
    ("family", "precision"),
    [
        ("siglip", "int8"),
        ("siglip", "int8-merged"),
        ("clip", "int8"),
        ("siglip", "openvino"),
        ("clip", "openvino"),
    ],
)
def test_variants_stay_close_and_ignore_the_rest_of_their_batch(folders, family, precision):
    reference, variant = (Model.load(folders[family], LoadOptions("cpu", name)).images for name in ("fp32", precision))
    pixels = [reference.picture(picture) for picture in (PICTURE, PICTURE.rotate(70), Image.new("RGB", (9, 9)))]
    together = variant.embed(pixels).vectors
    assert cosines(together, reference.embed(pixels).vectors).min() > 0.99
    assert_allclose(together, np.concatenate([variant.embed([one]).vectors for one in pixels]), atol=1e-5)


def test_int8_weights_cannot_overflow_a_16_bit_sum():
    steps, _ = _quantise_columns(np.random.default_rng(0).normal(size=(64, 500)))
    assert 255 * np.abs(steps[::2].astype(int) + steps[1::2]).max() < 2**15


def test_merging_averages_the_most_alike_tokens_by_their_size(tmp_path):
    graph = Graph()
    tokens = graph.input("tokens", np.float32, [4, 2])
    merger = TokenMerger(graph)
    tokens = merger.merge(tokens, tokens, 0.999)
    graph.output("tokens_left", merger.merge(tokens, tokens, 0.99))
    graph.output("bias", merger.score_bias())
    graph.save(tmp_path / "merge.onnx")
    # The first two merge, and then join the last one.
    given = np.array([[[1, 0], [3, 0], [0, 1], [5, 0.3]]], np.float32)
    session = open_session(tmp_path / "merge.onnx", CPU)
    left, bias = session.run({"tokens": given}, session.outputs)
    assert_allclose(left[0], [[0, 1], [3, 0.1]], atol=1e-6)
    assert_allclose(np.exp(bias[0, 0]), [1, 3], atol=1e-6)


@pytest.mark.parametrize(("above", "left"), [(0.9, 4), (0.5, 3), (1.0, 5)])
def test_a_plainer_photo_loses_more_tokens(tmp_path, above, left):
    graph = Graph()
    tokens = graph.input("tokens", np.float32, [6, 2])
    graph.output("left", TokenMerger(graph).merge(tokens, tokens, above))
    graph.save(tmp_path / "merge.onnx")
    given = np.array([[[1, 0.1], [1, 0], [1, 0.2], [1, 0], [1, 1], [1, 0]]], np.float32)
    assert open_session(tmp_path / "merge.onnx", CPU).run({"tokens": given}, ["left"])[0].shape == (1, left, 2)


def test_padding_that_follows_the_prompt_is_estimated_exactly():
    random = np.random.default_rng(0)
    mixes, means = random.normal(size=(64, 20)), random.normal(size=(64, 16))
    fitted, new = (mixes @ random.normal(size=(count, 20, 16)) + means for count in (40, 3))
    fit = PaddingFit.of({"layer": fitted})
    computed, estimated = np.split(fit.order, 2)
    assert {*range(SHORT_PROMPT), 63} <= set(computed)
    assert_allclose(fit.mixes["layer"] @ new[:, computed] + fit.offsets["layer"], new[:, estimated], atol=0.01)


def test_a_prompts_vector_does_not_depend_on_the_other_prompts(folder, monkeypatch, tmp_path):
    prompts = ["red", "a very long prompt", "pear"]
    together = Model.load(folder, LoadOptions("cpu", "int8")).text.encode(prompts)
    monkeypatch.setenv("OVCZSL_CACHE", str(tmp_path))
    text = Model.load(folder, LoadOptions("cpu", "int8")).text
    assert_allclose(together, np.concatenate([text.encode([prompt]) for prompt in prompts]), atol=1e-5)
    assert cosines(together, Model.load(folder, LoadOptions("cpu", "fp32")).text.encode(prompts)).min() > 0.99


@pytest.mark.parametrize("family", ["siglip", "clip"])
@pytest.mark.parametrize("tower", ["vision", "text"])
def test_settings_left_out_of_a_config_are_those_of_transformers(family, tower):
    theirs = getattr(transformers.AutoConfig.for_model(family), f"{tower}_config")
    ours = DEFAULT_CONFIGS[family][tower]
    assert ours == tuple(getattr(theirs, name, 224) for name in ours._fields)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_an_export_without_torch_writes_the_same_files(checkpoints, folders, family, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(references, "is_installed", lambda _: False)
    export_pretrained(str(checkpoints[family]), tmp_path / "out")
    assert "not checked against the original" in capsys.readouterr().err
    assert (tmp_path / "out" / "manifest.json").read_text() == (folders[family] / "manifest.json").read_text()


def test_weights_in_bfloat16_are_read(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints["clip"], tmp_path / "half")
    original = transformers.AutoModel.from_pretrained(folder, dtype=torch.bfloat16)
    original.save_pretrained(folder)
    assert_allclose(
        Checkpoint(folder).weight("text_projection.weight"), original.text_projection.weight.float().detach()
    )


def test_a_graph_that_disagrees_with_torch_leaves_no_folder(checkpoints, tmp_path):
    odd = shutil.copytree(checkpoints["clip"], tmp_path / "odd")
    settings = json.loads((odd / "preprocessor_config.json").read_text())
    (odd / "preprocessor_config.json").write_text(
        json.dumps(settings | {"image_processor_type": "ConvNextImageProcessor", "crop_pct": 0.3})
    )
    with pytest.raises(ModelError, match="disagrees with torch"):
        export_pretrained(str(odd), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["odd"]


def test_an_existing_folder_is_never_overwritten(checkpoints, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(OvczslError, match="already exists"):
        export_pretrained(str(checkpoints["clip"]), tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_other_kinds_of_model_are_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ModelError, match="'bert' model"):
        export_pretrained(str(tmp_path), tmp_path / "out")
