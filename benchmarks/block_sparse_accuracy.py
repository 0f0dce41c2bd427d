"""How near `mu: auto` comes to the truth: python -m benchmarks.block_sparse_accuracy

The error is | |x| - |x_true| | / |x_true|. The best fixed mu is the best of 64 pairs for each draw,
found by knowing the truth. None of these seeds was used to set the method's constants.
"""

import numpy as np

from sparsebeam_cli.physics import grids
from tests.block_sparse import (
    amplitude_error,
    best_fixed_error,
    figure_3,
    figure_6,
    in_phase_line,
    observed,
    point_columns,
    random_scene,
    run,
)
from tests.truth import add_noise, gaussian, problem_of, spiral

DRAWS = 50
SCENES = [
    ("Fig. 6", figure_6, 20),
    ("Fig. 6", figure_6, 10),
    ("Fig. 6", figure_6, 30),
    ("Fig. 3", figure_3, 20),
    ("Random points and blocks", random_scene, 20),
]


def on_a_plane(seed, shape):
    """A source in phase at 20 dB SNR, on grids with 5 to 15 cells in a beam; and its amplitudes."""
    rng = np.random.default_rng(seed)
    side, frequency_hz = [(41, 2000), (61, 1500), (41, 1000), (61, 3000)][seed % 4]
    grid = grids.positions(*2 * [np.linspace(-0.5, 0.5, side)], 1.0)
    apart_m = grid.points[:, :2] - rng.uniform(-0.15, 0.15, 2)
    apart_m -= apart_m[np.linalg.norm(apart_m, axis=1).argmin()]
    half_m = rng.uniform(0.08, 0.22, 2)
    x = {
        "box": (abs(apart_m) < half_m).all(axis=1),
        "disc": np.linalg.norm(apart_m, axis=1) < half_m[0],
        "two boxes": (abs(apart_m - 0.17) < half_m / 2).all(axis=1)
        + 0.5j * (abs(apart_m + 0.17) < half_m[::-1] / 2).all(axis=1),
    }[shape]
    signal = np.sign(gaussian(rng, 1, (1, 100)[seed // 4 % 2]))
    clean = point_columns(spiral(), grid.points, frequency_hz) @ x[:, None] * signal
    return problem_of(add_noise(rng, clean, 20), frequency_hz, spiral(), grid), x


def planes():
    for name in ("fused-lasso", "tv"):
        for shape in ("box", "disc", "two boxes"):
            errors = [amplitude_error(*on_a_plane(1000 + seed, shape), name) for seed in range(16)]
            print(f"`{name}`, {shape}: median {np.median(errors):.2f}, worst {max(errors):.2f}")


def two_points():
    for snr_db in (np.inf, 40, 30, 20):
        rng, kept = np.random.default_rng([2016, 8]), []
        for _ in range(DRAWS):
            found = np.sqrt(20 * run(observed(rng, figure_3(rng), snr_db), "fused-lasso")[0].power)
            peaks = np.array([found[59:62].max() / 0.708, found[69:72].max() / 0.5])
            kept.append(abs(peaks - 1).max() < 0.25)
        print(f"Fig. 3 at {snr_db} dB: both points within 1 degree and 25% in {np.mean(kept):.0%}")


def main():
    print("| Scene | SNR (dB) | `auto` | mu = 1 | Best fixed mu | `auto` over best, per draw |")
    print("|---|---|---|---|---|---|")
    for number, (name, draw, snr_db) in enumerate(SCENES):
        rng, errors = np.random.default_rng([2016, number]), []
        for _ in range(DRAWS):
            x = draw(rng)
            problem = observed(rng, x, snr_db)
            auto, best = amplitude_error(problem, x), best_fixed_error(problem, x)
            errors.append([auto, amplitude_error(problem, x, mu_1=1, mu_tv=1), best, auto / best])
        medians = " | ".join(f"{value:.2f}" for value in np.median(errors, axis=0))
        within = np.mean(np.array(errors)[:, 3] <= 1.5)
        print(f"| {name} | {snr_db} | {medians}; at most 1.5 in {within:.0%} |", flush=True)

    spreads, shares = [], []
    for seed in range(20):
        problem, on_line = in_phase_line(np.random.default_rng([2016, 9, seed]))
        power = run(problem, "fused-lasso")[0].power
        spreads.append(power[on_line].std() / power[on_line].mean())
        shares.append(power[on_line].sum() / power.sum())
    print(
        f"\nA line in phase, the worst of 20 draws: deviation over mean {max(spreads):.3f}, "
        f"{min(shares):.1%} of the power on the line."
    )
    two_points()
    planes()


if __name__ == "__main__":
    main()
