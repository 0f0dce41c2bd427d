"""The columns of the source table, and how places on a grid become a row."""

from functools import cache

import numpy as np

from sparsebeam_cli.datatypes import Grid, Real, Source


def detail_columns(grid: Grid) -> list[str]:
    """The keys that `Source.details` may have on this grid."""
    columns = [_column(name, what) for what in ("error", "extent") for name in _free_axes(grid)]
    return ["level_error_db", *columns, "distance_m", "tone_hz"]


def point_row(
    grid: Grid, place: Real, power: float, errors: Real | None = None, power_error: float = 0.0
) -> Source:
    """`place` and its standard `errors` hold a value for each of `Grid.coordinates`."""
    details = {}
    if errors is not None:
        details = {"level_error_db": float(10 * np.log10(1 + power_error / power))}
        details |= _details(grid, "error", errors)
    return Source(_coordinates(grid, place), float(power), details)


def extended_row(grid: Grid, places: Real, shares: Real, power: float) -> Source:
    """At the centroid of (K, C) places, as long as an even spread with their variance."""
    centre, variance = moments(grid, places, shares)
    extents = _details(grid, "extent", np.sqrt(12 * variance))
    return Source(_coordinates(grid, centre), float(power), extents)


def moments(grid: Grid, places: Real, shares: Real) -> tuple[Real, Real]:
    """Mean and variance of each coordinate; azimuths are taken the short way round."""
    anchor = places[shares.argmax()]
    offsets = places - anchor
    if "azimuth_deg" in grid.coordinates and (grid.wraps or grid.kind == "points"):
        offsets[:, 0] = (offsets[:, 0] + 180) % 360 - 180
    shares = shares / shares.sum()
    mean = shares.dot(offsets)
    return anchor + mean, shares.dot((offsets - mean) ** 2)


def _coordinates(grid: Grid, place: Real) -> dict[str, float]:
    coordinates = dict(zip(grid.coordinates, place.tolist(), strict=True))
    if grid.wraps:
        if abs(elevation_deg := coordinates["elevation_deg"]) > 90:  # over a pole
            coordinates["elevation_deg"] = float(np.copysign(180, elevation_deg) - elevation_deg)
            coordinates["azimuth_deg"] += 180
        first = float(grid.axes["azimuth_deg"][0])
        coordinates["azimuth_deg"] = (coordinates["azimuth_deg"] - first) % 360 + first
    return coordinates


def _details(grid: Grid, what: str, values: Real) -> dict[str, float]:
    by_name = dict(zip(grid.coordinates, values.tolist(), strict=True))
    return {_column(name, what): by_name[name] for name in _free_axes(grid)}


def _free_axes(grid: Grid) -> list[str]:
    return list(grid.coordinates if grid.kind == "points" else grid.axes)


@cache
def _column(axis: str, what: str) -> str:
    return axis.replace("_", f"_{what}_")
