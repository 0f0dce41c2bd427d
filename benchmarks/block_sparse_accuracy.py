"""How near `mu: auto` comes to the truth: python -m benchmarks.block_sparse_accuracy

The error is | |x| - |x_true| | / |x_true|. The best fixed mu is the best of 64 pairs for each draw,
found by knowing the truth. None of these seeds was used to set the method's constants.
"""

import numpy as np

from tests.block_sparse import (
    amplitude_error,
    best_fixed_error,
    figure_3,
    figure_6,
    in_phase_line,
    observed,
    random_scene,
    run,
)

DRAWS = 50
SCENES = [
    ("Fig. 6", figure_6, 20),
    ("Fig. 6", figure_6, 10),
    ("Fig. 6", figure_6, 30),
    ("Fig. 3", figure_3, 20),
    ("Random points and blocks", random_scene, 20),
]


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


if __name__ == "__main__":
    main()
