"""Whether the measured field can have come from the grid, through this array, at all.

The strongest coherent field of a few bins is fitted by a few grid points. What counts as a good
fit depends on the array, the grid and the frequency, so the same field with its channels shuffled
is the yardstick.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real, Spectra
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import quadratic_forms

_BINS, _FOCUSED_BINS = 4, 12
_SAMPLED_ENTRIES = 120_000  # microphones x grid points
_SHUFFLES = 3
_MOST_POINTS = 8
_LEAST_TELLING_MISFIT = 0.2
_WELL_EXPLAINED = 0.1
_FEWEST_MICS = 8
_OWN = 0.5  # the background's largest share of a field that is the sources' own
# Of the misfit of shuffled channels. The second is for a small array, or for a few snapshots, in
# which all sources add up to one field that a few points cannot fit.
_POOR, _SURELY_POOR = 0.65, 0.85


class _Misfits(NamedTuple):
    """Shares of the field that are left unexplained, each (bins,)."""

    plain: Real
    shuffled: Real
    one_point: Real
    one_point_conjugated: Real
    one_point_shuffled: Real


def check_fit(problem: Problem, may_be_conjugated: bool = True) -> list[str]:
    """`may_be_conjugated` is false for spectra that were computed here from samples."""
    model, fields = problem.model, _coherent_fields(problem.spectra, problem.background)
    may_be_conjugated &= not problem.grid.plane_waves
    n_mics = len(model.mics_m)
    poor = _POOR if n_mics > _FEWEST_MICS and problem.spectra.n_snapshots > 4 else _SURELY_POOR
    if n_mics < _FEWEST_MICS:
        poor = np.inf
    # The highest bins tell the most. If they pass on a sample of the grid, that settles it.
    highest = dict(islice(fields, _BINS // 2))
    if not highest or not _verdict(_misfits(sampled(model), highest), poor, may_be_conjugated):
        return []
    if _focuses(problem.spectra, sampled(model)):
        poor = np.inf
    return _verdict(_misfits(model, highest | dict(fields)), poor, may_be_conjugated)


def sampled(model: Propagation) -> Propagation:
    """The model on a fixed sample of a large grid, which bounds the cost of a check."""
    size, most = len(model.points), max(_SAMPLED_ENTRIES // len(model.mics_m), 500)
    if size <= most:
        return model
    # Golden-ratio steps, which no row length of a grid falls in with.
    cells = (np.arange(most) * (np.sqrt(5) - 1) / 2 % 1 * size).astype(int)
    return model.at(model.points[np.unique(cells)])


def _focuses(spectra: Spectra, model: Propagation) -> bool:
    """Whether a beamformer's peak stands far above that of shuffled channels.

    The strongest field of a long source is a random mix of its parts, but their places hold from
    bin to bin, while the peaks of chance shrink with the root of the number of bins.
    """
    spectra = spectra.select(slice(None, None, -(-len(spectra.frequency_hz) // _FOCUSED_BINS)))
    rms, n_mics = np.sqrt(spectra.channel_power) + 1e-150, len(model.mics_m)
    coherence = (spectra.csm / rms[:, :, None] / rms[:, None] - np.eye(n_mics)).astype(complex)
    phases = np.sign(model.transfer(spectra.frequency_hz, single=True))
    peaks = [
        quadratic_forms(coherence[:, order][..., order], phases).sum(axis=0).max()
        for order in (np.arange(n_mics), *_shuffles(n_mics))
    ]
    return bool(peaks[0] > (1 + np.sqrt(len(phases))) * np.median(peaks[1:]))


def _shuffles(n_mics: int) -> list[Index]:
    generator = np.random.default_rng(0)
    return [generator.permutation(n_mics) for _ in range(_SHUFFLES)]


def _verdict(misfits: _Misfits, poor: float, may_be_conjugated: bool) -> list[str]:
    as_is, conjugated = misfits.one_point.mean(), misfits.one_point_conjugated.mean()
    focuses_far_better = as_is - conjugated > 0.1 and (
        conjugated < 0.4 * as_is or 1 - conjugated > 1.6 * (1 - as_is)
    )
    beats_chance = conjugated < 0.85 * misfits.one_point_shuffled.mean()
    if may_be_conjugated and focuses_far_better and beats_chance:
        return [
            f"The CSM focuses far better conjugated ({1 - conjugated:.0%} of its strongest field "
            f"against {1 - as_is:.0%}), so this map is probably mirrored; change input.conjugate, "
            "unless the sources lie outside the grid."
        ]
    telling = misfits.one_point_shuffled > _LEAST_TELLING_MISFIT
    if 2 * (misfits.plain / poor > misfits.shuffled)[telling].sum() > telling.sum():
        return [
            "The fit is poor: the grid explains the measured field hardly better than with "
            "shuffled channels; check the channel order, the geometry and the sound speed, and "
            "that the grid holds the sources."
        ]
    return []


def _coherent_fields(
    spectra: Spectra, background: Spectra | None
) -> Iterator[tuple[float, Complex]]:
    """Frequency and principal vector of the strongest bin in each part of the range, top first.

    What the `background` holds need not come from the grid, so it is taken out.
    """
    strength = spectra.channel_power.sum(axis=1)
    if background is not None:
        strength = strength - background.channel_power.sum(axis=1)
    for part in np.array_split(np.arange(len(strength)), min(_BINS, len(strength)))[::-1]:
        strongest = part[strength[part].argmax()]
        # Leakage and rounding are coherent too, but no field.
        if not strength[strongest] > 1e-6 * strength.max():
            continue
        csm = spectra.select(slice(strongest, strongest + 1)).csm[0]
        power = csm.diagonal().real
        # One noisy channel must not pass for the strongest field.
        scale = 1 / np.sqrt(np.maximum(power, np.median(power[power > 0])))
        csm = csm * np.outer(scale, scale)
        if background is not None:
            quiet = background.select(slice(strongest, strongest + 1)).csm[0]
            quiet = quiet * np.outer(scale, scale)
            # Its level differs between two takes, so only a field that owes it little is judged.
            vector = np.linalg.eigh(csm)[1][:, -1]
            if np.vdot(vector, quiet @ vector).real > _OWN * np.vdot(vector, csm @ vector).real:
                continue
            csm = csm - quiet
        values, vectors = np.linalg.eigh(csm)
        noise_edge = (1 + np.sqrt(len(csm) / spectra.n_independent)) ** 2
        if values[-1] > min(1.5 * noise_edge * values.mean(), 0.7 * values.sum()):
            yield float(spectra.frequency_hz[strongest]), vectors[:, -1] / scale


def _misfits(model: Propagation, fields: dict[float, Complex]) -> _Misfits:
    n_mics = len(model.mics_m)
    orders = _shuffles(n_mics)
    n_points = min(max(1, n_mics // 4), _MOST_POINTS)
    rows = []
    for frequency_hz, field in fields.items():
        candidates = np.stack([field, field.conj(), *(field[order] for order in orders)])
        left = _left_by_greedy_fit(model, frequency_hz, candidates, n_points)
        shuffled = np.median(left[:, 2:], axis=1)
        rows.append((left[-1, 0], shuffled[-1], left[0, 0], left[0, 1], shuffled[0]))
    return _Misfits(*np.transpose(rows))


def _left_by_greedy_fit(
    model: Propagation, frequency_hz: float, fields: Complex, n_points: int
) -> Real:
    """(points, fields): the share of each field that orthogonal matching pursuit leaves.

    It ends before `n_points` once the first field is well explained.
    """
    transfer = model.transfer(frequency_hz).astype(np.complex64)
    norms = np.linalg.norm(transfer, axis=0) + 1e-30
    residual = fields / np.linalg.norm(fields, axis=1, keepdims=True)
    bases: list[Complex] = []
    left = []
    for _ in range(n_points):
        match = abs(residual.conj().astype(np.complex64) @ transfer) / norms
        column = transfer[:, match.argmax(axis=1)].T.astype(complex)
        for basis in bases:
            column -= basis * np.vecdot(basis, column)[:, None]
        column /= np.linalg.norm(column, axis=1, keepdims=True) + 1e-30
        bases.append(column)
        residual = residual - column * np.vecdot(column, residual)[:, None]
        left.append(np.vecdot(residual, residual).real)
        if left[-1][0] < _WELL_EXPLAINED:
            break
    return np.array(left)
