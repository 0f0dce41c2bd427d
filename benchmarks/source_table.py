"""How well the default method's source table places and counts sources.

python -m benchmarks.source_table [DRAWS]
"""

import sys
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.estimators.registry import DEFAULT_METHOD, METHODS
from sparsebeam_cli.physics import grids
from sparsebeam_cli.sources.table import source_table
from tests.truth import SPEED_M_S, add_noise, gaussian, monopoles, problem_of, ring, spiral, steps

MICS_M = spiral()
GRID = grids.positions(steps(-0.5, 0.5, 0.025), steps(-0.5, 0.5, 0.025), 1.0)
FREQUENCY_HZ, SNAPSHOTS, SNR_DB = 1000.0, 200, 20.0
POWERS = np.array([1, 10**-1.4])
RING_M, RING_HZ, CIRCLE = ring(8, 0.08), 2000.0, grids.directions(steps(0, 358, 2))


class Draw(NamedTuple):
    listed: int
    listed_within_20_db: int
    offsets_m: np.ndarray  # (2, 2): each source's x and y against the truth; NaN if it is missed
    level_offsets_db: np.ndarray  # (2,), against the power that the source had in this draw
    errors_m: np.ndarray  # (2, 2), the table's standard errors
    level_errors_db: np.ndarray
    bounds_m: np.ndarray  # (2, 2), Cramer and Rao's


def table(problem, name=DEFAULT_METHOD, **keys):
    method = METHODS[name]
    estimates = method.function(problem, method.options(name=name, **keys))
    return source_table(problem, estimates, np.ones(len(estimates)), method.kind).rows


def pair(seed, in_phase=False, mismatch=False) -> Draw:
    """Two sources 14 dB and 0.2 m apart, anywhere near the axis and in any orientation."""
    rng = np.random.default_rng(seed)
    turn = rng.uniform(0, 2 * np.pi)
    apart_m = 0.1 * np.array([[1], [-1]]) * [np.cos(turn), np.sin(turn)]
    sources_m = np.c_[rng.uniform(-0.1, 0.1, 2) + apart_m, np.ones(2)]
    signals = np.sqrt(POWERS)[:, None] * gaussian(rng, 1 if in_phase else 2, SNAPSHOTS)
    distances_m = np.linalg.norm(sources_m - MICS_M.mean(axis=0), axis=1, keepdims=True)
    signals = signals * np.exp(-2j * np.pi * FREQUENCY_HZ / SPEED_M_S * distances_m)
    clean = monopoles(MICS_M, sources_m, FREQUENCY_HZ) @ signals
    if mismatch:
        gain_db, phase_deg = rng.standard_normal((2, len(MICS_M), 1)) * [[[0.5]], [[3]]]
        clean *= 10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg))
    rows = table(problem_of(add_noise(rng, clean, SNR_DB), FREQUENCY_HZ, MICS_M, GRID))
    found = np.full((2, 6), np.nan)
    for values, row in zip(found, rows, strict=False):
        values[:3] = row.coordinates["x_m"], row.coordinates["y_m"], row.power
        values[3:] = [
            row.details.get(k, np.nan) for k in ("x_error_m", "y_error_m", "level_error_db")
        ]
    return Draw(
        len(rows),
        sum(row.power > rows[0].power / 100 for row in rows),
        found[:, :2] - sources_m[:, :2],
        10 * np.log10(found[:, 2] / np.mean(abs(signals) ** 2, axis=1)),
        found[:, 3:5],
        found[:, 5],
        position_bounds(sources_m, np.mean(abs(clean) ** 2) / 10 ** (SNR_DB / 10)),
    )


def position_bounds(sources_m, noise_power):
    """Slepian and Bangs's formula for sources known to be incoherent: the tightest bound."""

    def csm(values):
        transfer = monopoles(MICS_M, np.c_[values[:4].reshape(2, 2), np.ones(2)], FREQUENCY_HZ)
        return (transfer * values[4:6]) @ transfer.conj().T + values[6] * np.eye(len(MICS_M))

    truth = np.r_[sources_m[:, :2].ravel(), POWERS, noise_power]
    inverse = np.linalg.inv(csm(truth))
    slopes = [inverse @ (csm(truth + step) - csm(truth - step)) / 2e-6 for step in 1e-6 * np.eye(7)]
    information = SNAPSHOTS * np.einsum("aij,bji->ab", slopes, slopes).real
    return np.sqrt(np.linalg.inv(information).diagonal()[:4]).reshape(2, 2)


def pairs(draws, **scene) -> Draw:
    """The same fields, with the draws along a first axis."""
    return Draw(*map(np.array, zip(*(pair(seed, **scene) for seed in range(draws)), strict=True)))


def share_within(draws: Draw, distance_m, level_db, listed):
    near = np.linalg.norm(draws.offsets_m, axis=2) <= distance_m
    return np.mean((listed == 2) & (near & (abs(draws.level_offsets_db) <= level_db)).all(axis=1))


