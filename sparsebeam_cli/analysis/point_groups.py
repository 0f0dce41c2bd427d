"""Rows from fitted points, some of which may only be samples of one extended source.

A few points radiate almost exactly as a line or a patch does, if they stand at its quadrature
nodes: less than a beam apart, about equally strong and without a lopsided shape. Points like
that are one source, unless the data shows the gaps between them.
"""

import numpy as np

from sparsebeam_cli.analysis.clusters import components
from sparsebeam_cli.analysis.offgrid import paths_from, points_of, separations, signatures
from sparsebeam_cli.analysis.point_fit import PointFit
from sparsebeam_cli.analysis.rows import extended_row, point_row
from sparsebeam_cli.datatypes import Index, Real, Source
from sparsebeam_cli.physics.propagation import phasors

# Distances are in radians of `signatures`.
_WIDEST_GAP = 3.5
_UNRESOLVED = 2.3
CLOSE = 0.3  # two even points this near are rather one short or moving source
_THIN = 0.15
_EVEN = 10 ** (-8 / 10)  # the least ratio of two neighbours' powers
_CORE = 0.35  # of the highest blurred power, down to which a source goes on
_LOPSIDED = 0.6  # Mardia's skewness; 0 for any symmetric shape, 2 and more for a triangle
_CROWD = 7
_IN_PHASE = 0.8


def fitted_rows(points: PointFit, weights: Real) -> list[Source]:
    grid, places = points.problem.grid, points.places
    source_csm = points.source_csm(weights)
    powers = source_csm.diagonal().real.clip(min=1e-300)
    errors, power_errors = points.standard_errors(weights, powers)
    rows = []
    for group in _groups(points, powers):
        power, first = source_csm[group][:, group].sum().real, group[0]
        if power > 0 and len(group) == 1:
            rows.append(point_row(grid, places[first], power, errors[first], power_errors[first]))
        elif power > 0:
            rows.append(extended_row(grid, places[group], powers[group], power))
    return rows


def _groups(points: PointFit, powers: Real) -> list[Index]:
    if len(powers) == 1:
        return [np.array([0])]
    signature = signatures(points.paths, points.centre_hz)
    distance = separations(signature)
    near = np.triu(distance < _WIDEST_GAP, 1)
    even = np.minimum.outer(powers, powers) > _EVEN * np.maximum.outer(powers, powers)
    together = even & (distance < CLOSE)
    if np.count_nonzero(near & even) < 2:
        return components(together)
    near[near] = _bridged(points, *np.nonzero(near), distance[near])
    near |= near.T
    blurred = np.exp(-(distance**2)) @ powers
    free, owner = np.ones(len(powers), bool), np.full(len(powers), -1)
    while free.any():
        top = int((blurred * free).argmax())
        allowed = free & (blurred >= _CORE * blurred[top])
        core = next(g for g in components(near & even & np.outer(allowed, allowed)) if top in g)
        free[core] = False
        if len(core) >= _CROWD or (len(core) > 2 and _is_symmetric(signature[core], powers[core])):
            owner[core] = top
    # A weak point at the rim of an extended source belongs to it.
    for point in np.flatnonzero(owner < 0):
        rim = near[point] & (owner >= 0) & (powers > powers[point])
        together[point, np.where(rim, distance[point], np.inf).argmin()] |= rim.any()
    return components(together | ((owner[:, None] == owner) & (owner >= 0)))


def _is_symmetric(signature: Real, powers: Real) -> bool:
    shares = powers / powers.sum()
    offsets = signature - shares @ signature
    products = offsets @ offsets.T
    # Mahalanobis products, by a covariance that is at least _THIN wide in every direction.
    products = np.linalg.solve(products * shares + _THIN**2 * np.eye(len(shares)), products)
    return bool(shares @ products**3 @ shares < _LOPSIDED)


def _bridged(points: PointFit, first: Index, second: Index, distance: Real) -> Index:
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
    lengths = np.vecdot(between, between, axis=1).real.clip(min=1e-300)
    noise = fit.subspace.noise_power[:, None]
    found = (np.vecdot(between, data.csm @ between, axis=1).real / lengths / noise - 1).mean(axis=0)
    powers = np.vecdot(fit.amplitudes, fit.amplitudes).real
    expected = (np.minimum(powers[:, first], powers[:, second]) / 2 * lengths / noise).mean(axis=0)
    doubt = 3 / np.sqrt(data.spectra.n_independent * len(noise))
    # An in-phase one would leave none.
    cross = np.vecdot(strengths[:, first], strengths[:, second]).real.sum(axis=0)
    own = np.vecdot(strengths, strengths).real.sum(axis=0)
    in_phase = cross > _IN_PHASE * np.sqrt(own[first]) * np.sqrt(own[second])
    return (in_phase & (distance < _UNRESOLVED)) | (expected < 3 * (found.clip(min=0) + doubt))
