"""A table of times and positions."""

from pathlib import Path

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.lengths import METRES, axis_of, stated_units, unit_in_name, words_of
from sparsebeam_cli.io.tables.numbers import parse_table
from sparsebeam_cli.io.tables.text import read_text

_TIME_WORDS = {"t", "time", "times", "timestamp", "zeit", "s", "sec", "seconds"}


def read_trajectory(path: Path) -> Real:
    """(T, 4): seconds, and x, y and z in metres. Without names, columns are in that order."""
    table = parse_table(read_text(path), path, one_column_likely=False)
    columns = table.numeric_columns()
    names = table.header or [""] * len(table.rows[0].cells)
    meanings = [
        "t" if _TIME_WORDS & set(words_of(each)) and not axis_of(each) else axis_of(each)
        for each in names
    ]
    if all(meanings.count(each) == 1 for each in "txyz"):
        columns = [meanings.index(each) for each in "txyz"]
    elif len(columns) != 4 or any(
        meanings[at] not in (None, each) for at, each in zip(columns, "txyz", strict=True)
    ):
        raise InputError(f"{path} is no trajectory; give it the columns time_s, x_m, y_m and z_m.")
    stated = stated_units(table.notes)
    usual = stated.pop() if len(stated) == 1 else "m"
    in_ms = {"ms", "msec", "milliseconds"} & set(words_of(names[columns[0]]))
    factors = [METRES[unit_in_name(names[at]) or usual] for at in columns[1:]]
    rows = table.values(columns) * [1e-3 if in_ms else 1, *factors]
    if len(rows) < 2:
        raise InputError(f"{path} holds one position; a trajectory takes at least two.")
    for at in np.flatnonzero(np.diff(rows[:, 0]) <= 0).tolist():
        raise InputError(
            f"The time on line {table.rows[at + 1].line} of {path} is not later than the one "
            "before; list each time once, in rising order."
        )
    return rows
