"""From delays and gains to complex pressures, fast."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real

_BLOCK = 16_000  # entries worked on at once, so that temporaries stay in the cache
_RUN = 12
_CIRCLE = np.exp(2j * np.pi * np.arange(2048) / 2048)


class Paths(NamedTuple):
    """A unit source gives gain * exp(-j omega delay_s) at each receiver; (receivers, N)."""

    delay_s: Real
    gain: Real


def phasors(frequency_hz: float | Real, paths: Paths, single: bool = False) -> Complex:
    """gain * exp(-j omega delay), with the axes of `frequency_hz` in front."""
    bins_hz = np.ravel(frequency_hz)
    delay_s, gain = paths.delay_s.ravel(), paths.gain.ravel()
    result = np.empty((len(bins_hz), len(delay_s)), np.complex64 if single else np.complex128)
    turns = _single_turns if single else _double_turns
    # Along evenly spaced bins one product leads to the next. Runs are short, as its error adds up.
    run = _RUN if result.size > _BLOCK and _evenly_spaced(bins_hz) else 1
    width = max(256, _BLOCK // max(1, len(bins_hz[::run])))
    for start in range(0, len(delay_s), width):
        part = slice(start, start + width)
        block = result[:, part]
        turns(-bins_hz[::run, None] * delay_s[part], gain[part], block[::run])
        if run > 1:
            step: Complex = np.empty(block.shape[1], complex)
            spacing_hz = (bins_hz[-1] - bins_hz[0]) / (len(bins_hz) - 1)
            _double_turns(-spacing_hz * delay_s[part], 1.0, step)
            step = step.astype(result.dtype, copy=False)
            for offset in range(1, min(run, len(bins_hz))):
                np.multiply(block[offset - 1 : -1 : run], step, out=block[offset::run])
    return result.reshape(np.shape(frequency_hz) + paths.delay_s.shape)


def _evenly_spaced(bins_hz: Real) -> bool:
    return len(bins_hz) > 2 and bool(np.ptp(np.diff(bins_hz)) <= 1e-15 * bins_hz.max())


def _single_turns(cycles: Real, gain: Real | float, out: Complex) -> None:
    """out = gain * exp(2 pi j cycles). Overwrites `cycles`."""
    cycles -= np.rint(cycles)  # in double precision, so that single precision loses only 1e-7
    phase, gain = cycles.astype(np.float32), np.asarray(gain, np.float32)
    phase *= np.float32(2 * np.pi)
    np.multiply(np.cos(phase), gain, out=out.real)
    np.multiply(np.sin(phase), gain, out=out.imag)


def _double_turns(cycles: Real, gain: Real | float, out: Complex) -> None:
    """The same to 1e-15, by a table and a short series: NumPy's own sine takes thrice as long."""
    cycles *= len(_CIRCLE)
    nearest = np.rint(cycles)
    phase = (cycles - nearest) * (2 * np.pi / len(_CIRCLE))
    squared = phase * phase
    np.multiply(1 + squared * (squared * (1 / 24) - 0.5), gain, out=out.real)
    np.multiply(phase * (1 - squared * (1 / 6)), gain, out=out.imag)
    out *= _CIRCLE.take(nearest.astype(np.intp) & (len(_CIRCLE) - 1))
