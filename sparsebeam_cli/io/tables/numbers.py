"""Tables of numbers as people and spreadsheets save them: the one reader under all text inputs."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.channel_order import refuse_unless_ascending
from sparsebeam_cli.io.tables.table import SAMPLE_LINES, Row, Table, is_value, to_number
from sparsebeam_cli.io.tables.text import read_text

_SAMPLE_CHARACTERS = 50_000
_HEADER_LINES = 20
_COMMENT = re.compile(r"""\s*"?(#(?!\d+\s*[,;\t]|[A-Z/0]{3,}[!?]|N/A)+|%+|//|!)""")
_TRAILING_COMMENT = re.compile(r"(?<=\d)\s+(#|%|//)(?![A-Z/0]{3,})[^\"]*$")
_FAULTY_NUMBER = re.compile(r"[-+.]*\d[-+.,'\d ]*(?<![,])[^\W\d]{0,2}")
_PANDAS_HEADER = re.compile(r"([,;\t])0(\1[1](\1[2])?)?")  # over an index and columns without names
_WORD = re.compile(r"[^\W\d]{3}")
_DATE_OR_TIME = re.compile(r"\d[-/]\d+[-/]\d|\d:\d\d|\d\.\d+\.\d{4}$")
_PROSE = re.compile(r"\b\d+\b|(\S+ ){4}")
_SUMMARY_LABELS = ("total", "sum", "mean", "average")
_DETACHED_UNIT = re.compile(r"\s+(?=[(\[])|\s*/\s*|\s+in\s+(?=[cm]?m\b)|\s+(?=[cm]?m\b)")
_UNIT_ALONE = re.compile(r"[(\[].*[)\]]|[cm]?m|in|-|", re.IGNORECASE)


def read_numbers(path: Path) -> list[float] | list[list[float]]:
    """A row or a column as a list, and a matrix as a list of rows."""
    table = parse_table(read_text(path), path, one_column_likely=True)
    columns = table.numeric_columns()
    if len(columns) > 1 and table.is_named_index(columns[0]) and table.counts_rows(columns[0]):
        refuse_unless_ascending(table.cells(columns.pop(0)), path, "the first column", "remove it")
    values = table.values(columns)
    numbers: list[float] = (values.ravel() if 1 in values.shape else values).tolist()
    return numbers


