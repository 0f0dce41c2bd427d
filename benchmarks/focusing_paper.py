"""How often the Bayesian methods find the paper's monopoles: python -m benchmarks.focusing_paper"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import time

import numpy as np

from sparsebeam_cli.estimators.bayesian.methods import Bbf, Ibf, bbf, ibf
from sparsebeam_cli.physics import grids
from tests.truth import add_noise, gaussian, line, monopoles, problem_of, steps

MICS_M = line(20, 0.1) - [0.95, 0, 0]
X_M = steps(-1, 1, 0.01)
AS_PRINTED = {"aperture": "hann", "noise": "white", "start": "gaussian"}


def scene(bins_hz, places_m, strengths, range_m, seed=0):
    """The problem, with a draw of its own in each bin, and the (F, K) powers that were drawn."""
    rng = np.random.default_rng(seed)
    sources_m = np.array([[x_m, 0, range_m] for x_m in places_m])
    rms_pa = np.sqrt(strengths) / np.linalg.norm(sources_m, axis=1)
    signals = rms_pa[:, None] * gaussian(rng, len(bins_hz), len(places_m), 100)
    clean = np.array([monopoles(MICS_M, sources_m, each) for each in bins_hz]) @ signals
    snapshots = [add_noise(rng, each, 20) for each in clean]
    problem = problem_of(snapshots, bins_hz, MICS_M, grids.positions(X_M, 0.0, range_m))
    return problem, np.mean(abs(signals) ** 2, axis=2)


def errors_db(estimates, places_m, powers, radius_m):
    """(F, K): the map's power within `radius_m` of each source against the source's own."""
    near = abs(X_M[:, None] - places_m) < radius_m + 1e-9
    found = np.array([each.power for each in estimates]) @ near
    return abs(10 * np.log10(found / powers + 1e-30))


def two_monopoles(frequency_hz, draws, radius_m, **settings):
    places_m = [-0.05, 0.1]
    problem, powers = scene(np.full(draws, frequency_hz), places_m, [1, 0.04], 0.5)
    return errors_db(ibf(problem, Ibf(name="ibf", **settings)), places_m, powers, radius_m)


def four_monopoles(function, options, step_hz=10):
    """The level errors at the sources' own cells, the mean iterations and the seconds taken."""
    places_m = [-0.1, 0, 0.1, 0.2]
    problem, powers = scene(np.arange(100, 20001, step_hz), places_m, [1, 0.25, 0.04, 0.01], 0.1)
    size = len(powers) if options.couples_bins else 128
    parts = (problem.select(slice(start, start + size)) for start in range(0, len(powers), size))
    started_s = time.process_time()
    estimates = [each for part in parts for each in function(part, options)]
    seconds = time.process_time() - started_s
    iterations = np.mean([each.diagnostics["iterations"] for each in estimates])
    return errors_db(estimates, places_m, powers, 0), iterations, seconds


def main():
    for label, settings in (("defaults", {}), ("as printed", AS_PRINTED)):
        for frequency_hz in (100, 300, 1000):
            found = two_monopoles(frequency_hz, 200, 0.06, **settings)[:, 1] < 4
            print(f"{label}, {frequency_hz} Hz: weak source found in {found.mean():.1%}")
        worst_db = two_monopoles(10000, 200, 0, **settings).max()
        print(f"{label}, 10 kHz: worst level error {worst_db:.2f} dB")
        for function, kind, name in ((bbf, Bbf, "bbf"), (ibf, Ibf, "ibf")):
            errors, iterations, seconds = four_monopoles(function, kind(name=name, **settings))
            print(
                f"{label}, four monopoles, {name}: {(errors < 3).mean():.1%} within 3 dB "
                f"({(errors[:, 3] < 3).mean():.1%} of the weakest), "
                f"{iterations:.1f} iterations, {seconds:.2f} s"
            )


if __name__ == "__main__":
    main()
