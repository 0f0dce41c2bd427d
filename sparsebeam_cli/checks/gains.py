"""Microphones that are louder or weaker than the others by more than any sound field explains.

`python -m benchmarks.channel_faults` set the constants that are marked "benchmark".
"""

import numpy as np

from sparsebeam_cli.checks.fields import Fields
from sparsebeam_cli.checks.wavefront import Wavefronts
from sparsebeam_cli.checks.wiring import Wiring
from sparsebeam_cli.datatypes import Mask, Real

_LEAST_DB = 3.5  # three standard deviations of a 1 dB mismatch against the median of a few others
_DEVIATIONS = 2.0  # benchmark: standard errors of the level over the bins, on top of that
_STEP_DB = 2.5  # benchmark: more than mismatch makes of a neighbour
_LEAST_OCTAVES = 1.0  # benchmark: in a narrower band, interference can hold a level steady
# Benchmark: of the offset, the most by which each third of the bins may differ from it. Another
# type of microphone has another treble, while shading and interference vanish in the bass.
_STEADY = np.array([[0.25], [0.3], [0.6]])
_IN_STEP = 0.12  # benchmark: the misfit of 20 degrees, which mismatch does not reach
_MANY = 12  # benchmark: so many even channels rule out interference in a narrow band too
_OUTLIER = 5.0  # standard deviations of those
_MOST_MISFIT = 0.6  # benchmark: of the channels against one wave; a dipole's null is beyond it
_UNSHADED_KA = 1.5  # below it, the levels round a rigid sphere differ by less than _LEAST_DB
_SMOOTH = 2.0  # benchmark: a tilt must leave this many times the variance that the gains leave


def gain_offsets_db(fields: Fields, waves: Wavefronts, wiring: Wiring | None) -> Real:
    """(M,), and 0 wherever it is not clear. There is no `wiring` where no field dominates."""
    # A channel's own noise raises its power, and a second source bends its share of the first.
    total_db, shared_db = (
        _against_the_median(10 * np.log10(power + 1e-300))
        for power in (fields.power, abs(fields.pressure) ** 2)
    )
    measured_db, shared_db = np.median(total_db, axis=0), np.median(shared_db, axis=0)
    n_bins, n_mics = total_db.shape
    offset_db = measured_db
    if wiring:
        beyond_db = _against_the_median(measured_db - 20 * np.log10(wiring.amplitude))
        # On a few microphones the wave's curvature follows the levels, whatever made them.
        trusted = n_mics >= _MANY or abs(beyond_db).max() < abs(measured_db).max() / 3
        offset_db = beyond_db if trusted else measured_db
    scatter_db = np.median((total_db - measured_db).std(axis=0))
    least_db = _LEAST_DB + _DEVIATIONS * scatter_db / np.sqrt(n_bins)
    unequal = (np.array([offset_db, measured_db]) * np.sign(offset_db) > least_db).all(axis=0)
    none = np.zeros(n_mics)
    if not unequal.any() or 2 * unequal.sum() > n_mics:
        return none
    misfit = wiring.misfit if wiring else none
    if fields.octaves < _LEAST_OCTAVES or _may_be_shaded(waves):
        if not wiring or n_mics < _MANY or misfit[~unequal].max() > _IN_STEP:
            return none
        unequal &= abs(offset_db) > _OUTLIER * 1.48 * np.median(abs(offset_db))
    if n_bins >= 3:
        thirds_db = np.array([np.median(part, axis=0) for part in np.array_split(total_db, 3)])
        unequal &= (abs(thirds_db - measured_db) < _STEADY * abs(measured_db)).all(axis=0)
    unequal &= abs(shared_db - measured_db) < _STEADY[0] * abs(measured_db)
    # A weak channel may be noisier than the others; a loud one that is has a source beside it.
    unequal &= (offset_db < 0) | (shared_db > measured_db - 1)
    if (
        not unequal.any()
        or misfit[~unequal].mean() > _MOST_MISFIT
        or _is_a_tilt(offset_db, unequal, waves)
        or _leads_as_if_near(fields, measured_db, waves)
    ):
        return none
    return np.where(unequal, offset_db - offset_db[~unequal].mean(), 0)


def peaks_at_a_source(fields: Fields, waves: Wavefronts) -> bool:
    """Whether the level falls by steps from the loudest microphone, as no gain makes it."""
    level_db = np.median(_against_the_median(10 * np.log10(fields.power)), axis=0)
    loudest = level_db.argmax()
    beside_db = level_db[np.argsort(waves.apart[loudest], kind="stable")[1:4]]
    between = (beside_db > _STEP_DB) & (beside_db < level_db[loudest] - _STEP_DB)
    return bool(level_db[loudest] > 2 * _LEAST_DB and between.any())


def _against_the_median(level_db: Real) -> Real:
    """The lower median, which is one group's level where two groups are of one size."""
    middle = (level_db.shape[-1] - 1) // 2
    return level_db - np.sort(level_db, axis=-1)[..., middle : middle + 1]


def _may_be_shaded(waves: Wavefronts) -> bool:
    lowest_third = waves.wavenumber[len(waves.wavenumber) // 6]
    return waves.on_a_sphere and bool(lowest_third > _UNSHADED_KA)


def _is_a_tilt(offset_db: Real, unequal: Mask, waves: Wavefronts) -> bool:
    """A directive source's amplitude changes evenly across the array."""
    size = 10 ** (offset_db / 20)
    fitted, variance = waves.tilt(size)
    explained = (fitted[unequal] - 1) / (size[unequal] - 1) > 1 / 3
    return bool(explained.any() and variance < _SMOOTH * size[~unequal].var(ddof=1))


def _leads_as_if_near(fields: Fields, level_db: Real, waves: Wavefronts) -> bool:
    """Whether the loudest microphone hears the sound as early as a source beside it would make it.

    Distances r and g r from two microphones d apart differ by at least d (g - 1) / (g + 1).
    """
    loudest = level_db.argmax()
    ratio = 10 ** ((level_db[loudest] - level_db) / 20)
    if np.median(ratio) < 10 ** (_LEAST_DB / 20):
        return False
    nearest = np.argsort(waves.apart[loudest], kind="stable")[1:9]
    shares = np.linspace(-1, 1, 41)
    crossed = fields.pressure[:, nearest] * fields.pressure[:, [loudest]].conj()
    advance = waves.advance(shares[:, None] * waves.apart[loudest, nearest])
    lead = shares[(crossed / (abs(crossed) + 1e-300) * advance).real.sum(axis=1).argmax(axis=0)]
    least = ((ratio - 1) / (ratio + 1))[nearest]
    return bool((lead > least - 0.25).all())  # benchmark: what mismatch can take off the lead
