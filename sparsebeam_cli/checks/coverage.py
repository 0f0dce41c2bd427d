"""Whether the chosen frequencies hold the sound."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Band, Real
from sparsebeam_cli.spectra.bands import shares_in, standard_bands

OUTSIDE = "Most of the power"

_BLUR_BINS = 1.5  # of the sample, over which its window spreads a sound at a band's edge
_NEXT_TO_NOTHING = 1e-3  # against the mean density: 30 dB


class Coverage(NamedTuple):
    remark: str
    is_warning: bool  # else it may well be meant, as with speech above 1 kHz


def check_coverage(
    power: Real, frequency_hz: Real, width_hz: float | None, bands: list[Band], picked: bool
) -> Coverage | None:
    """A word if most of the power lies outside the bands. `power` spans the input's spectrum.

    Who has `picked` single frequencies knows that there are others, and is told only of one
    third octave that holds most of the power.
    """
    if len(power) < 2 or not power.any():
        return None
    power, blur_hz = power / power.sum(), _BLUR_BINS * (width_hz or 0)
    inside = np.zeros(len(power), bool)
    for band in bands:
        inside |= (frequency_hz >= band.lower_hz - blur_hz) & (
            frequency_hz <= band.upper_hz + blur_hz
        )
    outside = power * ~inside
    if outside.sum() <= 0.5 or not inside.any():
        return None
    thirds = [b for b in standard_bands("third-octave") if b.lower_hz <= frequency_hz[-1]]
    shares = [outside @ shares_in(band, frequency_hz, width_hz) for band in thirds]
    if not shares or (picked and max(shares) <= 0.5):
        return None
    key = "frequencies_hz" if picked else "range_hz"
    return Coverage(
        f"{OUTSIDE} ({min(outside.sum(), 0.99):.0%}) lies outside the chosen range of "
        f"{bands[0].lower_hz:.0f} to {bands[-1].upper_hz:.0f} Hz, above all near "
        f"{thirds[np.argmax(shares)].nominal_hz:g} Hz; to map it, set spectrum.{key}.",
        not picked and power[inside].mean() < _NEXT_TO_NOTHING * power.mean(),
    )
