"""The spectra of a bounded part of the input, at all its frequencies."""

import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.pipeline.measurement import Measurement
from sparsebeam_cli.solvers.row_blocks import row_blocks
from sparsebeam_cli.spectra.blocks import Blocks
from sparsebeam_cli.spectra.frames import refuse_unless_finite
from sparsebeam_cli.spectra.leakage import with_leakage

_SAMPLED_VALUES = 2**22
_BLOCKS = (16, 256)  # the fewest and the most; between them, as many as hold _SAMPLED_VALUES


def sampled_spectra(measurement: Measurement, block_size: int) -> Spectra:
    """Of the live channels, calibrated but for a common factor."""
    source, alive = measurement.source, measurement.check.alive
    if not isinstance(source, Recording):
        return next(measurement.frames())
    columns, size = measurement.columns[alive], min(block_size, source.n_samples)
    count = int(np.clip(_SAMPLED_VALUES // (size * len(columns)), *_BLOCKS))
    starts = _loudest_starts(source, columns, size, count)
    window = np.hanning(size + 1)[:-1, None] * measurement.calibration[alive]
    bins = np.arange(1, (size + 1) // 2)
    snapshots = np.empty((len(bins), len(columns), len(starts)), complex)
    for index, start in enumerate(starts.tolist()):
        samples = _read(source, start, start + size, columns)
        snapshots[..., index] = np.fft.rfft((samples - samples.mean(axis=0)) * window, axis=0)[bins]
    blocks = Blocks(size, max(size // 2, 1), "hann", source.n_samples)
    width_hz = source.sample_rate_hz / size
    spectra = Spectra(
        bins * width_hz,
        len(starts),
        snapshots.conj() if measurement.config.input.conjugate else snapshots,
        bin_width_hz=width_hz,
        snapshot_worth=blocks.snapshot_worth,
        bin_worth=blocks.bin_worth,
    )
    return measurement.in_step(with_leakage(spectra))


def whole_spectrum(measurement: Measurement) -> tuple[Real, Real, float | None]:
    """The power in a coarse sample of all frequencies, with those and their width.

    It is cheap enough for every run: a recording's channels have been checked on it.
    """
    source, check = measurement.source, measurement.check
    gains = measurement.calibration / np.array(measurement.origin.calibration)[measurement.columns]
    sample = check.sample
    if not isinstance(source, Recording):
        bins = np.flatnonzero(source.frequency_hz > 0)
        step = len(bins) * len(gains) ** 2 // _SAMPLED_VALUES + 1
        sample = source.read(bins[::step], measurement.columns)
    return (
        sample.channel_power @ (gains * check.alive) ** 2,
        sample.frequency_hz,
        sample.bin_width_hz,
    )


def _loudest_starts(source: Recording, columns: Index, size: int, count: int) -> Index:
    """The loudest block of each of `count` stretches, so that a short sound is not passed over."""
    hop = max(size // 2, 1)
    n_blocks = (source.n_samples - size) // hop + 1
    if n_blocks <= count:
        return hop * np.arange(n_blocks)
    some = columns[:: -(-len(columns) // 4)]
    halves = np.zeros(n_blocks + 1)
    for rows in row_blocks(len(halves), hop * source.n_channels):
        samples = _read(source, rows.start * hop, (rows.start + len(halves[rows])) * hop, some)
        halves[rows] = samples.reshape(-1, hop, len(some)).var(axis=1).sum(axis=1)
    power = halves[:-1] + halves[1:]
    stretches = np.array_split(np.arange(n_blocks), count)
    return hop * np.array([each[power[each].argmax()] for each in stretches])


def _read(source: Recording, start: int, stop: int, columns: Index) -> Real:
    samples = source.read(start, stop).take(columns, axis=1)
    refuse_unless_finite(samples, source, start, columns)
    return samples
