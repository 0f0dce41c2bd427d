"""Rows from fitted points, some of which may only be samples of one extended source.

A few points radiate almost exactly as a line or a patch does, if they stand at its quadrature
nodes: less than a beam apart, about equally strong and without a lopsided shape. Points like
that are one source, unless the data shows the gaps between them.
"""

import numpy as np

from sparsebeam_cli.analysis.clusters import components
from sparsebeam_cli.analysis.multipoles import multipoles
from sparsebeam_cli.analysis.offgrid import paths_from, points_of, separations, signatures
from sparsebeam_cli.analysis.point_fit import FEW, PointFit
from sparsebeam_cli.datatypes import Index, Mask, Real, Source
from sparsebeam_cli.physics.propagation import phasors
from sparsebeam_cli.sources.rows import extended_row, point_row

# Distances are in radians of `signatures`.
_UNRESOLVED = 2.3
_CLOSE = 0.2  # two even points this near are rather one short or moving source
_STRAIGHT, _ROUND = 0.1, 0.5  # a shape's width over its length
_HOLLOW = 1.5  # kurtosis; 1.8 for an even line, and 1 for its two ends alone
_EVEN = 10 ** (-8 / 10)  # the least ratio of two neighbours' powers
_LOPSIDED = 0.6  # Mardia's skewness; 0 for any symmetric shape, 2 and more for a triangle
_VAGUE = 0.7  # relative error of two neighbours' powers past which only their sum means anything
_SLOPE = 1.6  # a point with no louder one this near is the top of a hill
_SADDLE = 0.4
_CROWD = 9  # this many points in one hill are one source, whatever their shape
_IN_PHASE = 0.8  # the real part of a coherence


def fitted_rows(points: PointFit, weights: Real) -> list[Source]:
    grid, places = points.problem.grid, points.places
    source_csm = points.source_csm(weights)
    powers = source_csm.diagonal().real.clip(min=1e-300)
    errors, power_errors = points.standard_errors(weights, powers)
    # Crowded points trade power with each other; a beam towards them reads steadily.
    transfer = points.fit.transfer
    beams = transfer.conj().mT @ points.fit.subspace.columns
    blurred = (np.vecdot(beams, beams).real / np.vecdot(transfer.mT, transfer.mT).real ** 2).sum(
        axis=0
    )
    rows = []
    for group in _groups(points, powers, blurred, power_errors > _VAGUE * powers):
        power, first = source_csm[group][:, group].sum().real, group[0]
        if power > 0 and len(group) == 1:
            rows.append(point_row(grid, places[first], power, errors[first], power_errors[first]))
        elif power > 0:
            # Each point's part in the whole: opposite amplitudes cancel as their sound does.
            parts = source_csm[group][:, group].real.sum(axis=1)
            loud = parts * (blurred[group] / blurred[group].max()) ** 2
            loud = loud if loud.sum() > abs(loud).sum() / 3 else powers[group]
            rows.append(extended_row(grid, places[group], powers[group], power, loud))
    return rows


def _groups(points: PointFit, powers: Real, blurred: Real, vague: Mask) -> list[Index]:
    if len(powers) == 1:
        return [np.array([0])]
    signature = signatures(points.paths, points.centre_hz)
    distance = separations(signature)
    near = np.triu(distance < _UNRESOLVED, 1)
    even = np.minimum.outer(powers, powers) > _EVEN * np.maximum.outer(powers, powers)
    together = even & (distance < _CLOSE)
    if len(powers) <= FEW:  # in a crowd all are vague, and would chain everything together
        together |= near & vague & vague[:, None]
    for group in multipoles(points.fit, distance):
        together[group[0], group] = True
    if np.count_nonzero(near & even) < 2:
        return components(together)
    near[near] = _bridged(points, *np.nonzero(near))
    near |= near.T
    # In a crowd every beam also picks up the others' side lobes.
    floor = 0.7 * blurred.min() if len(powers) > FEW else 0
    for body in _bodies(blurred - floor, near, distance):
        loud = body[powers[body] > _EVEN * np.sort(powers[body])[-2]] if len(body) > 2 else body
        crowded = len(loud) >= (_CROWD if len(powers) <= FEW else 2)
        if crowded or _is_regular(signature[loud], powers[loud], points.fit.parameters.shape[1]):
            together[body[0], body] = True
    return components(together)


