"""Which columns of a table are x, y and z, and in which unit."""

import re

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.numbers import Table, to_number

_METRES = {
    "mm|millimet(?:er|re)s?": 1e-3,
    "cm|centimet(?:er|re)s?": 1e-2,
    "m|met(?:er|re)s?": 1.0,
    "inch|inches": 0.0254,
    "ft|feet": 0.3048,
}
_UNIT = "|".join(_METRES)
_FILLER = "(?:mic|microphone|pos|position|coord|coords|coordinate|koordinate|axis|loc)*"
_JOINED_NAME = re.compile(rf"{_FILLER}([xyz]){_FILLER}({_UNIT})?")
# In a title, "in mm" or "[mm]" states the unit, and "500 mm ring" does not.
_STATED_UNIT = re.compile(
    rf"(?:\bin\s+|\bunits?\W+|\b[xyz][\s_/]+|[(\[]\s*|^\W*)({_UNIT})(?![\w/^])"
)
_ANGLE = re.compile(r"\b(az|azimuth|el|elevation|theta|phi|angle|deg|rad|radius|lat|latitude)\b")
_NO_COORDINATE = re.compile(r"gain|cal|factor|sens|weight|area|serial|name|desc|comment|note|type")


def coordinates_m(table: Table) -> Real:
    """(rows, 3); an axis that the table lacks is 0."""
    numeric = table.numeric_columns()
    labels = [_axis_of(cell) for cell in table.cells(0)] if len(table.rows) <= 3 else []
    if labels and None not in labels and 0 not in numeric:
        values, axes, names = table.values(numeric).T, labels, table.cells(0)
    elif any(map(_axis_of, table.header)):
        columns = _named_columns(table, numeric)
        names = [table.header[column] for column in columns]
        values, axes = table.values(columns), [_axis_of(name) for name in names]
    else:
        values = _unnamed_values(table, numeric)
        axes, names = list("xyz"[: values.shape[1]]), [""] * values.shape[1]
    if len(set(axes)) < len(axes):
        raise InputError(f"{table.path} names the same axis twice; keep one x, one y and one z.")
    points_m = np.zeros((len(values), 3))
    points_m[:, ["xyz".index(str(axis)) for axis in axes]] = values * _metres(table, names)
    return points_m


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def _axis_of(name: str) -> str | None:
    words = _words(name)
    if joined := _JOINED_NAME.fullmatch("".join(words)):
        return joined[1]
    axes = {"x", "y", "z"}.intersection(words)
    is_other = {"n", "normal", "error", "err", "std", "sigma"}.intersection(words)
    return axes.pop() if len(axes) == 1 and not is_other else None


def _named_columns(table: Table, numeric: list[int]) -> list[int]:
    columns = [column for column, name in enumerate(table.header) if _axis_of(name)]
    # A title such as "x y z coordinates" over an index can pass for a header.
    doubtful = len(columns) < 3 or table.counts_rows(columns[0])
    for column in sorted(set(numeric) - set(columns)):
        name = table.header[column]
        if table.is_named_index(column):
            table.refuse_unsorted(column)
        elif doubtful and not (table.counts_rows(column) or _NO_COORDINATE.search(name.lower())):
            raise InputError(
                f"Column {column + 1} of {table.path} ({name or 'unnamed'}) could be a coordinate; "
                "name the columns x, y and z, or remove it."
            )
    return columns


def _unnamed_values(table: Table, numeric: list[int]) -> Real:
    fix = "give the columns the header x, y, z"
    if _ANGLE.search(" ".join(_words(" ".join(table.header)))):
        raise InputError(f"{table.path} seems to hold angles; convert them, and {fix}.")
    for note in table.notes:
        axes = [word for word in _words(note) if word in ("x", "y", "z")]
        if len(axes) == len(set(axes)) and axes != sorted(axes):
            raise InputError(f"The header of {table.path} does not match its columns; {fix}.")
    for column in (numeric[0], numeric[-1]):
        if len(numeric) > 2 and _is_index(table, column, len(numeric)):
            table.refuse_unsorted(column)
            numeric = [other for other in numeric if other != column]
            break
    else:
        if len(table.rows) in (2, 3) and len(numeric) > 3 and (table.values(numeric) % 1).any():
            return table.values(numeric).T  # one column for each point, as MATLAB users keep them
    if len(numeric) not in (2, 3):
        table.values(numeric)  # a faulty line is the likelier cause, and the better message
        raise InputError(
            f"{table.path} has {len(numeric)} column{'s' * (len(numeric) > 1)} of numbers, where "
            f"x, y and perhaps z are expected; {fix}."
        )
    values = table.values(numeric)
    # Were the count an index, whole-metre steps along a line would leave all points in one place.
    distinct_without = len(np.unique(values[:, 1:], axis=0)) == len(values) > 2
    if distinct_without and table.counts_rows(numeric[0]):
        raise InputError(f"The first column of {table.path} could be an index or x; {fix}.")
    return values


def _is_index(table: Table, column: int, n_numeric: int) -> bool:
    if table.is_named_index(column):
        return True
    values = np.array([to_number(cell) for cell in table.cells(column)])
    rises_in_whole_steps = bool((values == np.rint(values)).all() and (np.diff(values) > 0).all())
    return n_numeric == 4 and (
        table.counts_rows(column) or (rises_in_whole_steps and len(values) > 3)
    )


def _metres(table: Table, names: list[str]) -> Real:
    """The length of each column's unit. One that is named once holds for all."""
    own = [_unit_of(name, table) for name in names]
    stated = set(filter(None, own))
    if not stated:
        notes = list(table.notes)
        for column, name in enumerate(table.header):
            notes += table.cells(column) if "unit" in name.lower() else []
        units = (unit for note in notes for unit in _STATED_UNIT.findall(note.lower()))
        stated = set(map(_length_m, units)) or {1.0}
    if len(stated) > 1 and None in own:
        raise InputError(
            f"{table.path} names several units; write each column's in its header, as in x_mm."
        )
    return np.array([length_m or min(stated) for length_m in own])


def _unit_of(name: str, table: Table) -> float | None:
    words = _words(name)
    joined = _JOINED_NAME.fullmatch("".join(words))
    for word in [joined[2] or ""] if joined else reversed(words):
        if re.fullmatch(_UNIT, word):
            return _length_m(word)
    if words[-1:] == ["in"]:
        return _length_m("inch")
    if re.search(r"[(\[].*[)\]]|\b(.m|deg|rad|px)$", name.lower().replace("_", " ")):
        raise InputError(f"The unit of {name!r} in {table.path} is not known; use m, cm or mm.")
    return None


def _length_m(unit: str) -> float:
    return next(length_m for names, length_m in _METRES.items() if re.fullmatch(names, unit))
