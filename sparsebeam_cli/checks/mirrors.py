"""Whether a source's sound comes with that of its image in a plane which the config lacks."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real, Source
from sparsebeam_cli.fitting.data import passbands, spread_bins
from sparsebeam_cli.fitting.starts import FAR
from sparsebeam_cli.physics.measured import Measured
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import squared, unit_norm

_BINS = 6
_REFLECTIONS = np.array([1, 0.7, 0.4, -1])
_LEAST_ECHO = 0.06  # of the power; microphones that differ by 1 dB and 5 degrees leave a third
_EVIDENT = 0.4  # of what the direct sound alone leaves
_SURPRISE_NATS = 7.0  # chance finds so good a plane in one run of a thousand
_PLANES_PER_WAVE, _MOST_PLANES = 8, 600
_REACH_M = 3.0  # for plane waves


def check_mirror(problem: Problem, row: Source) -> str | None:
    """`row` is the strongest of these bins."""
    model, grid = problem.model, problem.grid
    if model.medium.reflectors or isinstance(model, Measured) or grid.kind == "broadside":
        return None
    spectra = problem.spectra.select(spread_bins(problem.spectra, _BINS))
    spectra = spectra.select(spectra.sounding)
    frequency_hz, source_m = passbands(spectra)[0], _position(problem, row)
    direct = _pressures(model, source_m[None], frequency_hz)
    field = spectra.csm @ unit_norm(direct)  # all that is coherent with the source
    field /= np.linalg.norm(field) or 1
    left = 1 - squared(unit_norm(direct).conj().mT @ field).sum()
    if not _LEAST_ECHO < left < 1:
        return None
    axes, planes_m = _planes(problem, source_m, frequency_hz.max())
    images_m = np.tile(source_m, (len(axes), 1))
    images_m[np.arange(len(axes)), axes] = 2 * planes_m - source_m[axes]
    echoes = _pressures(model, images_m, frequency_hz)
    reflections = _REFLECTIONS[:, None, None]
    heard = direct.conj().mT @ field, echoes.conj().mT @ field
    sizes = squared(direct).sum(axis=1) + reflections**2 * squared(echoes).sum(axis=1)
    sizes += 2 * reflections * (direct.conj().mT @ echoes).real[:, 0]
    matches = squared(heard[0][..., 0] + reflections * heard[1][..., 0]) / (sizes + 1e-100)
    # Only a liquid has a soft surface, and in a narrow band it mimics a hard one further on.
    shares = (1 - matches.sum(axis=1))[: 3 + (model.medium.density_kg_m3 > 100)] / left
    kind, best = np.unravel_index(shares.argmin(), shares.shape)
    by_chance = np.exp(-(_SURPRISE_NATS + np.log(shares.size)) / (len(model.mics_m) - 1))
    if not shares[kind, best] < min(_EVIDENT, by_chance):
        return None
    place = f"{'xyz'[axes[best]]}_m: " + ("..." if grid.plane_waves else f"{planes_m[best]:z.2f}")
    return (
        "The strongest source has a mirror image, as from a floor or a wall; if there is one, "
        f"give its exact position as medium.reflectors: [{{{place}"
        f"{', reflection: -1' * bool(_REFLECTIONS[kind] < 0)}}}]."
    )


def _position(problem: Problem, row: Source) -> Real:
    model = problem.model
    point = problem.grid.points_at({name: np.array(at) for name, at in row.coordinates.items()})
    if problem.grid.plane_waves:
        return np.asarray(model.reference_m + FAR * np.ptp(model.mics_m) * point)
    stretch = row.details.get("distance_m", np.nan) / np.linalg.norm(point - model.reference_m)
    return point + (point - model.reference_m) * np.nan_to_num(stretch - 1)


def _planes(problem: Problem, source_m: Real, highest_hz: float) -> tuple[Index, Real]:
    """The axis and the position of each that has the array and the source on one side."""
    model, is_far = problem.model, problem.grid.plane_waves
    reach_m = _REACH_M if is_far else 1.5 * np.linalg.norm(source_m - model.mics_m.mean(axis=0))
    count = reach_m * highest_hz / model.medium.sound_speed_m_s * _PLANES_PER_WAVE
    beyond_m = np.linspace(0, reach_m, int(np.clip(count, 100, _MOST_PLANES)))
    points_m = np.r_[model.mics_m, source_m[None]]
    sides = np.array(
        [points_m.min(axis=0)[:, None] - beyond_m, points_m.max(axis=0)[:, None] + beyond_m]
    )
    axes = np.broadcast_to(np.arange(3)[:, None], sides.shape)
    is_near = abs(sides - model.mics_m.mean(axis=0)[:, None]) < reach_m + np.ptp(model.mics_m)
    return axes[is_near], sides[is_near]


def _pressures(model: Propagation, points_m: Real, frequency_hz: Real) -> Complex:
    """(F, M, N), of sources that are equally strong and in phase."""
    model = model.at_positions(points_m)
    at_reference = np.array([model.to_reference(each) for each in frequency_hz])
    return model.transfer(frequency_hz, single=True) * at_reference[:, None]
