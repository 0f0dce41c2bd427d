"""What an array resolves: the delay-and-sum pattern of a plane wave that meets it square on."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.physics.array_shape import array_shape

_SAMPLES_PER_LOBE = 4  # so that a lobe's top is missed by 0.3 dB at most
_LEAST_SAMPLES = 48
_WIDTH_CUTS = 36


class Pattern(NamedTuple):
    """NaN where the pattern never falls by 3 dB, or has no side lobe."""

    narrowest_deg: float  # the full width at half power, in the cut where it is least
    widest_deg: float
    side_lobe_db: float  # the highest, re the main lobe


def pattern(mics_m: Real, wavelength_m: float) -> Pattern:
    """B(u) = |mean exp(jk r . (u - n))|^2, with n the direction of the array's least extent.

    A line or a plane cannot tell front from back, so only its front counts.
    """
    shape = array_shape(mics_m)
    phases = (mics_m - mics_m.mean(axis=0)) @ shape.principal_axes.T * (2 * np.pi / wavelength_m)
    is_line, reach = shape.dimensions == 1, np.pi if shape.dimensions == 3 else np.pi / 2
    lobe = wavelength_m / shape.aperture_m

    def cut(turn: float, tilts: Real) -> Real:
        along = phases[:, :2] @ [np.cos(turn), np.sin(turn)]
        phase = np.outer(along, np.sin(tilts)) + np.outer(phases[:, 2], np.cos(tilts) - 1)
        phase = phase.astype(np.float32)
        return np.cos(phase).mean(axis=0) ** 2 + np.sin(phase).mean(axis=0) ** 2

    near = np.geomspace(min(lobe, 1) / 20, reach, 200)
    turns = np.linspace(0, 2 * np.pi, 2 if is_line else _WIDTH_CUTS, endpoint=False)
    halves = np.array([_half_power(near, cut(turn, near)) for turn in turns])
    widths_deg = np.degrees(halves.reshape(2, -1).sum(axis=0))

    count = max(_LEAST_SAMPLES, int(_SAMPLES_PER_LOBE * reach / lobe))
    tilts = np.linspace(0, reach, count * (8 if is_line else 1))
    if not is_line:
        turns = np.linspace(0, 2 * np.pi, round(count * 2 * np.pi / reach), endpoint=False)
    highest = np.fmax.reduce([_beyond_main_lobe(cut(turn, tilts)) for turn in turns])
    return Pattern(np.fmin.reduce(widths_deg), widths_deg.max(), 10 * np.log10(highest))


def _half_power(tilts: Real, power: Real) -> float:
    if not (below := int(np.argmax(power < 0.5))):
        return np.nan
    return float(np.interp(0.5, power[[below, below - 1]], tilts[[below, below - 1]]))


def _beyond_main_lobe(power: Real) -> float:
    rising = np.flatnonzero(np.diff(power) > 1e-6)
    return float(power[rising[0] + 1 :].max()) if len(rising) else np.nan
