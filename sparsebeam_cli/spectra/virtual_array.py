"""The virtual rotating array: on rings around the axis, what microphones would hear that turn
with the object. The field on each ring is interpolated by its circular harmonics.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.sources import Precision, Recording
from sparsebeam_cli.physics.motion import Rotation
from sparsebeam_cli.physics.peaks import components

_ROUND = 0.01  # of the largest radius, within which microphones lie on one ring
_FEWEST_MICS = 6
_MOST_AMPLIFIED = 4.0  # the condition number up to which an uneven ring resolves a harmonic


class Ring(NamedTuple):
    mics: Index
    angles_rad: Real
    radius_m: float
    height_m: float  # along the axis
    order: int  # of the highest harmonic that it resolves


def rings_around(rotation: Rotation, mics_m: Real) -> list[Ring]:
    """Empty unless all microphones lie on such rings or on the axis, where they need not turn."""
    offsets_m = mics_m - rotation.centre_m
    heights_m = offsets_m @ rotation.axis
    first = np.linalg.svd(rotation.axis[None]).Vh[1]
    flat_m = offsets_m @ (first + 1j * np.cross(rotation.axis, first))
    radii_m = abs(flat_m)
    circles_m, tolerance_m = radii_m + 1j * heights_m, _ROUND * radii_m.max()
    rings = []
    for mics in components(abs(circles_m[:, None] - circles_m) < tolerance_m):
        if radii_m[mics].max() < tolerance_m:
            continue
        if (
            len(mics) < _FEWEST_MICS
            or abs(circles_m[mics] - circles_m[mics].mean()).max() > tolerance_m
        ):
            return []
        angles_rad, order = np.angle(flat_m[mics]), (len(mics) - 1) // 2
        while order and np.linalg.cond(_harmonics(angles_rad, order)) > _MOST_AMPLIFIED:
            order -= 1
        rings.append(Ring(mics, angles_rad, radii_m[mics].mean(), heights_m[mics].mean(), order))
    return rings


def _harmonics(angles_rad: Real, order: int) -> np.ndarray:
    return np.exp(1j * np.outer(angles_rad, np.arange(-order, order + 1)))


def turning(
    source: Recording,
    columns: Index,
    gains: Real,
    rings: list[Ring],
    rotation: Rotation,
    lag_s: float,
) -> Recording:
    """The microphones stand where they really do when, `lag_s` earlier, the angle was 0.

    `columns` and `gains` are the microphones'. The samples stay in their stored units.
    """
    stages = []
    for ring in rings:
        harmonics, own = _harmonics(ring.angles_rad, ring.order), gains[ring.mics]
        analysis = (np.linalg.pinv(harmonics) * own)[ring.order :].T
        synthesis = harmonics[:, ring.order :].T * np.r_[1, [2] * ring.order][:, None] / own
        stages.append((columns[ring.mics], analysis, synthesis))

    def read(start: int, stop: int, precision: Precision) -> Real:
        samples = source.reader(start, stop, precision).copy()
        turn = np.exp(
            1j * rotation.angle_rad(np.arange(start, stop) / source.sample_rate_hz - lag_s)
        )
        for own, analysis, synthesis in stages:
            modes = samples[:, own] @ analysis
            modes *= np.vander(turn, len(synthesis), increasing=True)
            samples[:, own] = (modes @ synthesis).real
        return samples

    return replace(source, reader=read)
