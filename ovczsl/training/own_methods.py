"""A researcher's own subclass of `Method`, named as `module:Class`."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ovczsl.errors import OvczslError
from ovczsl.installs import require

if TYPE_CHECKING:
    from ovczsl.research.methods.base import Method


def import_method(name: str) -> "type[Method]":
    """It runs the module, so the name must come from the user, and never from a file."""
    require("train", "Training by epochs")
    from ovczsl.research.methods.base import Method

    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or ".py:" in name:
        raise OvczslError(f"{name!r} names no class. For the class Mine in the file mine.py, write mine:Mine.")
    module, _, class_name = name.partition(":")
    # Last, so that no file there can stand in for a library.
    sys.path.append(here := str(Path.cwd()))
    try:
        kind = getattr(importlib.import_module(module), class_name, None)
    except ModuleNotFoundError as error:
        raise OvczslError(f"Cannot import {name}: {error}. Install it, or put it in the working folder.") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
    if not (inspect.isclass(kind) and issubclass(kind, Method)):
        raise OvczslError(f"{name} is no subclass of ovczsl.research.methods.base.Method. Name one that is.")
    if inspect.isabstract(kind):
        raise OvczslError(f"{name} lacks the methods {', '.join(sorted(kind.__abstractmethods__))}. Define them.")
    return kind
