"""The plot of a run's loss and validation figure."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ovczsl.files import write_atomically
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.runs.own_files import PLOT_MARK, check_may_plot


def plot_curves(checkpoint: RunCheckpoint, title: str, measure: str | None, path: Path) -> None:
    figure = Figure(figsize=(8, 3.2))
    figure.subplots_adjust(0.09, 0.15, 0.98, 0.88, wspace=0.25)
    figure.suptitle(title)
    panels = figure.subplots(1, 2 if measure else 1, squeeze=False)[0]
    panels[0].plot(range(1, len(checkpoint.history) + 1), [epoch.loss for epoch in checkpoint.history], marker=".")
    panels[0].set_ylabel("training loss")
    if measure:
        figures = [100 * (value or 0) for value in checkpoint.figures]
        panels[1].plot(figures, marker=".")
        panels[1].plot(checkpoint.best_epoch, figures[checkpoint.best_epoch], "o", label="kept")
        panels[1].set_ylabel(f"validation {measure} (%)")
        panels[1].legend(loc="lower right")
    for panel in panels:
        panel.set_xlabel("epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", metadata=PLOT_MARK)
    check_may_plot(path)
    write_atomically(path, picture.getvalue())
