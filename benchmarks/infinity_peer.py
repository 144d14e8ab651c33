"""The embedding server infinity (PyPI's `infinity-emb`), serving the default model with torch on the loopback address.

It needs older libraries than ours, so pip puts it into a folder of its own. Set INFINITY_PACKAGES to keep that folder
between runs. Its other variables, such as INFINITY_BATCH_SIZE or INFINITY_DTYPE, reach it unchanged.
"""

import json
import os
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.serving import Server, listening
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.export.download import find_checkpoint

# Everything else, torch above all, is the one that we have.
_PACKAGES = [
    "infinity-emb==0.0.78",
    "transformers==4.57.6",
    "huggingface-hub==0.36.2",
    "tokenizers==0.22.2",
    "typer==0.12.5",
    "click==8.1.8",
    "orjson",
    "prometheus-fastapi-instrumentator",
    "uvloop",
]
_TEXT_WINDOW = 64
# infinity fails on a checkpoint that names no architecture. It would also pad a text only as far as its batch's
# longest, while SigLIP gives the right vector only for a full window.
_ADDED_SETTINGS = {
    "config.json": {"architectures": ["SiglipModel"], "max_length": _TEXT_WINDOW},
    "tokenizer_config.json": {"pad_to_multiple_of": _TEXT_WINDOW},
}


def infinity(scratch: Path) -> AbstractContextManager[Server]:
    packages = Path(os.environ.get("INFINITY_PACKAGES", scratch / "packages"))
    if not (packages / "infinity_emb").is_dir():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", packages, *_PACKAGES], check=True)
    # Its warm-up is a minute of full batches. The benchmark warms both servers itself.
    flags = ["--engine", "torch", "--device", "cpu", "--url-prefix", "/v1", "--no-model-warmup", "--log-level", "error"]
    model = ["--model-id", str(_checkpoint(scratch / "checkpoint")), "--no-trust-remote-code"]
    environment = {
        "PYTHONPATH": str(packages),
        "INFINITY_HOME": str(scratch),
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
    }
    return listening(["-m", "infinity_emb.cli", "v2", *model, *flags], "/health", environment)


def _checkpoint(folder: Path) -> Path:
    folder.mkdir()
    for file in find_checkpoint(DEFAULT_MODEL).iterdir():
        if file.name in _ADDED_SETTINGS:
            (folder / file.name).write_text(json.dumps(json.loads(file.read_bytes()) | _ADDED_SETTINGS[file.name]))
        else:
            (folder / file.name).symlink_to(file)
    return folder