def _bodies(blurred: Real, near: Mask, distance: Real) -> list[Index]:
    """The hills of the blurred power. Two are one where both reach near the higher top."""
    points = np.arange(len(blurred))
    uphill = near & (blurred > blurred[:, None])
    slopes = np.where(uphill, (blurred - blurred[:, None]) / distance.clip(min=0.5) ** 2, 0)
    linked = np.zeros_like(near)
    linked[points, slopes.argmax(axis=1)] = (uphill & (distance < _SLOPE)).any(axis=1)
    tops = np.empty(len(blurred))
    for hill in components(linked):
        tops[hill] = blurred[hill].max()
    level = np.minimum.outer(blurred, blurred) > _SADDLE * np.maximum.outer(tops, tops)
    return components(linked | (near & level))


def _is_regular(signature: Real, powers: Real, room: int) -> bool:
    """Whether the points have the third and fourth moments of a line or a patch.

    `room` counts the grid's dimensions.
    """
    if len(powers) < 3:
        return False
    shares = powers / powers.sum()
    offsets = signature - shares @ signature
    axes, spreads, _ = np.linalg.svd(offsets * np.sqrt(shares)[:, None], full_matrices=False)
    is_line = spreads[1] < _STRAIGHT * spreads[0] or room == 1
    standard = axes[:, : 1 if is_line else 2] / np.sqrt(shares)[:, None]
    skewness = shares @ (standard @ standard.T) ** 3 @ shares
    if not is_line:
        is_round = spreads[1] > _ROUND * spreads[0]
        return bool(skewness < _LOPSIDED * (1 if is_round else 0.5))
    if room > 1 and len(shares) > 3:  # chance seldom puts four points in a row
        return True
    return bool(skewness < _LOPSIDED and shares @ standard[:, 0] ** 4 > _HOLLOW)


def _bridged(points: PointFit, first: Index, second: Index) -> Mask:
    """For each pair: may the space between them radiate as they do, for all the data shows?"""
    fit, data, model = points.fit, points.data, points.problem.model
    ends = points_of(points.problem.grid, points.places)
    middles = (ends[first] + ends[second]) / 2
    strengths = fit.amplitudes[None]  # as they arrive, and then as they set out
    if model.plane_waves:
        middles /= np.linalg.norm(middles, axis=1, keepdims=True).clip(min=1e-12)
    else:
        to_reference = phasors(data.spectra.frequency_hz, model.at(ends).reference_paths)
        strengths = np.r_[strengths, strengths / to_reference[..., None]]
    # An incoherent source in the middle would leave power outside the span of the points.
    between = data.transfer(paths_from(model, middles))
    between -= fit.transfer @ (fit.unmixer @ between)
    lengths = np.vecdot(between.mT, between.mT).real.clip(min=1e-300)
    noise = fit.subspace.noise_power[:, None]
    found = (np.vecdot(between.mT, (data.csm @ between).mT).real / lengths / noise - 1).mean(axis=0)
    powers = np.vecdot(fit.amplitudes, fit.amplitudes).real
    expected = (np.minimum(powers[:, first], powers[:, second]) / 2 * lengths / noise).mean(axis=0)
    doubt = 3 / np.sqrt(data.spectra.n_independent * len(noise))
    # An in-phase one would leave none.
    cross = np.vecdot(strengths[:, :, first], strengths[:, :, second]).real.sum(axis=1)
    own = np.sqrt(np.vecdot(strengths, strengths).real.sum(axis=1))
    in_phase = (cross > _IN_PHASE * own[:, first] * own[:, second]).any(axis=0)
    return in_phase | (expected < 3 * (found.clip(min=0) + doubt))
