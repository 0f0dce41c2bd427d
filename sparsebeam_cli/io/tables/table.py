"""The cells of a table, and the numbers in them."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError

SAMPLE_LINES = 2000  # from which the layout is told
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][+-]?\d+)?")
_NO_VALUE = re.compile(r"[+-]?(nan|inf|infinity)|#[a-z/0]+[!?]?|n/?a|null", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d?[.,]\d{3}")
_INDEX_NAME = re.compile(
    r"(mic|microphone|channel|chan|ch|sensor|point)?(index|idx|id|no|nr|num|number|n|i)?"
    r"|name|label|unnamed"
)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: list[str]  # one name for each column, or none at all
    rows: list[Row]  # all of one width
    notes: list[str]  # every other line: titles, the header, comments

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]

    def numeric_columns(self) -> list[int]:
        """Those with any number in them: their other cells are faults, not text."""
        columns = zip(*(row.cells for row in self.rows[:SAMPLE_LINES]), strict=True)
        return [at for at, cells in enumerate(columns) if any(map(is_value, cells))]

    def counts_rows(self, column: int) -> bool:
        """Whether a column holds successive whole numbers, in any order."""
        values = np.sort([to_number(cell) for cell in self.cells(column)])
        return bool(values[0] >= 0 and values[0] % 1 == 0 and (np.diff(values) == 1).all())

    def is_named_index(self, column: int) -> bool:
        """Whether whole numbers stand under a name such as channel, or under none as in pandas."""
        if not self.header or not all(to_number(cell) % 1 == 0 for cell in self.cells(column)):
            return False
        name = re.sub("[^a-z]", "", self.header[column].lower())
        return bool(_INDEX_NAME.fullmatch(name)) if name else self.counts_rows(column)

    def transposed(self) -> "Table":
        """With the first column as the header, and the header as a column."""
        lines = [self.header, *(row.cells for row in self.rows)]
        header, *columns = zip(*filter(None, lines), strict=True)
        rows = [Row(self.rows[0].line, list(cells)) for cells in columns]
        return Table(self.path, list(header), rows, self.notes)

    def values(self, columns: list[int]) -> Real:
        """(rows, columns), refused unless every cell is a number that can be read one way."""
        cells = [row.cells[column] for row in self.rows for column in columns]
        values = np.array([to_number(cell) for cell in cells])

        def refusal(at: int, fault: str, fix: str) -> InputError:
            row, column = divmod(at, len(columns))
            found = f"has {cells[at][:40]!r}" if cells[at] else "is empty"
            return InputError(
                f"Line {self.rows[row].line} of {self.path} {found} in column "
                f"{columns[column] + 1}{fault}; {fix}."
            )

        for at in np.flatnonzero(~np.isfinite(values)).tolist():
            raise refusal(at, "", "write a plain number there")
        commas, points = ([at for at, cell in enumerate(cells) if mark in cell] for mark in ",.")
        fix = "use one decimal mark and no thousands separator"
        if commas and points:
            raise refusal(min(commas, points, key=len)[0], ", unlike its other numbers", fix)
        marked = commas or points
        grouped = marked and all(_GROUPED.fullmatch(cells[at]) for at in marked)
        if grouped and 100 <= abs(values).max() < 1000:
            raise refusal(marked[0], ", which could count thousands", fix)
        return values.reshape(len(self.rows), len(columns))


def to_number(cell: str) -> float:
    """NaN unless the cell is a plain number, with a decimal point or comma."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _NO_VALUE.fullmatch(cell))
