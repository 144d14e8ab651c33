"""What a GPU must do once, before the server is ready."""

import numpy as np

from ovczsl.model.model import Model
from ovczsl.runtime.streams import CUDA_BATCHES


def warm_gpu(model: Model) -> None:
    """The first run of each batch size waits for cuDNN's plan, and no request should."""
    if not model.device.is_cuda:
        return
    for encoder in {model.images, model.scene_images}:
        blank = encoder.picture(np.zeros((1, 1), np.uint8))
        for size in reversed(CUDA_BATCHES):  # The smaller ones then fit into the memory of the largest.
            encoder.embed([blank] * size)
