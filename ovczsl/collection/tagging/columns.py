"""The columns of a source table that `tag` reads, or carries into its output."""

from collections.abc import Iterable, Mapping

from ovczsl.collection.tagging.output import Layout
from ovczsl.inputs.sources import find_column


def carried_columns(
    layout: Layout, columns: list[str], id_column: str | None, keep: bool | Iterable[str]
) -> tuple[Layout, dict[str, str]]:
    """The layout with these columns, and the source's name for each."""
    carried = {} if id_column is None else {"id": find_column(id_column, columns)}
    wanted = (columns if keep else []) if isinstance(keep, bool) else [keep] if isinstance(keep, str) else keep
    for column in dict.fromkeys(find_column(name, columns) for name in wanted):
        if column.lower() != "id" or carried.get("id") != column:
            carried[layout._replace(carried=list(carried)).free_name(column)] = column
    return layout._replace(carried=list(carried)), carried


def picked(cells: Mapping[str, str], carried: Mapping[str, str]) -> dict[str, str]:
    return {name: cells[column] for name, column in carried.items()}


def distinct(column: str, rows: Iterable[Mapping[str, str]]) -> list[str]:
    return list(dict.fromkeys(cells[column] for cells in rows if cells[column]))
