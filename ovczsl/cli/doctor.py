"""`ovczsl doctor`"""

import typer
from rich.table import Column, Table

from ovczsl.cli import common
from ovczsl.defaults import DEFAULT_MODEL


def doctor(
    model: common.Model = DEFAULT_MODEL,
    device: common.Device = "auto",
    detector: common.Detector = None,
    as_json: common.AsJson = False,
) -> None:
    """Show the device, runtime, precision and caches that are really in use, and check the models' files."""
    from ovczsl.model.diagnosis import diagnose

    facts, problems = diagnose(model, device, detector)
    if as_json:
        common.print_json({**facts, "problems": problems})
    else:
        table = Table(Column(style="bold"), Column(overflow="fold"), box=None, show_header=False, pad_edge=False)
        for name, value in [*facts.items(), *(("problem", problem) for problem in problems)]:
            table.add_row(name.replace("_", " "), value)
        common.console().print(table)
    if problems:
        raise typer.Exit(1)
