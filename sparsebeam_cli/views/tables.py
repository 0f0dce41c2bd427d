"""A result's sources and regions as text and as JSON, a page at a time."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import (
    FLOOR,
    UNEXPLAINED,
    read_scale,
    read_warnings,
    region_datasets,
    source_pages,
)
from sparsebeam_cli.views.power import BY_REGION, TOTAL, whole_levels_db
from sparsebeam_cli.views.tracks import track_table

_DECIMALS = {"s": 3, "hz": 1, "m": 4, "deg": 2, "db": 2}
_LEAST_WIDTH = 9


def printable(text: str) -> str:
    """Users' text for a terminal: control characters are spelt out, not obeyed."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def csv_cell(value: Any) -> Any:
    """Users' text for a CSV file: a spreadsheet must not take it for a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def cell_text(column: str, value: Any) -> str:
    """A value with the decimals that suit the unit in its column's name."""
    if isinstance(value, str):
        return printable(value)
    if value is None or math.isnan(value):
        return "-"
    decimals = _DECIMALS.get(column.rpartition("_")[2])
    return f"{value:.6g}" if decimals is None else f"{value:z.{decimals}f}"


def text_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Right-aligned lines. A list of rows is measured; a stream of them gets fixed widths."""
    widths = [max(len(column), _LEAST_WIDTH) for column in columns]
    cells: Iterable[list[str]] = (list(map(cell_text, columns, row)) for row in rows)
    if isinstance(rows, list):
        cells = list(cells)
        widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
    yield "  ".join(map(str.rjust, columns, widths))
    for row in cells:
        yield "  ".join(map(str.rjust, row, widths))


def region_ranking(file: h5py.File) -> list[dict[str, Any]]:
    """Each region's power, summed over frequency and averaged over time, loudest first.

    Maps in which it is below the floor add nothing, and if it is in all, it has no level.
    """
    scale, floor_db = read_scale(file), {}
    powers = {name: region_total(each[()]) for name, each in region_datasets(file).items()}
    if FLOOR in file:
        floor_db["floor_db"] = float(scale.level_db(file[FLOOR][()].sum(axis=1).mean()))
    radiated_db = whole_levels_db(file)[1] if BY_REGION in file else {}
    return [
        {"region": name, "power": power, "level_db": float(scale.level_db(power)), **floor_db}
        | {"below_floor": math.isnan(power)}
        | ({"sound_power_db": radiated_db[name]} if radiated_db else {})
        for name, power in sorted(powers.items(), key=lambda pair: -np.nan_to_num(pair[1]))
    ]


def region_total(power: Real) -> float:
    return math.nan if np.isnan(power).all() else float(np.nansum(power, axis=1).mean())


def region_level_text(level_db: float, floor_db: float = math.nan) -> str | float:
    floor = "" if math.isnan(floor_db) else f" ({floor_db:.1f})"
    return f"below the floor{floor}" if math.isnan(level_db) else level_db


def result_text(file: h5py.File) -> Iterator[str]:
    """The source table, without columns that say nothing, then the tracks and the regions."""
    group = file["sources"]
    unwanted = {"power"} if len(file["time_s"]) > 1 else {"power", "time_s", "id"}
    columns = [name for name in group.attrs["columns"].split() if name not in unwanted]
    details = columns[columns.index("level_db") + 1 :]
    filled = {
        name for page in source_pages(file) for name in details if np.isfinite(page[name]).any()
    }
    columns = [name for name in columns if name not in details or name in filled]
    yield f"# {file.attrs['method']}, levels in {read_scale(file).label}"
    yield from text_table(
        columns, (row for page in source_pages(file) for row in page[columns].tolist())
    )
    if not len(group["power"]):
        warned = any(UNEXPLAINED in each for each in read_warnings(file))
        yield "# the sound is not explained" if warned else "# no source stands above the floor"
    elif len(file["time_s"]) > 1:
        yield from _tracks_text(file)
    if TOTAL in file:
        level = cell_text("level_db", whole_levels_db(file)[0])
        yield f"# sound power in {read_scale(file).of_sound_power.label}, of all sources: {level}"
    if ranking := region_ranking(file):
        yield ""
        more = ["sound_power_db"] * (BY_REGION in file)
        rows = [
            [each["region"], region_level_text(each["level_db"], each.get("floor_db", math.nan))]
            + [each[name] for name in more]
            for each in ranking
        ]
        yield from text_table(["region", "level_db", *more], rows)


def _tracks_text(file: h5py.File) -> Iterator[str]:
    """As comments, so that what reads the source table from the text can pass over them."""
    columns, rows = track_table(file)
    fixed = [name for name in columns[5 : columns.index("level_db")] if name not in file]
    shown = [
        at for at, name in enumerate(columns) if not name.endswith(tuple(fixed)) or name in fixed
    ]
    yield "# tracks" if rows else "# no source lasts long enough for a track"
    if rows:
        lines = text_table(
            [columns[at] for at in shown], [[row[at] for at in shown] for row in rows]
        )
        yield from (f"# {line}" for line in lines)


def result_json(file: h5py.File, head: dict[str, Any]) -> Iterator[str]:
    """The parts of one line of JSON, which starts with the keys of `head`."""
    head = head | {"level_units": read_scale(file).label}
    head["warnings"] = list(file["provenance/warnings"].asstr(errors="replace")[()])
    if TOTAL in file:
        head |= without_nan([("sound_power_db", whole_levels_db(file)[0])])
    if ranking := region_ranking(file):
        head["regions"] = [without_nan(each.items()) for each in ranking]
    yield json.dumps(head)[:-1] + ', "sources": ['
    for index, page in enumerate(source_pages(file)):
        names = page.dtype.names or ()
        rows = [without_nan(zip(names, row, strict=True)) for row in page.tolist()]
        yield (", " if index else "") + json.dumps(rows)[1:-1]
    yield "]}\n"


def without_nan(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {
        name: value if isinstance(value, str) or math.isfinite(value) else None
        for name, value in items
    }