def parse_table(text: str, path: Path, one_column_likely: bool) -> Table:
    """Find the separator, the header and the rows; skip titles, comments and empty rows."""
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    lines = {at: line for at, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"\x1a')}
    content = {
        at: _TRAILING_COMMENT.sub("", line)
        for at, line in lines.items()
        if not _COMMENT.match(line)
    }
    if content and _PANDAS_HEADER.fullmatch(content[first := min(content)]):
        del content[first]
        lines[first] = re.sub(r"\d", "_", lines[first])
    n_sampled = max(_HEADER_LINES, _SAMPLE_CHARACTERS * len(lines) // (len(text) + 1))
    separator = _separator(list(content.values())[:n_sampled], path, one_column_likely)
    body = _body([Row(at, _split(line, separator)) for at, line in content.items()], path)
    width = max(len(row.cells) for row in body)
    if width * len(body) > 2 * len(text):
        widest = max(body, key=lambda row: len(row.cells))
        raise InputError(f"Line {widest.line} of {path} is far longer than the others; correct it.")
    body = [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in body]
    above = [line for at, line in lines.items() if at < body[0].line]
    in_body = {row.line for row in body}
    notes = [line for at, line in lines.items() if at not in in_body]
    return Table(path, _header(above, separator, body), body, notes)


def _value_columns(cells: list[str]) -> tuple[int, ...]:
    return tuple(at for at, cell in enumerate(cells) if is_value(cell))


def _split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip().strip("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str], path: Path, one_column_likely: bool) -> str:
    """The one that gives the most digits to numbers in rows of one form."""

    def score(separator: str) -> int:
        digits: Counter[tuple[int, ...]] = Counter()
        for line in lines:
            cells = _split(line, separator)
            columns = _value_columns(cells)
            digits[columns] += sum(char.isdigit() for at in columns for char in cells[at])
        return max(digits.values(), default=0)

    separator = max(";\t ,|", key=score)
    numeric = [line.strip() for line in lines if _value_columns(_split(line, separator))]
    if not numeric or not all(re.fullmatch(r"[+-]?\d+,\d+", line) for line in numeric):
        return separator
    # Every row is like 1,5: one number, or two.
    if any(re.search(r",0\d|^-0,", line) for line in numeric):
        return ";"
    header = lines[: [line.strip() for line in lines].index(numeric[0])][-1:]
    if header and header[0].count(",") == 1:
        return ","
    if header and len(_DETACHED_UNIT.sub("_", header[0]).split()) == 1:
        return ";"
    if not one_column_likely:
        return ","
    if len(numeric) > 1 and (np.diff([float(line.split(",")[0]) for line in numeric]) == 1).all():
        raise InputError(
            f"{numeric[0]} in {path} could be one number or two; "
            "write decimal points, or name the columns in a header."
        )
    return ";"


def _body(rows: list[Row], path: Path) -> list[Row]:
    """The rows between any title and closing note, which may hold numbers of their own."""
    forms = [_value_columns(row.cells) for row in rows]
    counts = Counter(filter(None, forms))
    if not counts:
        raise InputError(f"{path} holds no table of numbers; write one row for each entry.")
    usual = max(counts, key=lambda columns: counts[columns] * len(columns))
    regular = [at for at, form in enumerate(forms) if form == usual]
    if len(regular) > 2 and _is_counting_title(rows[regular[0]], rows[regular[1]], usual):
        del regular[0]
    first, last = regular[0], regular[-1]
    model = rows[first]
    # A faulty first or last row must be refused, not dropped.
    while first and _may_be_a_row(rows[first - 1].cells, model.cells, usual):
        first -= 1
    for at in range(last + 1, len(rows)):
        is_stump = forms[at] == usual[: len(forms[at])] == tuple(range(len(rows[at].cells)))
        if is_stump or _may_be_a_row(rows[at].cells, model.cells, usual):
            last = at
    if last > first and rows[last].cells[0].lower().strip(":") in _SUMMARY_LABELS:
        last -= 1
    width = max(len(rows[at].cells) for at in regular)
    for at in range(first, last + 1):
        if len(rows[at].cells) > width and len(forms[at]) > len(usual):
            raise InputError(
                f"Line {rows[at].line} of {path} has more numbers than the others; "
                "look for a stray separator or decimal comma."
            )
    return rows[first : last + 1]


def _is_counting_title(row: Row, following: Row, usual: tuple[int, ...]) -> bool:
    """Such as "64 microphones" above a column of numbers."""
    is_whole = all(row.cells[at].isdecimal() for at in usual)
    return len(usual) == 1 and is_whole and len(row.cells) > len(following.cells)


def _may_be_a_row(cells: list[str], model: list[str], usual: tuple[int, ...]) -> bool:
    """Whether a line has numbers, faulty or not, where the rows have theirs."""
    meant = [cells[at] for at in usual if at < len(cells) and cells[at]]
    if any(_DATE_OR_TIME.search(cell) for cell in meant):
        return False
    n_numbers = sum(is_value(cell) or bool(_FAULTY_NUMBER.fullmatch(cell)) for cell in meant)
    same_width = len(cells) == len(model)
    if len(usual) == 1:
        return n_numbers == 1 and same_width
    if cells and cells[0].isdecimal() and to_number(cells[0]) + 1 == to_number(model[0]):
        return True  # its index comes before the first row's
    if n_numbers == 1 and not any(re.search(r"\d[.,]\d", cell) for cell in meant):
        return False  # a count, or a title such as "Array 2"
    has_words = any(
        _WORD.search(cell) and not is_value(cell) for cell in cells[: usual[-1] + 1][usual[0] :]
    )
    return n_numbers >= len(usual) - 1 and (same_width or not has_words)


def _header(above: list[str], separator: str, body: list[Row]) -> list[str]:
    """The columns' names, from the nearest line above them that fits, with any row of units."""
    fitting = []
    for line in reversed(above[-_HEADER_LINES:]):
        bare = _COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line
        # A comment may name the columns with blanks, whatever separates the numbers.
        if names := _fitted_names(bare, separator, body) or _fitted_names(bare, " ", body):
            fitting.append(names)
    fitting.sort(key=lambda names: any(map(_PROSE.search, names)))
    if len(fitting) > 1 and all(map(_UNIT_ALONE.fullmatch, fitting[0])):
        return [f"{name} {unit}".strip() for unit, name in zip(*fitting[:2], strict=True)]
    return fitting[0] if fitting else []


def _fitted_names(line: str, separator: str, body: list[Row]) -> list[str]:
    names = _split(_DETACHED_UNIT.sub("_", line) if separator == " " else line, separator)
    columns = list(zip(*(row.cells for row in body[:SAMPLE_LINES]), strict=True))
    if len(names) == len(columns):
        return names
    given = [name for name in names if name]
    filled = [at for at, cells in enumerate(columns) if any(cells)]
    numeric = [at for at in filled if any(map(is_value, columns[at]))]
    # Tabs that align, names for the numbers alone, or none for the row labels as in R.
    labelled = (
        len(filled) > 2
        and len(set(columns[0])) == len(columns[0])
        and not any(re.search("[.,]", cell) for cell in columns[0])
    )
    for named in (filled, numeric, filled[1:] if labelled else []):
        if given and len(given) == len(named):
            by_column = dict(zip(named, given, strict=True))
            return [by_column.get(at, "") for at in range(len(columns))]
    if separator != " " and len(names) > numeric[-1]:
        return (names + [""] * len(columns))[: len(columns)]
    return []
