"""Which of the fitted sources belong on the map, where, and how surely."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, FittedPlaces, Mask, Real
from sparsebeam_cli.fitting.projection import project
from sparsebeam_cli.fitting.wavefronts import PROBES, Sources
from sparsebeam_cli.physics.peaks import points_of
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.solvers.likelihood import estimates
from sparsebeam_cli.solvers.likelihood.model import HALO, Fit
from sparsebeam_cli.solvers.likelihood.point_sets import SAME_PLACE
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE
from sparsebeam_cli.solvers.likelihood.search import Found
from sparsebeam_cli.solvers.likelihood.selection import least_excess, main_signals
from sparsebeam_cli.solvers.matrices import diagonal, squared, unit_norm

# An echo copies a louder source, and lies further off the grid than that: by this many radians, or
# by this much in the logarithm of its distance. 20 % before and behind a plane differ by 0.4.
_ECHO_OFFSET = 0.5
_ECHO_COHERENCE = 0.1  # an echo that is half a Hann block late has 0.03
_LATE_MATCH = 0.17  # of coherence at one delay. Below it real talkers go, on the talkers' benchmark
_ECHO_DELAY_S = 1e-3  # from here on the ear too gives a sound the place of its first arrival
_CANCELLING = 0.5  # of the power that two points would have if they were incoherent
_NEIGHBOURS = 2.0  # beams, as one that is steered 60 degrees off the axis is twice as wide
TOLD_DISTANCE = 0.15  # the largest relative error of a distance that is listed


class Sorted(NamedTuple):
    places: FittedPlaces  # of those that are listed
    listed: Mask  # (K,)
    outside: Mask  # (K,)


def sort_out(
    problem_model: Propagation,
    sources: Sources,
    found: Found,
    needed_nats: float,
    allowed: Mask,
    n_bins: int,
    coherent: Mask,
) -> Sorted:
    fit, model, grid = found.fit, found.fit.model, sources.grid
    positions_m = sources.positions(model.origins, model.offsets[:, None, :3] + PROBES)
    on = project(grid, sources.starts, model.origins, positions_m)
    inside = on.inside & allowed[on.cells]
    powers = fit.data.scale @ diagonal(estimates.source_csm(fit, coherent)).real
    unit = unit_norm(fit.wavefronts.columns)
    overlaps = (unit.conj().mT @ unit).mean(axis=0)
    echoes = _echoes(fit, sources, on.off)
    if grid.plane_waves and len(unit.T):
        unit = unit_norm(
            problem_model.at(points_of(grid, on.bounded)).transfer(sources.frequency_hz)
        )
        echoes |= (squared((unit.conj().mT @ unit).mean(axis=0)) > SAME_PLACE) & (
            squared(overlaps) < SAME_PLACE
        )
    listed = inside & ~(echoes & (powers[:, None] < powers)).any(axis=1)
    listed &= powers > DYNAMIC_RANGE * powers[listed].max(initial=0)

    errors = estimates.shared_errors(fit)
    ranges_m = np.linalg.norm(positions_m - sources.starts.model.reference_m, axis=2)
    range_errors = _propagated(np.log(ranges_m)[..., None], errors.if_all_moved)[:, 0]
    is_off = (range_errors[:, None] < TOLD_DISTANCE) & (not grid.plane_waves)
    pairs = np.ix_(listed, listed)
    sampling = 1 / (fit.data.n_snapshots * fit.data.n_looks)
    least = least_excess(found.null.n_band, needed_nats)
    places = FittedPlaces(
        on.bounded[listed],
        _propagated(on.coordinates, errors.offsets)[listed],
        np.where(range_errors < TOLD_DISTANCE, ranges_m[:, 0], np.nan)[listed],
        on.cells[listed],
        overlaps[pairs],
        _gap_snr(fit, sources, positions_m[:, 0], listed) / least,
        errors.powers[listed],
        1 + (fit.repetition[main_signals(fit)][listed] - 1) * n_bins / len(fit.variance),
        misfit=max(1 / found.null.n_band - sampling, 0),
        needed_nats=needed_nats,
        n_bins=n_bins,
        is_blurred=bool(model.noise[:, HALO].any()),
        points=np.where(is_off, positions_m[:, 0], points_of(grid, on.bounded))[listed],
    )
    return Sorted(places, listed, ~inside)


def cancelling(places: FittedPlaces, csm: Complex) -> Mask:
    """(K, K): points that cancel at the array. Each alone has a level that nobody measured."""
    powers = csm.diagonal().real
    return 2 * (csm * places.overlaps.T).real < (_CANCELLING - 1) * np.add.outer(powers, powers)


def _echoes(fit: Fit, sources: Sources, off: Real) -> Mask:
    """(K, K): whether the first source repeats the second's signal, from further away."""
    coherence, n_snapshots = estimates.coherence(fit), fit.data.n_snapshots
    copies = abs(coherence).sum(axis=0) ** 2 > _ECHO_COHERENCE + 3 / n_snapshots
    further = off[:, None] > off + _ECHO_OFFSET
    if not sources.grid.plane_waves or len(off) < 2:
        return copies & further
    frequency_hz = sources.frequency_hz
    longest_s = 1 / (2 * np.diff(np.unique(frequency_hz)).min(initial=1 / _ECHO_DELAY_S))
    delays_s = np.linspace(-longest_s, longest_s, 8 * len(frequency_hz) + 1)
    matches = abs(np.tensordot(np.exp(2j * np.pi * np.outer(delays_s, frequency_hz)), coherence, 1))
    is_late = abs(delays_s) > _ECHO_DELAY_S  # more than half a block wraps round to below zero
    # At its delay an echo adds up over the bins, and chance does not.
    late = matches[is_late].max(axis=0, initial=0) - 3 / np.sqrt(n_snapshots * fit.data.n_looks)
    copies |= matches.max(axis=0) > _LATE_MATCH
    return copies & further | (late > matches[~is_late].max(axis=0).clip(min=_LATE_MATCH))


