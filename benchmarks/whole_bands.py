"""A band solved as a whole, and bin by bin: python -m benchmarks.whole_bands [FIRST_SEED]

Each third octave holds a line, a point whose spectrum slopes, and a tone in one bin, at random
places. The constants of the two methods were set on seeds below 1000.
"""

import sys
import time
from dataclasses import replace

import numpy as np

from sparsebeam_cli.levels.regions import group_power
from tests.block_sparse import PLANE, point_columns, run
from tests.truth import gaussian, monopoles, problem_of, spiral

CENTRES_HZ = (1250, 2500, 5000, 8000)
DRAWS = 16
REACH_M = 0.1  # of the region around each source


def band(seed, in_phase, n_bins=12, n_snapshots=50):
    """The problem, and for each source its points and its power at the reference."""
    rng, mics_m = np.random.default_rng(seed), spiral(48)
    bins_hz = CENTRES_HZ[seed % len(CENTRES_HZ)] * np.linspace(0.89, 1.12, n_bins)
    along_m = np.linspace(-0.2, 0.2, 41)
    line_m = np.c_[along_m, np.full(41, rng.uniform(-0.35, -0.15)), np.ones(41)]
    spots_m = [
        np.array([[side * rng.uniform(0.15, 0.4), rng.uniform(0.1, 0.4), 1]]) for side in (-1, 1)
    ]
    sources_m = [line_m, *spots_m]
    spectra = np.ones((3, n_bins))
    spectra[1] = np.geomspace(1, 10 ** rng.uniform(-1, 1), n_bins)
    spectra[2] = np.arange(n_bins) == rng.integers(n_bins)
    spectra *= 10 ** -np.r_[0, rng.uniform(0, 1.5, 2)][:, None] / spectra.mean(
        axis=1, keepdims=True
    )
    gains = 1 + 0.05 * gaussian(rng, len(mics_m), 1)
    noise = 10 ** rng.uniform(-1.5, -0.3) * gaussian(rng, n_bins, len(mics_m), n_snapshots)
    snapshots, powers = np.zeros_like(noise), np.zeros(3)
    for f, frequency_hz in enumerate(bins_hz):
        for k, points_m in enumerate(sources_m):
            columns = monopoles(mics_m, points_m, frequency_hz) / np.sqrt(len(points_m))
            heard = np.ones((1, len(points_m))) / np.sqrt(len(points_m))
            if in_phase and len(points_m) > 1:
                own = point_columns(np.r_[[mics_m.mean(axis=0)], mics_m], points_m, frequency_hz)
                field = own.sum(axis=1, keepdims=True)
                heard, columns = np.split(field / np.sqrt(np.mean(abs(field) ** 2)), [1])
            signals = np.sqrt(spectra[k, f]) * gaussian(rng, columns.shape[1], n_snapshots)
            snapshots[f] += gains * columns @ signals
            powers[k] += np.mean(abs(heard @ signals) ** 2)
    problem = problem_of(snapshots + noise, bins_hz, mics_m, PLANE)
    return replace(problem, is_band=True), sources_m, powers


def errors(problem, sources_m, powers, name):
    """Each source's level error in dB and its map's rms distance from it; and the seconds."""
    start_s = time.process_time()
    estimates = run(problem, name)
    seconds = time.process_time() - start_s
    apart_m = [
        np.linalg.norm(PLANE.points[:, None] - each, axis=2).min(axis=1) for each in sources_m
    ]
    regions = [np.flatnonzero(each < REACH_M) for each in apart_m]
    found = group_power(problem, estimates, regions).sum(axis=0)
    power = sum(each.power for each in estimates) + 1e-30
    blur_m = [
        np.average(m[c] ** 2, weights=power[c]) ** 0.5
        for m, c in zip(apart_m, regions, strict=True)
    ]
    stray = 1 - power[np.unique(np.concatenate(regions))].sum() / power.sum()
    return *abs(10 * np.log10((found / powers).clip(min=0.01))), *blur_m, stray, seconds


def main(names, first_seed=1000):
    print("| Method | Solved | Level error, dB | Distance, mm | Stray power | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for name in names:
        seeds = range(first_seed, first_seed + DRAWS)
        scenes = [band(seed, in_phase=name == "fused-lasso" and seed % 8 < 4) for seed in seeds]
        run(scenes[0][0].select(slice(1)), name)  # loads the solver
        for is_band in (True, False):
            table = np.array(
                [errors(replace(p, is_band=is_band), *truth, name) for p, *truth in scenes]
            )
            levels_db, distances_m, (stray, seconds) = table[:, :3], table[:, 3:6], table[:, 6:].T
            cells = [f"`{name}`", "as a whole" if is_band else "bin by bin"]
            cells += [f"{levels_db.mean():.2f}, at worst {levels_db.max():.1f}"]
            cells += [
                f"{1e3 * distances_m.mean():.0f}",
                f"{stray.mean():.1%}",
                f"{seconds.sum():.1f}",
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(["power-fused-lasso", "fused-lasso"], *map(int, sys.argv[1:]))
