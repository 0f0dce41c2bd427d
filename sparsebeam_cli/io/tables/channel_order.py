"""Either a table's rows or its channel numbers could give the order, so the two must agree."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.ordering import numbers_ascend
from sparsebeam_cli.io.tables.lengths import unit_in_name, words_of
from sparsebeam_cli.io.tables.table import Table, to_number
from sparsebeam_cli.limits import MAX_CHANNELS

_CHANNEL_WORDS = {"channel", "channels", "chan", "ch", "kanal", "canal", "input"}
_OTHER_QUANTITY = re.compile(
    r"serial|serie|^s/?n\b|sens|gain|fa[ck]tor|calib|weight|angle|azim|elev|deg|radius|length|delay"
    r"|db\b|date|year|model|type|desc|comment|note|remark"
)


def refuse_disorder(table: Table, value_columns: Collection[int]) -> None:
    """A column that is headed channel decides alone; without one, any could hold the channels."""
    names = [name.lower() for name in table.header] or [""] * len(table.rows[0].cells)
    numbering = [
        column
        for column, name in enumerate(names)
        if column not in value_columns
        and not _OTHER_QUANTITY.search(name)
        and unit_in_name(name) in (None, "inch")  # "line in" is no length
        and _could_number_channels(table.cells(column))
    ]
    headed = [column for column in numbering if _CHANNEL_WORDS & set(words_of(names[column]))]
    for column in headed or numbering:
        name = f" ({table.header[column]})" if names[column] else ""
        fix = "remove that column" if headed else "head the column of the channels 'channel'"
        refuse_unless_ascending(table.cells(column), table.path, f"column {column + 1}{name}", fix)


def refuse_unless_ascending(labels: Sequence[str], path: Path, where: str, other_fix: str) -> None:
    numbers = [to_number(label) for label in labels]
    if all(number % 1 == 0 for number in numbers):
        ascend = numbers == sorted(numbers)
    elif _is_alphabet(labels):
        ascend = list(labels) == sorted(labels)
    else:
        ascend = numbers_ascend(labels)
    if not ascend:
        raise InputError(
            f"The rows of {path} are not in the order of their numbers or labels in {where}; "
            f"sort them into channel order, or if they are in it, {other_fix}."
        )


def _could_number_channels(cells: list[str]) -> bool:
    if len(set(cells)) < len(cells):
        return False
    numbers = sorted(to_number(cell) for cell in cells)
    if all(number % 1 == 0 for number in numbers):
        successive = numbers[-1] - numbers[0] == len(numbers) - 1
        return numbers[0] >= 0 and (successive or numbers[-1] <= MAX_CHANNELS)
    return all(map(math.isnan, numbers))  # labels: no cell is a number


def _is_alphabet(labels: Sequence[str]) -> bool:
    codes = [ord(label) for label in labels if len(label) == 1]
    return len(codes) == len(labels) and max(codes) - min(codes) == len(codes) - 1