def _propagated(values: Real, covariance: Real) -> Real:
    """The standard errors, (K, C), of (K, 4, C) values at the `PROBES` around each source."""
    slopes = (values[:, 1:] - values[:, :1]) / PROBES[1, 0]
    return np.sqrt(abs(np.einsum("kac,kab,kbc->kc", slopes, covariance[:, :3, :3], slopes)))


def _gap_snr(fit: Fit, sources: Sources, positions_m: Real, listed: Mask) -> Real:
    """For each pair: the output that the weaker one would add if it also stood half way.

    Infinite for those that are no neighbours.
    """
    centre_m, count = sources.starts.centre_m, int(listed.sum())
    snr = np.zeros((count, count))
    if count > 1:
        first, second = np.triu_indices(count, 1)
        offsets_m = positions_m[listed] - centre_m
        nearness = 1 / np.linalg.norm(offsets_m, axis=1, keepdims=True)
        sights = (offsets_m * nearness)[first] + (offsets_m * nearness)[second] + 1e-9
        middles_m = sights / (nearness[first] + nearness[second]) + centre_m
        seen = fit.whitener @ sources.starts.model.at(middles_m).transfer(sources.frequency_hz)
        powers = diagonal(fit.model.source_csm).real[:, listed]
        outputs = np.minimum(powers[:, first], powers[:, second]) * squared(
            seen[:, fit.fields.shape[2] :]
        ).sum(axis=1)
        apart_rad = np.sqrt(abs(4 - np.vecdot(sights, sights)))
        widest = _NEIGHBOURS if sources.starts.shape.dimensions < 3 else 1  # a ball has no axis
        near = apart_rad < widest * sources.starts.beam_rad
        snr[first, second] = np.where(near, outputs.mean(axis=0), np.inf)
    return snr + snr.T
