"""The accuracy study against Acoular and pyroomacoustics: python -m benchmarks.accuracy

docs/accuracy.md says how it scores, and holds its tables.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from scipy.ndimage import convolve, maximum_filter
from scipy.optimize import least_squares

from benchmarks import accuracy_scenes as scenes
from benchmarks.peers import acoular_damas, acoular_maps, acoular_point_spread, pyroomacoustics_job
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.sources.scoring import match_radius, median_size, pooled, score
from sparsebeam_cli.sources.table import source_table
from tests.truth import SPEED_M_S, monopoles

# Acoular's class and settings. Each column of a table is won by whichever does best there.
ACOULAR = {
    "CLEAN-SC": ("Cleansc", {"r_diag": True}),
    "CLEAN-SC, full CSM": ("Cleansc", {"r_diag": False}),
    "DAMAS, 30 sweeps": ("Damas", {"r_diag": False, "n_iter": 30}),
    "DAMAS, defaults": ("Damas", {"r_diag": True, "n_iter": 100}),
    "DAMAS, 200 sweeps": ("Damas", {"r_diag": False, "n_iter": 200}),
    "CMF, NNLS": ("CMF", {"r_diag": True, "method": "NNLS", "unit_mult": 1.0}),
    "GIB, told the rank": (
        "GIB",
        {"method": "Suzuki", "n": 1, "n_iter": 20, "beta": 0.8, "eps_perc": 0.01},
    ),
}
_LISTED_RANGE = 10 ** (-25 / 10)  # of a peer's map: 5 dB more than the sources span
_REFITTED = "CLEAN-SC", "DAMAS, defaults", "DAMAS, 200 sweeps"
_MOST_REFITTED = 12  # the scenes have 8 at most
_DIRECTION_RADIUS = np.radians(5)
_point_spreads = {}  # by frequency: all scenes have the same array and grid


def run_ours(problem, name):
    method = METHODS[name]
    return method.function(problem, method.options(name=name))


def score_ours(scene, name, radius):
    problem, kind = scene.problem, METHODS[name].kind
    estimates = run_ours(problem, name)
    sources = source_table(problem, estimates, np.ones(len(estimates)), kind).rows
    places = {
        axis: np.array([each.coordinates[axis] for each in sources])
        for axis in problem.grid.coordinates
    }
    power = None if kind == "pseudo" else np.array([each.power for each in sources])
    return score(scene.targets, problem.grid.points_at(places), power, radius)


def acoular_results(scene, cache):
    """Each setting's name and map. GIB is for coherent fields, and slow on others."""
    for label, (beamformer, settings) in ACOULAR.items():
        if beamformer == "GIB" and not scene.coherent:
            continue
        path = cache and cache / f"{scene.name} {label}.npy"
        if path and path.exists():
            yield label, np.load(path)
            continue
        if beamformer == "Damas":
            if scene.frequency_hz not in _point_spreads:
                _point_spreads[scene.frequency_hz] = acoular_point_spread(scene.problem)
            power = acoular_damas(scene.problem, _point_spreads[scene.frequency_hz], **settings)
        elif beamformer == "GIB":  # it rounds its regularisation to an integer, so is fed loudly
            spectra = replace(
                scene.problem.spectra, snapshots=1e6 * scene.problem.spectra.snapshots
            )
            power = (
                acoular_maps(replace(scene.problem, spectra=spectra), "GIB", **settings)[0] / 1e12
            )
        else:
            power = acoular_maps(scene.problem, beamformer, **settings)[0].clip(min=0)
        if path:
            np.save(path, power)
        yield label, power


def blurred(power, grid):
    """By one cell, so that it does not matter how a source between cells is shared among them."""
    kernel = np.outer([1, 2, 1], [1, 2, 1]) / 16
    return convolve(power.reshape(grid.shape), kernel, mode="constant").ravel()


def tops(grid, power):
    """A map's sources: each of its tops, with the sum and the centroid of the nearest cells."""
    smooth = blurred(power, grid).reshape(grid.shape)
    is_top = (smooth == maximum_filter(smooth, 3)) & (smooth > 1e-5 * smooth.max())
    nearest = np.linalg.norm(grid.points[:, None] - grid.points[is_top.ravel()], axis=2).argmin(1)
    groups = [np.flatnonzero(nearest == top) for top in np.unique(nearest[power > 0])]
    groups.sort(key=lambda cells: -power[cells].sum())
    levels = np.array([power[cells].sum() for cells in groups])
    points = np.array([np.average(grid.points[cells], 0, power[cells]) for cells in groups])
    listed = levels > _LISTED_RANGE * levels[0]
    return points[listed], levels[listed]


def score_map(scene, power, radius):
    return score(scene.targets, *tops(scene.problem.grid, power), radius)


def score_refitted(scene, power, radius):
    """A table for a peer that has none: its map's tops, moved and levelled by least squares."""
    points = tops(scene.problem.grid, power)[0][:_MOST_REFITTED]
    values, vectors = np.linalg.eigh(scene.problem.spectra.csm[0])
    noise, count = np.median(values), len(points)
    signals = (vectors * np.sqrt((values - noise).clip(min=0)))[:, -count:]

    def fitted(flat_m):
        places_m = np.c_[flat_m.reshape(-1, 2), points[:, 2]]
        columns = monopoles(scene.problem.model.mics_m, places_m, scene.frequency_hz)
        amplitudes = np.linalg.lstsq(columns, signals)[0]
        return places_m, np.sum(abs(amplitudes) ** 2, axis=1), signals - columns @ amplitudes

    best = least_squares(
        lambda flat_m: fitted(flat_m)[2].ravel().view(float), points[:, :2].ravel(), max_nfev=20
    )
    places_m, levels, _ = fitted(best.x)
    order = np.argsort(-levels)[: np.count_nonzero(levels > _LISTED_RANGE * levels.max())]
    return score(scene.targets, places_m[order], levels[order], radius)


