"""A result's tables as CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, TextIO

import h5py
import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import check_replaceable, replacing
from sparsebeam_cli.io.results import FLOOR, SourceTable, read_scale, region_datasets, source_pages
from sparsebeam_cli.views.power import TOTAL, power_rows
from sparsebeam_cli.views.tables import csv_cell, region_ranking
from sparsebeam_cli.views.tracks import track_table

Rows = Iterator[Sequence[Any]]  # the header first

_LAST_COLUMN = "level_units"


def save_csv(file: h5py.File, table: str, output: Path, force: bool) -> None:
    check_replaceable(output, [Path(file.filename)], _is_exported, force)
    # By the byte order mark a spreadsheet knows the encoding of the regions' names.
    encoding = "utf-8" if all(map(str.isascii, region_datasets(file))) else "utf-8-sig"
    with replacing(output) as partial, partial.open("w", encoding=encoding, newline="") as stream:
        write_csv(file, table, stream)


def write_csv(file: h5py.File, table: str, stream: TextIO) -> None:
    if table == "tracks" and len(file["time_s"]) == 1:
        raise InputError("This result has a single frame; set spectrum.frame_s and localize again.")
    if table in ("regions", "ranking") and not region_datasets(file):
        raise InputError(
            "This result has no regions; add regions to the config and localize again."
        )
    if table == "power":
        if TOTAL not in file:
            raise InputError(
                "This result has no sound power; add `holography: {}` to the config and "
                "localize again."
            )
        return write_rows(power_rows(file), read_scale(file).of_sound_power.label, stream)
    if table == "sources":
        rows = source_rows(source_pages(file))
    elif table == "tracks":
        columns, tracks = track_table(file)
        rows = iter([columns, *tracks])
    else:
        rows = _region_rows(file) if table == "regions" else _ranking_rows(file)
    write_rows(rows, read_scale(file).label, stream)


def write_rows(rows: Rows, level_units: str, stream: TextIO) -> None:
    """Every row ends with the unit of its level, so that it can be pasted anywhere."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*next(rows), _LAST_COLUMN])
    writer.writerows([*map(_field, row), level_units] for row in rows)


def source_rows(pages: Iterable[SourceTable]) -> Rows:
    for index, page in enumerate(pages):
        if not index:
            yield page.dtype.names or ()
        yield from page.tolist()


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}" if -np.inf < value < np.inf else ""
    return csv_cell(value)


def _region_rows(file: h5py.File) -> Rows:
    scale, datasets = read_scale(file), region_datasets(file)
    names = [name for name in ("frequency_hz", "band_lower_hz", "band_upper_hz") if name in file]
    bands = [file[name][()].tolist() for name in names]
    yield ["region", "time_s", *names, "power", "level_db", "floor_db", "below_floor"]
    floors = file[FLOOR][()] if FLOOR in file else np.full(file["power"].shape[:2], np.nan)
    for name in (each["region"] for each in region_ranking(file)):
        frames = zip(file["time_s"][()].tolist(), datasets[name][()], floors, strict=True)
        for time_s, power, floor in frames:
            columns = power, scale.level_db(power), scale.level_db(floor), np.isnan(power)
            levels = (each.tolist() for each in columns)
            yield from zip(repeat(name), repeat(time_s), *bands, *levels, strict=False)


def _ranking_rows(file: h5py.File) -> Rows:
    ranking = region_ranking(file)
    yield list(ranking[0])
    yield from (list(each.values()) for each in ranking)


def _is_exported(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(4096).rstrip().endswith(f",{_LAST_COLUMN}".encode())
