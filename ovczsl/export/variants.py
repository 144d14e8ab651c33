"""Writing one tower's graphs, each checked against the fp32 one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import DTypeLike

from ovczsl.arrays import Vectors, cosines
from ovczsl.errors import ModelError
from ovczsl.export.checkpoint import Checkpoint
from ovczsl.export.graph import Array, Graph
from ovczsl.export.projections import InputStatistics, measuring_projection
from ovczsl.export.references import checked_rows
from ovczsl.export.towers import Form
from ovczsl.formats.folder.manifest import REFERENCE_PRECISION, weights_name
from ovczsl.progress import log
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import Session, embed, open_session

Inputs = dict[str, Array]

_REFERENCE_COSINE = 0.9995


@dataclass
class TowerWriter:
    """The probes of `check` take no part in `calibration`."""

    name: str
    build: Callable[[Checkpoint, Graph, Form], None]
    checkpoint: Checkpoint
    destination: Path
    calibration: Inputs
    check: Inputs
    lowest_cosine: float
    # The mean cosine with fp32 of each graph that is kept.
    cosines: dict[str, float] = field(default_factory=dict)
    _expected: Vectors = field(init=False)

    def write_reference(self, inputs: Inputs, original: Vectors | None) -> str:
        path = self._save(self._path_of(REFERENCE_PRECISION), Form(), Graph())
        session = open_session(path, CPU)
        self._expected = _embed_each(session, self.check)
        found = checked_rows(_embed_each(session, inputs))
        if original is not None and not cosines(found, original).mean() >= _REFERENCE_COSINE:
            raise ModelError(
                f"The exported {self.name} encoder disagrees with torch: this checkpoint's layers, preprocessing or "
                "tokenizer differ from plain CLIP, SigLIP and OWL. Use another checkpoint."
            )
        return path.name

    def write(self, precision: str, form: Form, float_type: DTypeLike = np.float32) -> str | None:
        """The graph's file name, or None if it strays too far to be kept."""
        path = self._save(self._path_of(precision), form, Graph(float_type, 1 if form.merges else "batch"))
        cosine = float(cosines(_embed_each(open_session(path, CPU), self.check), self._expected).mean())
        kept = cosine >= self.lowest_cosine
        log.info(f"  {self.name} encoder, {precision}: cosine {cosine:.4f} with fp32{'' if kept else ', left out'}")
        if not kept:
            path.unlink()
            path.with_name(weights_name(path.name)).unlink(missing_ok=True)
            return None
        self.cosines[precision] = cosine
        return path.name

    @cached_property
    def statistics(self) -> dict[str, InputStatistics]:
        means = self.measured("mean")
        squares = self.measured("mean_square")
        return {layer: InputStatistics(means[layer], squares[layer]) for layer in means}

    def measured(self, figure: str) -> dict[str, Array]:
        """For each layer, on the calibration probes."""
        named = ((name.partition("/"), value) for name, value in self._measured.items())
        return {layer: value for (layer, _, kind), value in named if kind == figure}

    @cached_property
    def _measured(self) -> dict[str, Array]:
        form = Form(measuring_projection, shows_keys=self.name == "text" and self.checkpoint.is_siglip)
        with TemporaryDirectory(dir=self.destination) as scratch:
            return _all_outputs(self._save(Path(scratch, "measuring.onnx"), form, Graph()), self.calibration)

    def _path_of(self, precision: str) -> Path:
        return self.destination / f"{self.name}.{precision}.onnx"

    def _save(self, path: Path, form: Form, graph: Graph) -> Path:
        self.build(self.checkpoint, graph, form)
        graph.save(path)
        return path


def _embed_each(session: Session, inputs: Inputs) -> Vectors:
    """One probe at a time, as some graphs need."""
    rows = zip(*(values[:, None] for values in inputs.values()), strict=True)
    return np.concatenate([embed(session, dict(zip(inputs, row, strict=True))) for row in rows])


def _all_outputs(path: Path, inputs: Inputs) -> dict[str, Array]:
    session = open_session(path, CPU)
    return dict(zip(session.outputs, session.run(inputs, session.outputs), strict=True))
