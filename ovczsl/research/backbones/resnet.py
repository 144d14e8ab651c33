"""The papers' frozen image backbone, and the views of a photo that it is shown."""

from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ovczsl.errors import ModelError
from ovczsl.export.download import checkpoint_digest, find_checkpoint
from ovczsl.export.loading import load_pretrained
from ovczsl.formats.folder.manifest import Preprocessing
from ovczsl.inputs.images.decoder import decode, load_pixels

PREPROCESSING = Preprocessing(size=224, short_side=256, resample=Image.Resampling.BILINEAR)
_TORCHVISION = "torchvision"
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CROP_AREAS, _CROP_ASPECTS = (0.08, 1.0), (3 / 4, 4 / 3)


class CellNetwork(nn.Module):
    """uint8 pixels [batch, 224, 224, 3] to the cells of the last feature map, [batch, 49, width]."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, layers: nn.Sequential) -> None:
        super().__init__()
        self.layers = layers
        self.register_buffer("mean", 255 * torch.tensor(_IMAGENET_MEAN))
        self.register_buffer("deviation", 255 * torch.tensor(_IMAGENET_DEVIATION))

    def forward(self, pixels: Tensor) -> Tensor:
        maps: Tensor = self.layers(((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2))
        return maps.flatten(2).transpose(1, 2)


class ResNet:
    """`name` is a ResNet on Hugging Face or its folder, or "torchvision" for that library's ResNet-18."""

    def __init__(self, name: str) -> None:
        self._folder = None if name == _TORCHVISION else find_checkpoint(name, ("resnet",), weights_only=True)
        self.digest = name if self._folder is None else checkpoint_digest(self._folder)

    @cached_property
    def network(self) -> CellNetwork:
        if self._folder is None:
            layers = list(_torchvision_resnet().children())[:-2]
        else:
            model = load_pretrained(self._folder)
            layers = [model.embedder, *model.encoder.stages]
        network = CellNetwork(nn.Sequential(*layers)).eval()
        for module in list(network.modules()):
            _fold_norms(module)
        return network.requires_grad_(False).to(memory_format=torch.channels_last)


def view_of(path: Path, seed: int | None) -> Tensor:
    """The centre crop or, with a seed, the paper's random crop and flip."""
    if seed is None:
        return torch.from_numpy(load_pixels(path, PREPROCESSING).copy())
    picture, random = decode(path, PREPROCESSING.size), np.random.default_rng(seed)
    crop = picture.resize((PREPROCESSING.size,) * 2, PREPROCESSING.resample, _random_box(*picture.size, random))
    pixels = torch.from_numpy(np.array(crop))
    return pixels.flip(1) if random.random() < 0.5 else pixels


def _random_box(width: int, height: int, random: np.random.Generator) -> tuple[float, float, float, float]:
    """torchvision's crop draws from torch's one generator, which threads cannot share."""
    for _ in range(10):
        area, aspect = width * height * random.uniform(*_CROP_AREAS), np.exp(random.uniform(*np.log(_CROP_ASPECTS)))
        across, down = np.sqrt(area * aspect), np.sqrt(area / aspect)
        if across < width and down < height:
            left, top = random.uniform(0, width - across), random.uniform(0, height - down)
            return left, top, min(left + across, width), min(top + down, height)
    return 0, 0, width, height


def _torchvision_resnet() -> nn.Module:
    from torchvision.models import ResNet18_Weights, resnet18

    try:
        model: nn.Module = resnet18(weights=ResNet18_Weights.IMAGENET1K_V1)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"Cannot download torchvision's ResNet-18 ({error}). Use the default images.backbone."
        ) from error
    return model


def _fold_norms(module: nn.Module) -> None:
    """A frozen batch norm is part of the convolution before it."""
    for (first_name, first), (second_name, second) in pairwise(list(module.named_children())):
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
            setattr(module, first_name, nn.utils.fuse_conv_bn_eval(first, second))
            setattr(module, second_name, nn.Identity())
