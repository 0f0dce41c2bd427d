"""What changed between two results: in each region, band and source, with standard errors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.results import LevelScale, Result, SourceTable
from sparsebeam_cli.physics.regions import Region
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.gathering import merged, place_numbers
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.space import Space

Change = dict[str, Any]

_DB_PER_NEPER = 10 / np.log(10)
_MOST_SOURCES = 200


class _Levels(NamedTuple):
    """Each is (F,), averaged over frames."""

    power: Real  # 0 below the floor
    variance: Real  # of `power`; NaN where the result does not tell it
    hidden: Real  # the most that the frames below the floor can add

    def band(self, index: int) -> "_Levels":
        return _Levels(*(each[index : index + 1] for each in self))


@dataclass(frozen=True, eq=False)
class Changes:
    regions: list[Change]  # each with its "bands"
    bands: list[Change]  # of all listed sources together
    sources: list[Change]
    warnings: list[str]


def changes_between(before: Selection, after: Selection) -> Changes:
    _refuse_unlike(before, after)
    pair, scale = (before, after), before.result.scale
    shapes, other_shapes = before.space.regions, after.space.regions
    shared = [name for name in shapes if shapes[name] == other_shapes.get(name)]

    def by_band(levels: list[_Levels]) -> list[Change]:
        return [
            {"frequency_hz": centre_hz} | _change(scale, *(each.band(index) for each in levels))
            for index, centre_hz in enumerate(before.frequency_hz.tolist())
        ]

    regions: list[Change] = []
    for name in shared:
        levels = [
            _levels(each, _inside(each, shapes[name]), each.result.regions[name]) for each in pair
        ]
        regions.append({"region": name} | _change(scale, *levels) | {"bands": by_band(levels)})
    regions.sort(key=lambda each: -np.nan_to_num(each["before_db"], nan=-np.inf))
    warnings = [
        f"The region {name} is not the same in both results, and is left out."
        for name in shapes | other_shapes
        if name not in shared
    ]
    warnings += _unlike_settings(before.result, after.result)
    for side, each in zip(("Before", "After"), pair, strict=True):
        warnings += [f"{side}: {warning}" for warning in each.result.warnings]
    bands = by_band([_levels(each, each.sources) for each in pair])
    return Changes(regions, bands, _sources(before, after, warnings), warnings)


def _refuse_unlike(before: Selection, after: Selection) -> None:
    first, second = before.result, after.result
    fix = "localize both with one config"
    for result in (first, second):
        if result.scale.power_units == "1":
            raise InputError(
                f"The maps of {result.method} are no levels, so their difference means nothing; "
                "localize with another method."
            )
    if first.scale != second.scale:
        raise InputError(
            f"The units differ: {first.scale.label} against {second.scale.label}; "
            "give both the same calibration and weighting."
        )
    if not _same(_grid_values(before.space), _grid_values(after.space)):
        texts = _grid_text(before.space), _grid_text(after.space)
        raise InputError(f"The grids differ: {_against(*texts)}; {fix}.")
    edges = [
        {"centres": each.frequency_hz}
        | ({} if each.band_edges_hz is None else {"edges": each.band_edges_hz})
        for each in (first, second)
    ]
    if not _same(*edges):
        texts = wording.band_text(first, before.bands), wording.band_text(second, after.bands)
        raise InputError(f"The bands differ: {_against(*texts)}; {fix}, at one sample rate.")
    if before.is_sparse != after.is_sparse:
        raise InputError(f"The maps of {first.method} and {second.method} differ in kind; {fix}.")


def _against(first: str, second: str) -> str:
    return f"{first} against {second}" if first != second else f"both are {first}, but not the same"


def _grid_values(space: Space) -> dict[str, Any]:
    return space.coordinates | space.fixed


def _same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return first.keys() == second.keys() and all(
        np.shape(first[key]) == np.shape(second[key]) and np.allclose(first[key], second[key])
        for key in first
    )


def _grid_text(space: Space) -> str:
    ranges = [
        f"{name} {values.min():g} to {values.max():g} in {len(values)} points"
        for name, values in space.coordinates.items()
    ]
    return ", ".join(ranges + [f"{name} {value:g}" for name, value in space.fixed.items()])


def _unlike_settings(first: Result, second: Result) -> list[str]:
    configs = first.provenance.config, second.provenance.config
    return [
        f"The results differ in {section}.{key}, which may be part of the change."
        for section, key in (("method", "name"), ("array", "reference"))
        if len({str(each.get(section, {}).get(key)) for each in configs}) > 1
    ]


def _inside(chosen: Selection, region: Region) -> SourceTable:
    rows, names = chosen.sources, _grid_values(chosen.space)
    places = {name: rows[name] for name in names if name in (rows.dtype.names or ())}
    kind: Any = chosen.result.grid_kind
    grid = Grid(kind, {}, places, edges=np.zeros((0, 2), int), cell_size=np.ones(len(rows)))
    try:
        return rows[region.cells(grid)] if len(rows) else rows
    except InputError:  # it holds none of them
        return rows[:0]


def _levels(chosen: Selection, rows: SourceTable, power: Real | None = None) -> _Levels:
    """Of `power` (T, F), which `rows` lie in; by default, of their sum.

    Var P = sum (P_i e_i)^2 + P_random^2 / (B T): the errors of the fit, and the scatter between
    two takes of a steady random sound that fills the band. Tones have none.
    """
    result, columns = chosen.result, rows.dtype.names or ()
    shape = len(result.time_s), len(result.frequency_hz)
    maps = tuple(np.searchsorted(getattr(result, n), rows[n]) for n in ("time_s", "frequency_hz"))

    def by_map(values: Any) -> Real:
        total = np.zeros(shape)
        np.add.at(total, maps, values)
        return total

    def column(name: str) -> Real:
        return rows[name] if name in columns else np.full(len(rows), np.nan)

    power = by_map(rows["power"]) if power is None else np.nan_to_num(power)
    errors = rows["power"] * column("level_error_db") / _DB_PER_NEPER
    variance = by_map(np.nan_to_num(errors) ** 2)
    random = (power - by_map(rows["power"] * np.isfinite(column("tone_hz")))).clip(min=0)
    if (n_independent := _time_bandwidth(result)) is not None:
        variance += random**2 / n_independent
    else:
        variance[(power > 0) & (by_map(np.isfinite(errors)) == 0)] = np.nan
    hidden = np.where(power > 0, 0, result.diagnostics.get("floor_power", np.nan))
    return _Levels(power.mean(axis=0), variance.mean(axis=0) / shape[0], hidden.mean(axis=0))


def _time_bandwidth(result: Result) -> Real | None:
    """(F,), of one frame. The result of a spectra file or of single bins does not tell it."""
    spectrum, given = (result.provenance.config.get(name, {}) for name in ("spectrum", "input"))
    duration_s = spectrum.get("frame_s") or 2 * (result.time_s[0] - given.get("start_s", 0))
    if "block_size" not in spectrum or duration_s <= 0:
        return None
    if result.band_edges_hz is not None and "frequencies_hz" not in spectrum:
        return duration_s * np.ptp(result.band_edges_hz, axis=1)
    if "frequencies_hz" in spectrum or len(result.frequency_hz) == 1:
        return None
    return duration_s * np.gradient(result.frequency_hz)


def _change(scale: LevelScale, before: _Levels, after: _Levels) -> Change:
    """A level below the floor is NaN, and the change then has a bound instead of a value."""
    powers = np.array([before.power.sum(), after.power.sum()])
    powers[powers <= 0] = np.nan
    # A band that only one side hears holds, on the other, anything from nothing to its floor.
    hidden = np.array([before.hidden[after.power > 0].sum(), after.hidden[before.power > 0].sum()])
    variances = [before.variance.sum(), after.variance.sum()] + np.nan_to_num(hidden) ** 2 / 3
    before_db, after_db = scale.level_db(powers).tolist()
    bounds_db = np.where(np.isnan(powers) & (hidden > 0), scale.level_db(hidden), np.nan).tolist()
    return {
        "before_db": before_db,
        "after_db": after_db,
        "change_db": after_db - before_db,
        "change_error_db": float(_DB_PER_NEPER * np.sqrt((variances / powers**2).sum())),
        "change_at_least_db": after_db - bounds_db[0],
        "change_at_most_db": bounds_db[1] - before_db,
    }


def _sources(before: Selection, after: Selection, warnings: list[str]) -> list[Change]:
    space, n_before = before.space, len(before.sources)
    rows = _side_by_side(before, after)
    numbers: Index = place_numbers(rows, space, _MOST_SOURCES)
    if (numbers < 0).any():
        warnings.append(f"Only the {_MOST_SOURCES} loudest sources are compared.")
    sources = []
    for number in range(numbers.max(initial=-1) + 1):
        here = numbers == number
        (centre,) = space.placed(merged(rows[here], space))
        sides = (before, here[:n_before]), (after, here[n_before:])
        change = _change(before.result.scale, *(_levels(c, c.sources[own]) for c, own in sides))
        status = "kept" if here[:n_before].any() else "new"
        status = status if here[n_before:].any() else "gone"
        place = {name: float(centre[name]) for name in space.names}
        sources.append(place | {"status": status} | change)
    return sorted(sources, key=lambda each: -np.fmax(each["before_db"], each["after_db"]))


def _side_by_side(before: Selection, after: Selection) -> SourceTable:
    """The rows of both, as if they were frames of one result."""
    others = after.sources.dtype.names or ()
    columns = [name for name in before.sources.dtype.names or () if name in others]
    rows = np.concatenate([before.sources[columns], after.sources[columns]])
    rows["time_s"][len(before.sources) :] += 1 + before.time_s[-1] - after.time_s[0]
    return rows
