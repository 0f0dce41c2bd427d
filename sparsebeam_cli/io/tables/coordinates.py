"""Which columns of a table are x, y and z, and in which unit."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.channel_order import refuse_disorder
from sparsebeam_cli.io.tables.lengths import METRES, axis_of, stated_units, unit_in_name, words_of
from sparsebeam_cli.io.tables.table import Table, to_number

_ANGLE = re.compile(r"\b(az|azimuth|el|elevation|theta|phi|angle|deg|rad|radius|lat|latitude)\b")
_CURVE = re.compile(r"\b(k?hz|freq|frequency|time|db|spl|level|magnitude)\b")
_THIRD_AXIS = re.compile(
    r"^$|^(h|d|w|up)\b|height|depth|elev|alt|h(ö|oe|.)he|tiefe|vert|coord|dist"
)
_UNKNOWN_UNIT = re.compile(r"\W*units?\W+([^\Wcm]m|microns?|yd|yards?|mils?|px)\W*", re.IGNORECASE)
_MOST_ROWS_OF_AXES = 20  # in a table with a column for each point
_NAME_THE_AXES = "give the columns the header x, y, z"


class Points(NamedTuple):
    values: Real  # (N, 3); an axis that the file lacks is 0
    unit: str | None = None  # if the file states it


def coordinates(table: Table, are_channels: bool) -> Points:
    if len(table.rows) < _MOST_ROWS_OF_AXES and {"x", "y"} <= set(map(axis_of, table.cells(0))):
        table = table.transposed()
    table = _without_pandas_header(table)
    numeric = table.numeric_columns()
    if any(map(axis_of, table.header)):
        columns = _named_columns(table, numeric)
        names = [table.header[column] for column in columns]
        values, axes = table.values(columns), ["xyz".index(str(axis_of(name))) for name in names]
    else:
        columns = _unnamed_columns(table, numeric)
        values = _unnamed_values(table, columns)
        names, axes = [""] * values.shape[1], list(range(values.shape[1]))
    if len(set(axes)) < len(axes):
        raise InputError(f"{table.path} names the same axis twice; keep one x, one y and one z.")
    if are_channels and len(values) == len(table.rows):
        refuse_disorder(table, columns)
    units = _units(table, names)
    points = np.zeros((len(values), 3))
    points[:, axes] = (
        values * [METRES[unit] / METRES[units[0]] for unit in units] if units else values
    )
    return Points(points, units[0] if units else None)


def _without_pandas_header(table: Table) -> Table:
    """Unless they have names, pandas heads its columns 0, 1, 2. Its floats always have a point."""
    first, *others = table.rows
    is_header = (
        not table.header
        and first.cells in (["0", "1"], ["0", "1", "2"])
        and others
        and any(all("." in row.cells[at] for row in others) for at in (0, 1))
    )
    return replace(table, rows=others) if is_header else table


def _named_columns(table: Table, numeric: list[int]) -> list[int]:
    columns = [column for column, name in enumerate(table.header) if axis_of(name)]
    others = (" ".join(words_of(table.header[at])) for at in set(numeric) - set(columns))
    if len(columns) == 1 and any(_ANGLE.search(name) or name in ("r", "rho") for name in others):
        raise _angles_error(table)  # cylindrical coordinates
    # A title such as "x y z coordinates" over an index can pass for a header.
    if len(columns) < 3 or table.counts_rows(columns[0]):
        for column in sorted(set(numeric) - set(columns)):
            name = table.header[column]
            if _THIRD_AXIS.search(" ".join(words_of(name))) and not table.counts_rows(column):
                raise InputError(
                    f"Column {column + 1} of {table.path} ({name or 'unnamed'}) could be a "
                    "coordinate; name the columns x, y and z, or remove it."
                )
    return columns


def _unnamed_columns(table: Table, numeric: list[int]) -> list[int]:
    header = " ".join(words_of(" ".join(table.header)))
    if _ANGLE.search(header):
        raise _angles_error(table)
    if len(numeric) > 1 and _CURVE.search(header):
        raise _curve_error(table)
    for note in table.notes:
        axes = [word for word in words_of(note) if word in ("x", "y", "z")]
        if len(axes) == len(set(axes)) and axes != sorted(axes):
            raise InputError(
                f"The header of {table.path} does not match its columns; {_NAME_THE_AXES}."
            )
    for column in (numeric[0], numeric[-1]):
        if len(numeric) > 2 and _is_index(table, column, len(numeric)):
            return [other for other in numeric if other != column]
    return numeric


def _unnamed_values(table: Table, columns: list[int]) -> Real:
    values = table.values(columns)
    if len(values) in (2, 3) and len(columns) > 3 and (values % 1).any():
        return values.T  # one column for each point, as MATLAB users keep them
    if len(columns) not in (2, 3):
        raise InputError(
            f"{table.path} has {len(columns)} column{'s' * (len(columns) > 1)} of numbers, where "
            f"x, y and perhaps z are expected; {_NAME_THE_AXES}."
        )
    # Were the count an index, whole-metre steps along a line would leave all points in one place.
    distinct_without = len(np.unique(values[:, 1:], axis=0)) == len(values) > 2
    if distinct_without and table.counts_rows(columns[0]):
        raise InputError(
            f"The first column of {table.path} could be an index or x; {_NAME_THE_AXES}."
        )
    spans = np.ptp(values, axis=0)
    rises_as_frequencies_do = (
        spans[0] > 2000 and values[0, 0] >= 0 and (np.diff(values[:, 0]) > 0).all()
    )
    if (
        rises_as_frequencies_do
        and 0 < spans[1:].max() < 0.05 * spans[0]
        and not _units(table, [""])
    ):
        raise _curve_error(table)
    return values


def _angles_error(table: Table) -> InputError:
    return InputError(f"{table.path} seems to hold angles; convert them, and {_NAME_THE_AXES}.")


def _curve_error(table: Table) -> InputError:
    return InputError(
        f"{table.path} seems to hold a curve, such as a frequency response, and is no geometry; "
        f"if it does hold positions, {_NAME_THE_AXES}."
    )


def _is_index(table: Table, column: int, n_numeric: int) -> bool:
    if table.is_named_index(column):
        return True
    values = np.array([to_number(cell) for cell in table.cells(column)])
    rises_in_whole_steps = bool((values == np.rint(values)).all() and (np.diff(values) > 0).all())
    return n_numeric == 4 and (
        table.counts_rows(column) or (rises_in_whole_steps and len(values) > 3)
    )


def _units(table: Table, names: list[str]) -> list[str]:
    """Of each column, or none at all. One that is named once holds for all."""
    own = list(map(unit_in_name, names))
    for name, unit in zip(names, own, strict=True):
        if not unit and re.search(
            r"[(\[].*[)\]]|\b(.m|deg|rad|px)$", name.lower().replace("_", " ")
        ):
            raise InputError(f"The unit of {name!r} in {table.path} is not known; use m, cm or mm.")
    for note in filter(_UNKNOWN_UNIT.fullmatch, table.notes):
        raise InputError(
            f"The unit in {note.strip()!r} of {table.path} is not known; use m, cm or mm."
        )
    stated = set(filter(None, own))
    if not stated:
        # A column of units that follows another quantity is that quantity's.
        others = [
            at for at in table.numeric_columns() if table.header and not axis_of(table.header[at])
        ]
        listed = [
            at
            for at, name in enumerate(table.header)
            if words_of(name) in (["unit"], ["units"]) and (at - 1 not in others or at == 1)
        ]
        stated = stated_units({*table.notes, *(cell for at in listed for cell in table.cells(at))})
    if len(stated) > 1 and None in own:
        raise InputError(
            f"{table.path} names several units; write each column's in its header, as in x_mm."
        )
    return [unit or min(stated) for unit in own] if stated else []
