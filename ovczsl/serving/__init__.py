"""The BentoML service and the Gradio pages. They need the `serve` extra."""

import os

# These libraries read their telemetry switches when they are imported. BentoML accepts only "True".
os.environ.setdefault("BENTOML_DO_NOT_TRACK", "True")
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
