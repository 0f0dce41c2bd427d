"""How evenly `power-fused-lasso` draws an incoherent line: python -m benchmarks.incoherent_line"""

import numpy as np

from sparsebeam_cli.estimators.deconvolution.power_fit import PowerFusedLasso, power_fused_lasso
from sparsebeam_cli.physics import grids
from tests.truth import add_noise, gaussian, monopoles, problem_of, spiral, steps

PLANE = grids.positions(steps(-0.5, 0.5, 0.025), steps(-0.5, 0.5, 0.025), 1.0)
LINE_M = np.c_[steps(-0.25, 0.25, 0.025), np.zeros(21), np.ones(21)]


def incoherent_line(seed, grid=PLANE, snr_db=20):
    """0.5 m long and 1 m from the array, at 2 kHz; each of its 21 points causes 1 Pa^2."""
    rng = np.random.default_rng(seed)
    clean = monopoles(spiral(), LINE_M, 2000) @ gaussian(rng, 21, 200)
    return problem_of(add_noise(rng, clean, snr_db), 2000, spiral(), grid)


def unevenness_and_share(power):
    on_line = power.reshape(PLANE.shape)[10:31, 20]
    return on_line.std() / on_line.mean(), on_line.sum() / power.sum()


if __name__ == "__main__":
    maps = (
        power_fused_lasso(incoherent_line(1000 + seed), PowerFusedLasso()) for seed in range(100)
    )
    unevenness, share = np.transpose([unevenness_and_share(each.power) for (each,) in maps])
    print(f"deviation over mean: median {np.median(unevenness):.2f}, worst {unevenness.max():.2f}")
    print(f"power on the line: median {np.median(share):.0%}, least {share.min():.0%}")
    print(f"at most 0.20 and at least 85% in {np.mean((unevenness <= 0.2) & (share >= 0.85)):.0%}")