def shape_error(scene, power, blur):
    """The relative distance between the map and the true one, each scaled to sum 1."""
    maps = [each / max(each.sum(), 1e-300) for each in (power, scene.shape)]
    found, true = (blurred(each, scene.problem.grid) for each in maps) if blur else maps
    return np.linalg.norm(found - true) / np.linalg.norm(true)


def point_study(seeds, cache):
    for scene in scenes.point_scenes(seeds):
        radius = match_radius(SPEED_M_S / scene.frequency_hz, 1.0, 1.0, scenes.STEP_M)
        maps = dict(acoular_results(scene, cache))
        for label, power in {"`ibf`": run_ours(scene.problem, "ibf")[0].power, **maps}.items():
            yield scene, f"map: {label}", score_map(scene, power, radius)
        yield scene, "table: `ibf`", score_ours(scene, "ibf", radius)
        for label in _REFITTED:
            yield scene, f"table: {label}", score_refitted(scene, maps[label], radius)


def extended_study(seeds, cache):
    for scene in scenes.extended_scenes(seeds):
        name = "fused-lasso" if scene.coherent else "power-fused-lasso"
        ours = (
            "our fused LASSO",
            run_ours(scene.problem, name)[0].power,
        )
        for label, power in [ours, *acoular_results(scene, cache)]:
            yield scene, label, [shape_error(scene, power, blur) for blur in (True, False)]


def direction_study(seeds, cache):
    for scene in scenes.direction_scenes(seeds):
        for name in ("ibf", "bbf"):
            yield scene, f"`{name}`", score_ours(scene, name, _DIRECTION_RADIUS)
        for algorithm in ("SRP", "MUSIC", "NormMUSIC"):
            layout = (scenes.SAMPLE_RATE_HZ, scenes.BLOCK_SIZE, len(scene.targets))
            azimuth = pyroomacoustics_job(scene.problem, algorithm, *layout)().azimuth_recon
            points = np.c_[np.cos(azimuth), np.sin(azimuth), 0 * azimuth]
            found = score(scene.targets, points, None, _DIRECTION_RADIUS)
            yield scene, f"{algorithm}, told the count", found


def source_cells(outcomes, position_scale):
    total = pooled([found for _, found in outcomes])
    return [
        f"{total.misses} of {total.misses + len(total.position_errors)}",
        str(total.false_sources),
        f"{median_size(total.level_errors_db):.2f}".replace("nan", "-"),
        f"{position_scale * median_size(total.position_errors):.2f}",
    ]


def shape_cells(outcomes):
    lines, patches = ([found for scene, found in outcomes if scene.name[-1] == k] for k in "01")
    blurred_error, raw_error = np.median(lines + patches, axis=0)
    errors = blurred_error, np.median(lines, axis=0)[0], np.median(patches, axis=0)[0], raw_error
    return [f"{error:.2f}" for error in errors]


def print_table(columns, results, subsets, cells):
    print(f"| Scenes | Method | {' | '.join(columns)} |\n{'|---' * (len(columns) + 2)}|")
    for title, belongs in subsets.items():
        n_scenes = len({scene.name for scene, _, _ in results if belongs(scene)})
        by_method = defaultdict(list)
        for scene, label, found in results:
            if belongs(scene):
                by_method[label].append((scene, found))
        for label, outcomes in by_method.items():
            if len(outcomes) == n_scenes:
                print(f"| {title} | {label} | {' | '.join(cells(outcomes))} |")
                title = ""
    print(flush=True)


@click.command()
@click.option("--seeds", default=2, help="Draws of each kind of scene.", show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--only", type=click.Choice(["points", "extended", "directions"]))
@click.option(
    "--cache", type=click.Path(path_type=Path, exists=True), help="Keep Acoular's maps here."
)
@click.option("--detail", is_flag=True, help="Also split the scenes by mismatch and frequency.")
def main(seeds, first_seed, only, cache, detail):
    draws = range(first_seed, first_seed + seeds)
    subsets = {
        "all": lambda scene: True,
        "incoherent": lambda scene: not scene.coherent,
        "coherent": lambda scene: scene.coherent,
    }
    if detail:
        subsets["matched"] = lambda scene: not scene.mismatch
        subsets["mismatched"] = lambda scene: scene.mismatch
        subsets["to 1 kHz"] = lambda scene: scene.frequency_hz <= 1000
        subsets["from 2 kHz"] = lambda scene: scene.frequency_hz > 1000
    columns = ["Misses", "False", "Level error, dB"]
    if only in (None, "points"):
        results = list(point_study(draws, cache))
        print_table(
            [*columns, "Position error, mm"],
            results,
            subsets,
            lambda each: source_cells(each, 1000),
        )
    if only in (None, "extended"):
        results = list(extended_study(draws[: (seeds + 1) // 2], cache))
        print_table(["Shape error", "Lines", "Patches", "Unblurred"], results, subsets, shape_cells)
    if only in (None, "directions"):
        results = list(direction_study(draws, cache))
        print_table(
            [*columns, "Direction error, degrees"],
            results,
            subsets,
            lambda each: source_cells(each, 180 / np.pi),
        )


if __name__ == "__main__":
    main()