def noise_alone(seed, kind, snapshots=SNAPSHOTS, name=DEFAULT_METHOD):
    rng = np.random.default_rng(seed)
    noise = gaussian(rng, len(MICS_M), snapshots)
    if kind == "unequal":
        noise *= 10 ** rng.uniform(-0.5, 0.5, (len(MICS_M), 1))
    if kind == "diffuse":
        directions = rng.standard_normal((3, 4000))
        delays_s = MICS_M @ (directions / np.linalg.norm(directions, axis=0)) / SPEED_M_S
        values, vectors = np.linalg.eigh(np.cov(np.exp(2j * np.pi * FREQUENCY_HZ * delays_s)))
        noise += 10 * (vectors * np.sqrt(values.clip(min=0))) @ gaussian(rng, *noise.shape)
    return table(problem_of(noise, FREQUENCY_HZ, MICS_M, GRID), name)


def ring_waves(azimuths_deg):
    """(8, K): plane waves of 2 kHz on `RING_M`."""
    turn = np.radians(azimuths_deg)
    return np.exp(2j * np.pi * RING_HZ / SPEED_M_S * RING_M[:, :2] @ [np.cos(turn), np.sin(turn)])


def coherent_three(seed, name, snapshots=1):
    """Sources of 0, -3 and -6 dB at 25 dB SNR: how many have a row, and how many rows there are."""
    rng = np.random.default_rng(seed)
    azimuths_deg = rng.uniform(0, 360) + rng.permutation([0, 120, 240]) + rng.uniform(-25, 25, 3)
    amplitudes = 10 ** (np.r_[0, -3, -6] / 20) * np.exp(2j * np.pi * rng.random(3))
    clean = np.outer(ring_waves(azimuths_deg) @ amplitudes, gaussian(rng, snapshots))
    rows = table(problem_of(add_noise(rng, clean, 25), RING_HZ, RING_M, CIRCLE), name)
    apart_deg = azimuths_deg[:, None] - [row.coordinates["azimuth_deg"] for row in rows]
    return (abs((apart_deg + 180) % 360 - 180) < 10).any(axis=1).sum(), len(rows)


def ring_noise(seed, name, diffuse):
    """The table of one snapshot of noise."""
    rng = np.random.default_rng(seed)
    noise = gaussian(rng, len(RING_M), 1)
    if diffuse:
        directions = rng.standard_normal((3, 400))
        delays_s = RING_M @ (directions / np.linalg.norm(directions, axis=0)) / SPEED_M_S
        noise += np.exp(2j * np.pi * RING_HZ * delays_s) @ gaussian(rng, 400, 1)
    return table(problem_of(noise, RING_HZ, RING_M, CIRCLE), name)


def bound_ratios(draws: Draw):
    """The rms position error over the Cramer-Rao bound, for the strong and the weak source."""
    return np.sqrt(np.nanmean((draws.offsets_m / draws.bounds_m) ** 2, axis=(0, 2)))


def coverage(offsets, errors):
    return np.mean(abs(offsets) <= 1.96 * errors)


def main(count):
    plain, in_phase = pairs(count), pairs(count, in_phase=True)
    mismatched = pairs(count, mismatch=True)
    shares = {
        "Incoherent: two, within 6 mm and 0.5 dB": share_within(plain, 0.006, 0.5, plain.listed),
        "In phase: two, within 20 mm and 1.5 dB": share_within(
            in_phase, 0.02, 1.5, in_phase.listed
        ),
        "Mismatch: within 1.5 dB, no third within 20 dB": share_within(
            mismatched, 0.05, 1.5, mismatched.listed_within_20_db
        ),
    }
    for name, draws in (("incoherent", plain), ("in phase", in_phase), ("mismatch", mismatched)):
        shares[f"95 % intervals, position, {name}"] = coverage(draws.offsets_m, draws.errors_m)
        held = coverage(draws.level_offsets_db, draws.level_errors_db)
        shares[f"95 % intervals, level, {name}"] = held
    for kind in ("white", "unequal", "diffuse"):
        listed = [bool(noise_alone(seed, kind)) for seed in range(count)]
        shares[f"Noise alone lists a source, {kind}"] = np.mean(listed)
    for name in (DEFAULT_METHOD, "cbf"):
        found, listed = np.transpose([coherent_three(seed, name) for seed in range(count)])
        shares[f"Ring, one snapshot, {name}: exactly the three"] = np.mean(
            (found == 3) & (listed == 3)
        )
        shares[f"Ring, one snapshot, {name}: no row"] = np.mean(listed == 0)
        for diffuse in (False, True):
            listed = [bool(ring_noise(seed, name, diffuse)) for seed in range(count)]
            kind = "diffuse" if diffuse else "white"
            shares[f"Ring, one snapshot, {name}: {kind} noise lists a source"] = np.mean(listed)
    for title, share in shares.items():
        print(f"{title}: {share:.1%}")
    print(
        "Position error over the Cramer-Rao bound, strong and weak:", bound_ratios(plain).round(2)
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
