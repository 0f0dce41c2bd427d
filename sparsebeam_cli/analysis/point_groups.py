"""Rows from fitted points, some of which may only be samples of one extended source.

A few points radiate almost exactly as a line or a patch does, if they stand at its quadrature
nodes: less than a beam apart, about equally strong and without a lopsided shape. Points like
that are one source, unless the data shows the gaps between them.
"""

from itertools import combinations

import numpy as np

from sparsebeam_cli.analysis.clusters import components
from sparsebeam_cli.analysis.multipoles import multipoles
from sparsebeam_cli.analysis.offgrid import paths_from, points_of, separations, signatures
from sparsebeam_cli.analysis.point_fit import FEW, PointFit
from sparsebeam_cli.analysis.rows import extended_row, point_row
from sparsebeam_cli.datatypes import Index, Real, Source
from sparsebeam_cli.physics.propagation import phasors
from sparsebeam_cli.physics.regions import Mask

# Distances are in radians of `signatures`.
_UNRESOLVED = 2.3
_CLOSE = 0.2  # two even points this near are rather one short or moving source
_STRAIGHT, _ROUND = 0.1, 0.5  # a shape's width over its length
_HALVES = 2.2  # distance over summed standard deviations; sqrt(3) for exact halves
_HOLLOW = 1.5  # kurtosis; 1.8 for an even line, and 1 for its two ends alone
_EVEN = 10 ** (-8 / 10)  # the least ratio of two neighbours' powers
_CORE = 0.5  # of the highest blurred power, down to which a source goes on
_LOPSIDED = 0.6  # Mardia's skewness; 0 for any symmetric shape, 2 and more for a triangle
_VAGUE = 0.7  # relative error of two neighbours' powers past which only their sum means anything
_ALIKE = 0.42
_CROWD = 9
_IN_PHASE = 0.8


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
    together = (even & (distance < _CLOSE)) | (near & vague & vague[:, None])
    for group in multipoles(points.fit, distance):
        together[group[0], group] = True
    if np.count_nonzero(near & even) < 2:
        return components(together)
    near[near] = _bridged(points, *np.nonzero(near))
    near |= near.T
    bodies = _bodies(signature, powers, blurred, near, even, points.fit.parameters.shape[1])
    inside = np.isin(np.arange(len(powers)), np.concatenate([[-1], *bodies]))
    for body in bodies:
        together[body[0], body] = True
    for one, other in combinations(bodies, 2):
        alike = blurred[other].max() > _ALIKE * blurred[one].max()
        if alike and near[one][:, other].any() and _overlap(signature, blurred, one, other):
            together[one[0], other[0]] = True
    # A weak point at the rim of an extended source belongs to it.
    for point in np.flatnonzero(~inside):
        rim = near[point] & inside & (blurred > blurred[point])
        together[point, np.where(rim, distance[point], np.inf).argmin()] |= rim.any()
    return components(together)


def _bodies(
    signature: Real, powers: Real, blurred: Real, near: Mask, even: Mask, room: int
) -> list[Index]:
    """The loud parts of extended sources, found from the loudest point down."""
    free, bodies = np.ones(len(powers), bool), []
    while free.any():
        top = int((blurred * free).argmax())
        allowed = free & (blurred >= _CORE * blurred[top])
        core = next(g for g in components(near & np.outer(allowed, allowed)) if top in g)
        with_rim = (near & even)[core].any(axis=0) & free
        with_rim[core], free[core] = True, False
        crowded = with_rim.sum() >= (_CROWD if len(powers) <= FEW else 3)
        if crowded or _is_regular(signature[with_rim], powers[with_rim], room):
            bodies.append(core)
    return bodies


def _overlap(signature: Real, powers: Real, one: Index, other: Index) -> bool:
    """Whether two bodies are no further apart than the halves of one even body would be."""
    means = [np.average(signature[body], 0, powers[body]) for body in (one, other)]
    apart = means[0] - means[1]
    widths = (
        np.sqrt(np.average(((signature[body] - mean) @ apart) ** 2, 0, powers[body]))
        for body, mean in zip((one, other), means, strict=True)
    )
    return bool(apart @ apart < _HALVES * sum(widths))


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
    strengths = fit.amplitudes
    if model.plane_waves:
        middles /= np.linalg.norm(middles, axis=1, keepdims=True).clip(min=1e-12)
    else:
        to_reference = phasors(data.spectra.frequency_hz, model.at(ends).reference_paths)
        strengths = strengths / to_reference[..., None]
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
    cross = np.vecdot(strengths[:, first], strengths[:, second]).real.sum(axis=0)
    own = np.vecdot(strengths, strengths).real.sum(axis=0)
    in_phase = cross > _IN_PHASE * np.sqrt(own[first]) * np.sqrt(own[second])
    return in_phase | (expected < 3 * (found.clip(min=0) + doubt))
