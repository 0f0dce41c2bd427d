"""The text of a table, whether the file is text or a workbook."""

import zipfile
from pathlib import Path
from typing import Any

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import decoded, opened
from sparsebeam_cli.io.formats import file_format, refusing_faults
from sparsebeam_cli.io.tables.lengths import axis_of
from sparsebeam_cli.limits import MAX_TABLE_BYTES, MAX_WORKBOOK_BYTES, refuse_above

_FIX = "check that it is the right file"


def read_text(path: Path, most_bytes: int = MAX_TABLE_BYTES) -> str:
    """A workbook's cells are separated by tabs."""
    if path.is_file() and file_format(path) == "workbook":
        text = _workbook_text(path)
        refuse_above(most_bytes, len(text), f"characters in {path}", _FIX)
        return text
    with opened(path) as file:
        refuse_above(most_bytes, path.stat().st_size, f"bytes in {path}", _FIX)
        text = decoded(file.read(most_bytes))
    if "\0" in text:
        raise InputError(f"{path} is neither text nor a workbook; save the table as CSV.")
    return text


def _workbook_text(path: Path) -> str:
    from python_calamine import CalamineWorkbook

    refuse_above(MAX_WORKBOOK_BYTES, path.stat().st_size, f"bytes in {path}", _FIX)
    with refusing_faults(path, "workbook"), opened(path) as file:
        if zipfile.is_zipfile(file):
            parts = zipfile.ZipFile(file).infolist()
            size = sum(part.file_size for part in parts if part.filename.endswith((".xml", ".bin")))
            refuse_above(MAX_WORKBOOK_BYTES, size, f"unpacked bytes in {path}", _FIX)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    texts = {name: [list(map(_cell_text, row)) for row in rows] for name, rows in sheets.items()}
    filled = [name for name, rows in texts.items() if sum(map(any, rows)) > 0]
    numeric = [name for name in filled if sum(map(_holds_a_number, sheets[name])) > 1] or filled
    headed = [
        name
        for name in numeric
        if any({"x", "y"} <= {*map(axis_of, row)} for row in texts[name][:50])
    ]
    if len(chosen := headed or numeric) > 1:
        raise InputError(
            f"{path} has tables on several sheets ({', '.join(chosen)}); save the one that is "
            "meant as a file of its own."
        )
    return "\n".join("\t".join(row) for name in chosen for row in texts[name])


def _holds_a_number(row: list[Any]) -> bool:
    return any(isinstance(cell, int | float) for cell in row)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        # With an exponent, 12.125 cannot be suspected of counting thousands.
        return str(int(cell)) if cell.is_integer() else f"{cell:.16e}"
    return " ".join(str(cell).split())
