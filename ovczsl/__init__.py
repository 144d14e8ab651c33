"""Name what a photo shows as attribute-object pairs, from any words you give.

The public names are listed in `__init__.pyi`. Each is loaded on first use, so that `ovczsl --help` stays quick.
"""

import os

import lazy_loader

# These libraries read their telemetry switches when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
