"""The fitter: Fisher scoring of places, powers, coherence and noise together.

The places are shared by all bins. Everything else is a bin's own, and is eliminated bin by bin.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import MOST_CANCELLED, UNCORRELATED, Fit
from sparsebeam_cli.solvers.matrices import diagonal, squared

SIGNIFICANT = 3.0  # standard deviations, for a term that needs no search

_RIDGE = 1e-9  # relative: the scale and phase of a column of X are not determined
_ROUGH, _THOROUGH = (1.0, 5), (0.05, 30)  # the gain in a mean bin that ends the steps; their number
_LEAST_DAMPING, _DAMPING_STEP = 3e-3, 10.0
_TINY = 1e-30
_LONGEST_STEP_RAD = 0.7  # rms change of a wavefront; the slopes hold for less than a radian
_LONGEST_OFFSET = 0.4  # of an offset that changes no wavefront, as in a flat array's plane
_MOST_POWER = 1e4  # of a mean channel's; it only keeps a wild step within the arithmetic's range
# Of the uncorrelated noise, or of a power above it, in one step: the cost is steep near zero.
_LEAST_KEPT = 0.05


class Scoring(NamedTuple):
    """The quadratic model of the cost, for one snapshot. A bin has n parameters of its own: the J
    powers, the noise levels, then X. The g shared ones are offsets.
    """

    terms: list[int]  # the noise levels among them
    change: Real  # (F, n), the best step while the offsets stay
    covariance: Real  # (F, n, n)
    response: Real  # (F, n, g), how far that step falls back for each unit of an offset
    downhill: Real  # (g,), with the bins' own parameters following
    information: Real  # (g, g), likewise
    gain: Real  # (F,), that `change` promises


def refine(fit: Fit, thorough: bool = False) -> tuple[Fit, bool]:
    """Step until a step promises less than the tolerance; also whether it came to that.

    A step that fails is tried again with the levels refitted, which follows the narrow valleys of
    close sources, and then with more damping, as by Levenberg and Marquardt.
    """
    tolerance_nats, most_steps = _THOROUGH if thorough else _ROUGH
    damping, free = 0.0, fit.model.free
    for _ in range(most_steps):
        quadratic, before = _quadratic(fit, free), fit.cost(fit.weights).sum()
        least = tolerance_nats * fit.variance.mean() * len(fit.variance) ** 0.5
        while True:
            scoring = quadratic.solve(damping)
            step = _shared_step(fit, scoring, damping)
            promised = max(
                scoring.gain.sum() / len(scoring.gain) ** 0.5, step @ scoring.downhill / 2
            )
            if promised < least:
                return fit, True
            trial = _moved(fit, scoring.terms, scoring.change - scoring.response @ step, step)
            gained = before - trial.cost(fit.weights).sum()
            if len(step) and trial.cancellation > max(fit.cancellation, MOST_CANCELLED):
                gained = -np.inf
            if gained <= 0 and promised < least * _ROUGH[0] / tolerance_nats:
                return fit, True
            if -np.inf < gained <= 0 and len(step):
                levels = score(trial, np.zeros_like(free))
                trial = _moved(trial, levels.terms, levels.change, step[:0])
                gained = before - trial.cost(fit.weights).sum()
            if gained > 0:
                break
            damping = max(_DAMPING_STEP * damping, _LEAST_DAMPING)
            if damping > 1 / _LEAST_DAMPING:
                return fit, True
        fit, damping = trial, damping / _DAMPING_STEP**0.5
        if gained < least and damping < _LEAST_DAMPING:
            return fit, True
    return fit, False


def score(fit: Fit, offsets: Mask, bounded: bool = True) -> Scoring:
    """With these (K, D) offsets as shared parameters. Levels keep their bounds, if `bounded`."""
    return _quadratic(fit, offsets).solve(bounded=bounded)


def _quadratic(fit: Fit, offsets: Mask) -> "_Quadratic":
    if (key := offsets.tobytes()) not in fit.quadratics:
        fit.quadratics[key] = _Quadratic(fit, offsets)
    return fit.quadratics[key]


class _Quadratic:
    def __init__(self, fit: Fit, offsets: Mask) -> None:
        model = fit.model
        self.terms = np.flatnonzero(model.noise.any(axis=0)).tolist()
        self.downhill, self.information = _derivatives(fit, self.terms, offsets)
        n_bins, count = model.powers.shape
        self.own = self.downhill.shape[1] - np.count_nonzero(offsets)
        noise = slice(count, count + len(self.terms))
        # How far each of a bin's parameters may fall and rise.
        self.lower, self.upper = np.full((2, n_bins, self.own), np.inf) * [[[-1]], [[1]]]
        is_clear = model.powers * fit.sensitivity > 1 / 2
        self.lower[:, :count] = model.powers * (_LEAST_KEPT * is_clear - 1)
        self.lower[:, noise] = (_least_noise(fit) - model.noise)[:, self.terms]
        self.upper[:, noise] = (fit.data.upper - model.noise)[:, self.terms]

    def solve(self, damping: float = 0.0, bounded: bool = True) -> Scoring:
        own, downhill, information = self.own, self.downhill, self.information
        slope, curvature = downhill[:, :own], information[:, :own, :own]
        cross = information[:, :own, own:]
        lower, upper = (self.lower, self.upper) if bounded else (-np.inf, np.inf)
        free = np.where(slope > 0, upper > 0, lower < 0) & (diagonal(curvature) > _TINY)
        scale = 1 / np.sqrt(np.where(free, diagonal(curvature), 1))
        scale = scale[:, None] * scale[..., None]
        held = np.zeros_like(slope)
        for last in (False, False, True):  # a level that would pass its bound is held there
            both = scale * (free[:, None] & free[..., None])
            system = curvature * both
            diagonal(system)[...] = 1 + _RIDGE + damping
            covariance = np.linalg.inv(system) * both
            rest = slope - np.vecdot(curvature, held[:, None])
            change = held + np.vecdot(covariance, rest[:, None])
            within = change.clip(lower, upper)
            passed = free & (within != change)
            if last or not passed.any():
                break
            free, held = free & ~passed, np.where(passed, within, held)
        response = covariance @ cross
        return Scoring(
            self.terms,
            change,
            covariance,
            response,
            (downhill[:, own:] - (change[:, None] @ cross)[:, 0]).sum(axis=0),
            (information[:, own:, own:] - cross.mT @ response).sum(axis=0),
            np.vecdot(change, slope - np.vecdot(curvature, change[:, None]) / 2),
        )


def _least_noise(fit: Fit) -> Real:
    least = fit.data.lower.copy()
    kept = _LEAST_KEPT * fit.model.noise[:, UNCORRELATED]
    least[:, UNCORRELATED] = np.maximum(least[:, UNCORRELATED], kept)
    return least


def offset_covariance(fit: Fit, information: Real) -> Real:
    """The inverse of `information`. What the data says nothing about stays within its reach."""
    prior = fit.variance.mean() / _LONGEST_OFFSET**2 + _RIDGE * abs(information.diagonal())
    return np.linalg.inv(information + np.diag(prior))


def _derivatives(fit: Fit, terms: list[int], offsets: Mask) -> tuple[Real, Real]:
    """Minus the gradient, (F, n + g), and Fisher's information, (F, n + g, n + g).

    But for the noise, a parameter changes the whitened C by u v^H + v u^H, with v among the
    signals' wavefronts. Entry (i, j) counts with the weight of the louder signal's error.
    """
    model, whitener, weights = fit.model, fit.whitener, fit.column_weights
    n_bins, count = weights.shape
    loud = fit.fields[:, :count] * model.powers[:, None]
    sources, signals = np.nonzero(model.emits & (model.emits.sum(axis=0) > 1))
    shared = whitener @ fit.wavefronts.columns[..., sources]
    shared -= fit.fields[..., signals] * model.mixing[:, None, sources, signals].conj()  # |X| is 1
    slopes = whitener @ fit.wavefronts.slopes[..., offsets]
    emitted = (loud @ model.mixing.conj().mT)[..., np.nonzero(offsets)[0]]
    u = np.concatenate([fit.fields / 2, shared, 1j * shared, slopes], axis=2)
    v = np.concatenate([fit.fields[:, :count], *[loud[..., signals]] * 2, emitted], axis=2)
    shapes = _whitened_shapes(fit, terms)
    rank = np.arange(whitener.shape[1])
    padded = np.hstack([weights, np.ones((n_bins, len(rank) - count))])
    entry_weights = padded[:, np.minimum.outer(rank, rank)]
    diagonal(entry_weights)[...] = 1
    weighted = shapes * entry_weights[:, None]

    top = u[:, :count].mT[..., None] * v.conj().mT[:, :, None]
    top = top + top.conj().mT
    # A source also moves what it holds of louder signals, which the model takes for their errors.
    below, every_v = u[:, count:], np.hstack([v, fit.errors[:, :count].conj().mT @ v])
    weighted_v = every_v * np.hstack([weights, weights * (weights < 1)])[..., None]
    of_sources = _inner(top, top * entry_weights[:, None, :count, :count])
    of_sources += 2 * ((below.conj().mT @ below) * (every_v.conj().mT @ weighted_v).conj()).real
    mixed = _inner(weighted[..., :count, :count], top)
    mixed += 2 * np.vecdot(below.mT[:, None], (weighted[..., count:, :count] @ v[:, None]).mT).real
    information = np.hstack(
        [np.dstack([of_sources, mixed.mT]), np.dstack([mixed, _inner(shapes, weighted)])]
    )
    of_signals = 2 * np.vecdot(u.mT, (fit.residual[..., :count] @ v).mT).real
    downhill = np.hstack([of_signals, _inner(shapes, fit.residual[:, None])[..., 0]])
    order = np.array(
        [*range(count), *range(u.shape[2], len(downhill.T)), *range(count, u.shape[2])]
    )
    return downhill[:, order], information[:, order[:, None], order]


def _whitened_shapes(fit: Fit, terms: list[int]) -> Complex:
    """(F, n, M, M). All parts of C add up to the identity, which gives the first one cheaply."""
    whitener, noise = fit.whitener, fit.model.noise
    shapes = np.empty((len(noise), len(terms), *whitener.shape[1:]), complex)
    modes = np.dstack([fit.fields * np.sqrt(fit.model.powers)[:, None], whitener @ fit.held.smear])
    rest = np.eye(whitener.shape[1]) - modes @ modes.conj().mT
    for index, term in enumerate(terms[1:], 1):
        shapes[:, index] = whitener @ fit.noise_shape(term) @ whitener.conj().mT
        rest -= noise[:, term, None, None] * shapes[:, index]
    shapes[:, 0] = rest / noise[:, UNCORRELATED, None, None]
    return shapes


def _inner(left: Complex, right: Complex) -> Real:
    """Re tr(L^H R) for each pair of matrices of (F, a, m, m) and (F, b, m, m)."""
    flat = (
        np.ascontiguousarray(each).reshape(*each.shape[:2], each.shape[2] ** 2)
        for each in (left, right)
    )
    first, second = (each.view(float) for each in flat)
    return first @ second.mT


def _shared_step(fit: Fit, scoring: Scoring, damping: float) -> Real:
    free, (columns, slopes, _) = fit.model.free, fit.wavefronts
    if not free.any():
        return np.zeros(0)
    step = np.zeros(free.shape)
    # By a source's best known offset: it is the ill-known ones whose steps go too far.
    step[free] = scoring.information.diagonal()
    firmest = np.broadcast_to(step.max(axis=1, keepdims=True), free.shape)[free]
    damped = scoring.information + damping * np.diag(firmest)
    step[free] = offset_covariance(fit, damped) @ scoring.downhill
    column, moved = columns[-1].T, np.vecdot(step, slopes[-1]).T
    size = np.vecdot(column, column).real
    turn = squared(moved).sum(axis=1) / size - squared(np.vecdot(column, moved) / size)
    reach = _LONGEST_OFFSET + abs(fit.model.offsets) / 2
    excess = max(np.sqrt(abs(turn).max()) / _LONGEST_STEP_RAD, (abs(step) / reach).max(), 1)
    return step[free] / excess


def _moved(fit: Fit, terms: list[int], change: Real, step: Real) -> Fit:
    model, count = fit.model, fit.model.powers.shape[1]
    offsets, noise = model.offsets.copy(), model.noise.copy()
    if len(step):
        offsets[model.free] += step
    noise[:, terms] += change[:, count : count + len(terms)]
    real, imaginary = np.split(change[:, count + len(terms) :], 2, axis=1)
    turn = np.zeros_like(model.mixing)
    turn[:, model.emits & (model.emits.sum(axis=0) > 1)] = real + 1j * imaginary
    turn -= model.mixing * np.vecdot(model.mixing.mT, turn.mT)[:, None]
    mixing = model.mixing + turn / np.linalg.norm(turn, axis=1, keepdims=True).clip(min=1)
    norms = np.linalg.norm(mixing, axis=1)
    powers = (model.powers + change[:, :count]) * norms**2
    model = model._replace(
        offsets=offsets,
        mixing=mixing / norms[:, None],
        powers=powers.clip(0, _MOST_POWER),
        noise=noise.clip(_least_noise(fit), fit.data.upper),
    )
    return Fit(fit.data, model, None if len(step) else fit.wavefronts, fit.held)
