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
    r"serial|serie|sensitiv|gain|fa[ck]tor|calib|weight|angle|azim|elev|orient|radius|length|delay"
    r"|\b(s ?n|sens|deg|db|date|year|model|type|desc|description|comments?|notes?|remarks?)\b"
)


def refuse_disorder(table: Table, value_columns: Collection[int]) -> None:
    """A column that is headed channel decides alone; without one, any could hold the channels."""
    names = [" ".join(words_of(name)) for name in table.header] or [""] * len(table.rows[0].cells)
    labels = {
        column: [cell for cell in table.cells(column) if re.search(r"\w", cell)]
        for column, name in enumerate(names)
        if column not in value_columns and _may_name_channels(name)
    }
    labels = {column: each for column, each in labels.items() if 1 < len(each) == len(set(each))}
    headed = [column for column in labels if _CHANNEL_WORDS & set(names[column].split())]
    for column in headed or [at for at in labels if _could_number_channels(labels[at])]:
        name = f" ({table.header[column]})" if names[column] else ""
        fix = "remove that column" if headed else "head the column of the channels 'channel'"
        refuse_unless_ascending(labels[column], table.path, f"column {column + 1}{name}", fix)


def refuse_unless_ascending(labels: Sequence[str], path: Path, where: str, other_fix: str) -> None:
    ranks = _ranks(labels)
    if not (numbers_ascend(labels) if ranks is None else ranks == sorted(ranks)):
        raise InputError(
            f"The rows of {path} are not in the order of their numbers or labels in {where}; "
            f"sort them into channel order, or if they are in it, {other_fix}."
        )


def _may_name_channels(name: str) -> bool:
    is_length = unit_in_name(name) not in (None, "inch")  # "line in" is none
    return name.endswith("channel") or not (is_length or _OTHER_QUANTITY.search(name))


def _could_number_channels(cells: list[str]) -> bool:
    """Labels could; so could whole numbers that are small or successive."""
    numbers = sorted(number for number in map(to_number, cells) if not math.isnan(number))
    if not numbers:
        return True
    is_whole = numbers[0] >= 0 and all(number % 1 == 0 for number in numbers)
    return is_whole and (numbers[-1] <= MAX_CHANNELS or _are_successive(numbers))


def _ranks(labels: Sequence[str]) -> Sequence[float] | None:
    """Where one number or letter ranks each label, as in 2, "left 2" or B."""
    numbers = [to_number(label) for label in labels]
    if all(number % 1 == 0 for number in numbers):
        return numbers
    counts = [
        int(found[0]) for label in labels if len(found := re.findall("[0-9]{1,9}", label)) == 1
    ]
    letters = [ord(label) for label in labels if len(label) == 1]
    whole = (each for each in (counts, letters) if len(each) == len(labels))
    return next(filter(_are_successive, whole), None)


def _are_successive(numbers: Sequence[float]) -> bool:
    return len(set(numbers)) == len(numbers) == max(numbers) - min(numbers) + 1
