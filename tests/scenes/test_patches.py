"""The graphs that are cut from a folder, against the original torch models."""

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image

from ovczsl.arrays import cosines, unit
from ovczsl.embeddings.patches import open_patch_encoder
from ovczsl.embeddings.values import Picture
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.helpers import APPLE


def encoded(folder, precision="fp32"):
    model = Model.load(folder, LoadOptions("cpu", precision))
    encoder = open_patch_encoder(model.folder, precision, model.device)
    return encoder, encoder.embed([model.images.picture(APPLE)]).patches[0], model


def original(checkpoint):
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
    model = transformers.AutoModel.from_pretrained(checkpoint, attn_implementation="eager")
    return model, processor(images=Image.open(APPLE), return_tensors="pt").pixel_values


@torch.no_grad()
def test_steering_is_a_bias_on_siglips_own_attention(checkpoints, folder):
    (encoder, patches, _), (model, pixels) = encoded(folder), original(checkpoints["siglip"])
    tokens, head = model.vision_model(pixels).last_hidden_state, model.vision_model.head
    steering = np.random.default_rng(0).normal(0, 3, (3, tokens.shape[1])).astype(np.float32)
    mixed = head.attention(head.probe.expand(1, 3, -1), tokens, tokens, attn_mask=torch.from_numpy(steering))[0][0]
    assert cosines(encoder.pool(patches, steering), (mixed + head.mlp(head.layernorm(mixed))).numpy()).min() > 0.9999


@torch.no_grad()
def test_steering_is_a_bias_on_the_attention_of_clips_class_token(checkpoints, folders):
    (encoder, patches, _), (model, pixels) = encoded(folders["clip"]), original(checkpoints["clip"])
    tower = model.vision_model
    last, inputs = tower.encoder.layers[-1], []
    last.self_attn.q_proj.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    tower(pixels)
    steering = np.random.default_rng(0).normal(0, 3, (1, 16)).astype(np.float32)
    mask = torch.from_numpy(np.append(np.float32(-1e9), steering)).expand(1, 1, 17, 17)
    mixed = last.self_attn(inputs[0], attention_mask=mask)[0][:, 0]
    expected = model.visual_projection(tower.post_layernorm(mixed + last.mlp(last.layer_norm2(mixed))))
    assert cosines(encoder.pool(patches, steering), expected.numpy()).min() > 0.9999


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_a_patchs_vector_is_the_mean_of_those_like_it(folders, family):
    encoder, patches, model = encoded(folders[family])
    alone = encoder.pool(patches, 1e4 * np.eye(len(patches.values), dtype=np.float32))
    texts = model.text.encode(["apple", "shoe"])
    assert_allclose(patches.likeness.sum(axis=-1), 1, atol=1e-5)
    assert_allclose(encoder.cosines(patches, texts.T.copy()), unit(patches.likeness @ alone) @ texts.T, atol=1e-4)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_every_precision_has_every_patch(folders, family):
    _, reference, model = encoded(folders[family])
    for precision in set(model.folder.manifest.variants) - {"fp16"}:
        assert cosines(encoded(folders[family], precision)[1].values, reference.values).mean() > 0.98
    half = open_patch_encoder(model.folder, "fp16", model.device).embed([Picture(reference.pixels)]).patches[0]
    assert_allclose(half.likeness, reference.likeness, atol=0.01)
