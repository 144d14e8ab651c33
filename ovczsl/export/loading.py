"""Opening a transformers checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ovczsl.errors import ModelError
from ovczsl.export.listing import unreadable

_NEVER_USED = ("num_batches_tracked", "pooler.dense.weight", "pooler.dense.bias")


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    import transformers

    verbosity, had_bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    # It would list the heads that are left out, and SigLIP's settings draw warnings about unused token ids.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # transformers raises many unrelated types on broken files.
        raise unreadable(folder, error) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bars:
            transformers.logging.enable_progress_bar()


def load_pretrained(folder: Path, is_detector: bool = False) -> Any:
    """The frozen model, in fp32 and without any head but a detector's."""
    import transformers

    with loading(folder):
        kind = transformers.AutoModelForZeroShotObjectDetection if is_detector else transformers.AutoModel
        model, report = kind.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
    if missing := [key for key in report["missing_keys"] if not key.endswith(_NEVER_USED)]:
        raise ModelError(f"The checkpoint in {folder} lacks {min(missing)}. Give a whole model.")
    return model.eval().requires_grad_(False)
