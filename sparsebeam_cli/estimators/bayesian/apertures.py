"""The user's aperture: where sources are expected before the data is seen."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Discriminator, Tag

from sparsebeam_cli.datatypes import Grid, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.regions import Region
from sparsebeam_cli.settings import NumbersOrFile

_NAMES = ("uniform", "hann")


def _form(given: Any) -> str:
    if isinstance(given, dict | Region):
        return "region"
    return "name" if given in _NAMES else "weights"


Aperture = Annotated[
    Annotated[Literal["uniform", "hann"], Tag("name")]
    | Annotated[Region, Tag("region")]
    | Annotated[NumbersOrFile, Tag("weights")],
    Discriminator(_form),
]


def initial_aperture(aperture: Aperture, grid: Grid) -> Real:
    """Prior variances of mean 1, (N,). Larger cells get more, so that no density is favoured."""
    weights: Real = np.ones(grid.size)
    if isinstance(aperture, Region):
        weights = np.bincount(aperture.cells(grid), minlength=grid.size).astype(float)
    elif isinstance(aperture, list):
        weights = _given_weights(aperture, grid)
    elif aperture == "hann":
        weights = _hann(grid)
    weights = weights * grid.cell_size
    return weights / weights.mean()


def _given_weights(numbers: list[Any], grid: Grid) -> Real:
    rows = [np.atleast_1d(row) for row in numbers]
    weights = np.concatenate([np.empty(0), *rows])
    widths = {len(row) for row in rows}
    is_table = len(rows) > 1 and widths != {1}
    if len(weights) != grid.size or (is_table and widths != {grid.shape[-1]}):
        raise InputError(
            f"method.aperture holds {len(weights)} weights in {len(rows)} rows, but the grid has "
            f"{' x '.join(map(str, grid.shape))} points; give one weight for each, "
            "the last axis running fastest."
        )
    if weights.min() < 0 or not weights.any():
        raise InputError(
            "method.aperture holds negative weights or only zeros; give powers, not decibels."
        )
    return weights


def _hann(grid: Grid) -> Real:
    """A window over every coordinate that has two ends. It reaches zero just outside the grid."""
    weights: Real = np.ones(grid.size)
    for name, values in grid.coordinates.items():
        span = np.ptp(values)
        if span > 0 and not (grid.wraps and name == "azimuth_deg"):
            step = span / (len(np.unique(values)) - 1)
            weights *= np.sin(np.pi * (values - values.min() + step) / (span + 2 * step)) ** 2
    return weights
