"""The hint, in a run without `motion`, that its sources move."""

from sparsebeam_cli.checks.travelling import check_travelling
from sparsebeam_cli.datatypes import Source, Spectra
from sparsebeam_cli.fitting.data import spread_bins
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.pipeline.job import Job

_BINS = 4
_FEW, _LOW_FLOOR = 3, 0.01


def looks_smeared(rows: list[Source], floor_power: float) -> bool:
    """Only such a map is worth a second look at the samples. A few points over a low floor explain
    the sound as they stand.
    """
    if any("_extent_" in name for row in rows for name in row.details):
        return True
    is_plain = len(rows) <= _FEW and rows and floor_power < _LOW_FLOOR * rows[0].power
    return len(rows) > 1 and not is_plain


def motion_hint(job: Job, spectra: Spectra) -> list[str]:
    """Frames follow a source by themselves, so those runs get none."""
    measurement, source, config = job.measurement, job.measurement.source, job.measurement.config
    has_places = job.grid.kind in ("positions", "points")
    if (
        config.stages
        or config.spectrum.frame_s
        or not (has_places and isinstance(source, Recording))
    ):
        return []
    alive, bins_hz = measurement.check.alive, spectra.frequency_hz
    # The upper half, where the beams are narrow.
    upper = spectra.select(slice(len(bins_hz) // 2, None))
    bins_hz = upper.frequency_hz[spread_bins(upper, _BINS)]
    columns, gains = measurement.columns[alive], measurement.calibration[alive]
    return check_travelling(source, columns, gains, job.model, bins_hz, spectra.time_s)
