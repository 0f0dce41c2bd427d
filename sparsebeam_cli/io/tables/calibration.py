"""Calibration factors, in Pa per stored unit, as XML or a table."""

import re
from pathlib import Path

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import read_text
from sparsebeam_cli.io.tables.acoular_xml import is_xml, pos_attributes
from sparsebeam_cli.io.tables.numbers import Table, parse_table

_FACTOR_NAME = re.compile(r"fa[ck]tor|calib|gain|pa ?/")
_NOT_A_FACTOR = re.compile(r"(?<![a-z])(db(fs|v)?|m?v[ _]?(/|per)?[ _]?pa)(?![a-z])")


def read_calibration(path: Path) -> Real:
    """(M,), from Acoular XML or a table with one row, or one column, for each channel."""
    text = read_text(path)
    if is_xml(text):
        return pos_attributes(text, path, ("factor",))[:, 0]
    table = parse_table(text, path, one_column_likely=True)
    columns = table.numeric_columns() if len(table.rows) == 1 else [_factor_column(table)]
    name = table.header[columns[-1]] if table.header else ""
    if _NOT_A_FACTOR.search(name.lower()):
        raise InputError(
            f"The column {name!r} of {path} does not hold factors; "
            "give the pascals per stored unit, by which the samples are multiplied."
        )
    if len(table.rows) > 1 and table.counts_rows(columns[0]) and table.is_named_index(columns[0]):
        raise InputError(f"{path} holds only the channels' numbers; add a column of factors.")
    return table.values(columns).ravel()


def _factor_column(table: Table) -> int:
    columns = table.numeric_columns()
    if len(columns) > 1:
        names = [name.lower() for name in table.header]
        indices = [at for at in columns if table.is_named_index(at) and table.counts_rows(at)]
        indices = indices or [at for at in columns[:1] if table.counts_rows(at)]
        for index in indices:
            table.refuse_unsorted(index)
        columns = [at for at in columns if at not in indices]
        columns = [at for at in columns if names and _FACTOR_NAME.search(names[at])] or columns
    if len(columns) != 1:
        table.values(columns)  # a faulty line is the likelier cause, and the better message
        raise InputError(
            f"{table.path} has several columns of numbers; "
            "give the one with the calibration the header factor."
        )
    return columns[0]
