"""Calibration factors, in Pa per stored unit, as XML or a table."""

import re
from pathlib import Path

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.acoular_xml import is_xml, pos_attributes, xml_notes
from sparsebeam_cli.io.tables.channel_order import refuse_disorder, refuse_unless_ascending
from sparsebeam_cli.io.tables.numbers import parse_table
from sparsebeam_cli.io.tables.table import Table
from sparsebeam_cli.io.tables.text import read_text
from sparsebeam_cli.limits import MAX_CHANNEL_TABLE_BYTES

_FACTOR_NAME = re.compile(r"fa[ck]tor|calib|gain|pa ?/")
_PASCALS_PER_UNIT = re.compile(r"(?<![a-z/])pa[ _]?(/|per)")
_OTHER_UNIT = re.compile(
    r"(?<![a-z])(db(fs|v|u|a|spl)?|de[cz]ibels?|(milli|m|u)?v(olts?)?[ _]?pa)(?![a-z])"
    r"|(/|per)[ _]?\S?pa(scal)?(?![a-z])|(gain|sens|cal|level|corr|offset|trim)[a-z]*db\b"
)
# As in "calibrated at 94 dB", which does not give the table's unit.
_ONE_LEVEL = re.compile(r"\d ?db[a-z]*( ?spl)?")
_LEVEL_NAME = re.compile(r"level|pegel|offset|(?<![a-z])spl(?![a-z])")
_SENSITIVITY = re.compile(r"sensitiv|sensibil|empfindlich|(?<![a-z])sens(?![a-z])")
_FIX = (
    "give the pascals per stored unit (for volts, 1000 over the mV/Pa; for a correction in dB, "
    "10^(dB/20)) under the header Pa/unit"
)


class NotFactorsError(InputError):
    """The file is a calibration, but of another quantity."""


def read_calibration(path: Path) -> Real:
    """(M,), from Acoular XML or a table with one row, or one column, for each channel."""
    text = read_text(path, MAX_CHANNEL_TABLE_BYTES)
    if is_xml(text):
        factors, labels = pos_attributes(text, path, ("factor",))
        refuse_unless_ascending(labels, path, "the Name attributes", "remove those")
        _refuse_other_quantities(["factor"], xml_notes(text), path)
        return factors[:, 0]
    table = parse_table(text, path, one_column_likely=True)
    columns = table.numeric_columns() if len(table.rows) == 1 else [_factor_column(table)]
    names = [table.header[column] for column in columns if table.header]
    _refuse_other_quantities(names, _remarks(table, columns), path)
    if len(table.rows) > 1 and table.counts_rows(columns[0]) and table.is_named_index(columns[0]):
        raise InputError(f"{path} holds only the channels' numbers; add a column of factors.")
    factors = table.values(columns).ravel()
    refuse_disorder(table, columns)
    refuse_decibels(factors.tolist(), str(path))
    return factors


def refuse_decibels(factors: list[float], name: str) -> None:
    """A few negative factors turn channels over; a sensitivity in dB is negative in all."""
    if factors and max(factors) < 0:
        raise NotFactorsError(f"{name} is all negative, like sensitivities in decibels; {_FIX}.")


def _remarks(table: Table, columns: list[int]) -> list[str]:
    """The text that may speak of `columns`: not the names of the others."""
    header = table.header
    notes = [note for note in table.notes if not header or not all(name in note for name in header)]
    for column in set(range(len(table.rows[0].cells))) - set(table.numeric_columns()):
        if column - 1 in columns or not header or "unit" in header[column].lower():
            notes += table.cells(column)
    return notes


def _refuse_other_quantities(names: list[str], notes: list[str], path: Path) -> None:
    """The columns' own names count most: a title may describe what the factors were made from."""
    header = " ".join(names).lower()
    if _PASCALS_PER_UNIT.search(header) and not _OTHER_UNIT.search(header):
        return
    says_factor = "factor" in header or any(
        _PASCALS_PER_UNIT.search(note.lower()) for note in notes
    )
    for text in (*names, *notes):
        said = _ONE_LEVEL.sub("", text.lower())
        if says_factor and text not in names:
            # "from sensitivities of 50 mV/Pa" explains the factors, and "unit: mV/Pa" denies them.
            said = re.sub(r"\d ?m?v ?/ ?pa", "", _SENSITIVITY.sub("", said))
        is_level = text in names and not says_factor and _LEVEL_NAME.search(said)
        if is_level or _SENSITIVITY.search(said) or _OTHER_UNIT.search(said):
            raise NotFactorsError(
                f"{path} does not hold factors but sensitivities or decibels, by its "
                f"{' '.join(text.split())[:60]!r}; {_FIX}."
            )


def _factor_column(table: Table) -> int:
    columns = table.numeric_columns()
    if len(columns) > 1:
        indices = [at for at in columns if table.is_named_index(at)]
        indices = indices or [at for at in columns[:1] if table.counts_rows(at)]
        columns = [at for at in columns if at not in indices] or columns[-1:]
    if len(columns) > 1 and table.header:
        names = {at: table.header[at].lower() for at in columns}
        others = [at for at in columns if _OTHER_UNIT.search(names[at])]
        factors = [at for at in columns if _FACTOR_NAME.search(names[at]) and at not in others]
        columns = factors or others[:1] or columns  # the others are refused by their name
    if len(columns) != 1:
        table.values(columns)  # a faulty line is the likelier cause, and the better message
        raise InputError(
            f"{table.path} has several columns of numbers; "
            "give the one with the pascals per stored unit the header factor."
        )
    return columns[0]
