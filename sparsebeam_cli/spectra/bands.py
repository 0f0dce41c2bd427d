"""Octaves and their fractions (IEC 61260, base ten) and frequency weightings (IEC 61672)."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real

_NOMINAL_DECADE = (100, 125, 160, 200, 250, 315, 400, 500, 630, 800)
_THIRDS = {"octave": 3, "third-octave": 1, "sixth-octave": 1 / 2, "twelfth-octave": 1 / 4}
_POLES_HZ = (20.598997, 107.65265, 737.86223, 12194.217)


class StandardBand(NamedTuple):
    nominal_hz: float
    lower_hz: float
    upper_hz: float


def standard_bands(kind: str) -> list[StandardBand]:
    """Every band from 1 Hz to 16 MHz."""
    thirds = _THIRDS[kind]
    if thirds < 1:  # an even number to the octave: 1 kHz is then an edge
        edges_hz = [math.pow(10, number * thirds / 10) for number in range(round(72 / thirds) + 1)]
        return [
            StandardBand(float(f"{math.sqrt(lower_hz * upper_hz):.3g}"), lower_hz, upper_hz)
            for lower_hz, upper_hz in pairwise(edges_hz)
        ]
    return [
        StandardBand(
            _NOMINAL_DECADE[number % 10] * 10 ** (number // 10) / 100,
            math.pow(10, (number - thirds / 2) / 10),
            math.pow(10, (number + thirds / 2) / 10),
        )
        for number in range(0, 73, int(thirds))
    ]


def shares_in(band: StandardBand, frequency_hz: Real, bin_width_hz: float | None) -> Real:
    """How much of each bin lies in the band. A bin of unknown width is all in or all out."""
    if bin_width_hz is None:
        return ((frequency_hz >= band.lower_hz) & (frequency_hz < band.upper_hz)).astype(float)
    lower_hz = np.maximum(frequency_hz - bin_width_hz / 2, band.lower_hz)
    upper_hz = np.minimum(frequency_hz + bin_width_hz / 2, band.upper_hz)
    return np.clip((upper_hz - lower_hz) / bin_width_hz, 0, 1)


def power_weights(weighting: str, frequency_hz: Real) -> Real:
    """The factor on power of the weighting A, C or Z, which is 1 at 1 kHz."""
    if weighting == "Z":
        return np.ones(len(frequency_hz))
    squared = np.append(frequency_hz, 1000.0) ** 2
    high_pass = [squared / (squared + pole_hz**2) for pole_hz in _POLES_HZ]
    response = (high_pass[0] * (1 - high_pass[3])) ** 2
    if weighting == "A":
        response *= high_pass[1] * high_pass[2]
    return np.asarray(response[:-1] / response[-1])
