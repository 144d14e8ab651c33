import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

APPLE = Path(__file__).parents[1] / "examples" / "apple.png"
SAMPLES = Path(__file__).with_name("samples")
WORDS = {"attributes": ["sliced", "whole", "red"], "objects": ["apple", "pear", "coffee cup", "shoe"]}
CLI = [sys.executable, "-m", "ovczsl"]


def run_cli(*arguments, **environment):
    command = [*CLI, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=900)


def encoded(picture, image_format, **options):
    file = io.BytesIO()
    picture.save(file, image_format, **options)
    return file.getvalue()


def scores(result):
    return {(pair.attribute, pair.object): pair.score for pair in result}


def real_data(name):
    if "OVCZSL_TEST_DATA" not in os.environ:
        pytest.skip("OVCZSL_TEST_DATA is not set")
    return Path(os.environ["OVCZSL_TEST_DATA"], name)
