"""Listed sources against the true ones: position and level errors, misses and false sources."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real

_WRONG_LEVEL_DB = 6.0  # a source that is listed further off than this has not been found


class Target(NamedTuple):
    """A true source: a point, or the points of an extended one."""

    points: Real  # (K, 3)
    shares: Real  # (K,), of its power
    power: float


class Score(NamedTuple):
    position_errors: list[float]  # of each target that was found, in the units of the points
    level_errors_db: list[float]  # listed less true
    misses: int
    false_sources: int


def match_radius(wavelength_m: float, aperture_m: float, range_m: float, step: float) -> float:
    """About a quarter of the main lobe's width, unless the grid is coarser than that.

    For directions `range_m` is 1, and the radius and the grid's `step` are in radians.
    """
    return max(wavelength_m / aperture_m * range_m / 4, 1.5 * step)


def score(targets: Sequence[Target], points: Real, power: Real | None, radius: float) -> Score:
    """Match listed `points` (L, 3), strongest first, to the targets, each to its nearest.

    A point target takes one of them, and an extended one all that lie on it. `power` is None for
    a pseudo-spectrum.
    """
    distances = np.array(
        [np.linalg.norm(points[:, None] - each.points, axis=2).min(axis=1) for each in targets]
    ).reshape(len(targets), len(points))
    claims: list[list[int]] = [[] for _ in targets]
    for listed in range(len(points)):
        for index in np.argsort(distances[:, listed]):
            is_free = not claims[index] or len(targets[index].points) > 1
            if is_free and distances[index, listed] <= radius:
                claims[index].append(listed)
                break
    position_errors, level_errors_db = [], []
    for target, claimed in zip(targets, claims, strict=True):
        if not claimed:
            continue
        if power is not None:
            error_db = float(10 * np.log10(power[claimed].sum() / target.power))
            if abs(error_db) > _WRONG_LEVEL_DB:
                continue
            level_errors_db.append(error_db)
        centre = np.average(points[claimed], 0, None if power is None else power[claimed])
        true_centre = np.average(target.points, 0, target.shares)
        position_errors.append(float(np.linalg.norm(centre - true_centre)))
    misses = len(targets) - len(position_errors)
    return Score(position_errors, level_errors_db, misses, len(points) - sum(map(len, claims)))


def pooled(scores: Sequence[Score]) -> Score:
    return Score(
        [error for each in scores for error in each.position_errors],
        [error for each in scores for error in each.level_errors_db],
        sum(each.misses for each in scores),
        sum(each.false_sources for each in scores),
    )


def median_size(errors: Sequence[float]) -> float:
    return float(np.median(np.abs(errors))) if errors else np.nan
