"""The table of sparse maps."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.source_table import (
    GRID,
    MICS_M,
    bound_ratios,
    coverage,
    noise_alone,
    pairs,
    share_within,
    table,
)
from sparsebeam_cli import localize
from sparsebeam_cli.datatypes import Estimate, RowField
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.physics.point_grids import point_list
from sparsebeam_cli.sources.rows import detail_columns
from sparsebeam_cli.sources.table import source_table
from tests.commands import ROOT
from tests.truth import SPEED_M_S, add_noise, gaussian, line, monopoles, problem_of, spiral, steps

AXIS_M = steps(-0.3, 0.3, 0.05)


def db(power):
    return 10 * np.log10(power)


def place(row):
    return np.array(list(row.coordinates.values()))


def heard(transfer, signals, frequency_hz, mics_m=MICS_M, grid=GRID, snr_db=20):
    snapshots = add_noise(np.random.default_rng(99), transfer @ signals, snr_db)
    return problem_of(snapshots, frequency_hz, mics_m, grid)


def test_an_incoherent_pair_is_placed_as_well_as_can_be_with_true_error_bars():
    draws = pairs(60)
    assert share_within(draws, 0.006, 0.5, draws.listed) >= 0.95
    assert bound_ratios(draws).max() < 1.5
    assert 0.9 <= coverage(draws.offsets_m, draws.errors_m) <= 0.99
    assert 0.9 <= coverage(draws.level_offsets_db, draws.level_errors_db) <= 0.99


def test_a_pair_in_phase_is_split():
    draws = pairs(40, in_phase=True)
    assert share_within(draws, 0.02, 1.5, draws.listed) >= 0.95


def test_mismatched_microphones_add_no_source():
    draws = pairs(20, mismatch=True)
    assert share_within(draws, 0.05, 1.5, draws.listed_within_20_db) >= 0.95


@pytest.mark.parametrize("kind", ["white", "unequal", "diffuse"])
@pytest.mark.parametrize(("name", "snapshots"), [("ibf", 200), ("clean-sc", 200), ("cbf", 1)])
def test_noise_alone_lists_nothing(kind, name, snapshots):
    assert sum(bool(noise_alone(seed, kind, snapshots, name)) for seed in range(20)) <= 1


@pytest.mark.parametrize("in_phase", [False, True])
@pytest.mark.parametrize("name", ["ibf", "sbl"])
def test_a_line_is_listed_once_with_its_length(name, in_phase):
    line_m = np.c_[np.linspace(-0.25, 0.25, 60), np.full(60, 0.06), np.ones(60)]
    signals = gaussian(np.random.default_rng(1), 1 if in_phase else 60, 200)
    ranges_m = np.linalg.norm(line_m - MICS_M.mean(axis=0), axis=1, keepdims=True)
    signals = signals * np.exp(-2j * np.pi * 2000 / SPEED_M_S * ranges_m)
    (row,) = table(heard(monopoles(MICS_M, line_m, 2000), signals, 2000), name)
    assert place(row) == pytest.approx([0, 0.06, 1], abs=0.03)
    assert row.details["x_extent_m"] == pytest.approx(0.5, abs=0.08)
    assert row.details["y_extent_m"] < 0.03
    assert db(row.power / np.mean(abs(signals.sum(axis=0)) ** 2)) == pytest.approx(0, abs=0.3)


def test_a_line_whose_sound_arrives_in_phase_is_listed_once():
    line_m = np.c_[np.linspace(-0.2, 0.3, 60), np.full(60, -0.11), np.ones(60)]
    signals = np.ones((60, 1)) * gaussian(np.random.default_rng(1), 1, 200)
    (row,) = table(heard(monopoles(MICS_M, line_m, 2000), signals, 2000))
    assert row.details["x_extent_m"] == pytest.approx(0.5, abs=0.08)
    assert db(row.power / np.mean(abs(signals.sum(axis=0)) ** 2)) == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_source_on_a_strong_one_s_hill_is_listed(seed):
    rng, grid = np.random.default_rng(seed), grids.positions(AXIS_M, AXIS_M, 1.0)
    mics_m, sources_m = spiral(24), np.array([[0.092, 0.144, 1], [-0.008, 0.12, 1]])
    signals = [[1], [0.3]] * gaussian(rng, 2, 300)
    problem = heard(monopoles(mics_m, sources_m, 4300), signals, 4300, mics_m, grid, 30)
    power = np.zeros(grid.size)  # one hill, of which the weak source is the foot
    for x_m, height in ((0.1, 1), (0.05, 0.08), (0, 0.06)):
        power[np.linalg.norm(grid.points - [x_m, 0.15, 1], axis=1).argmin()] = height
    rows = source_table(problem, [Estimate(power, {})], np.ones(1), "sparse").rows
    assert np.array([place(row) for row in rows]) == pytest.approx(sources_m, abs=2e-3)


def test_a_source_is_listed_beside_a_louder_one_outside_the_grid():
    sources_m = np.array([[0.8, 0, 1], [-0.11, 0.07, 1]])
    signals = [[3], [1]] * gaussian(np.random.default_rng(0), 2, 100)
    (row,) = table(heard(monopoles(MICS_M, sources_m, 3000), signals, 3000, snr_db=30))
    assert place(row) == pytest.approx(sources_m[1], abs=3e-3)
    assert db(row.power / np.mean(abs(signals[1]) ** 2)) == pytest.approx(0, abs=1)


def test_points_are_listed_beside_a_block_that_is_26_db_louder():
    mics_m = line(20, 0.5)
    grid = grids.broadside(steps(-90, 90, 1), mics_m)
    angles_deg = grid.axes["angle_deg"]
    truth = 1.0 * ((abs(angles_deg - 10) <= 10) | (abs(angles_deg + 25) == 5))
    transfer = np.exp(2j * np.pi * np.outer(mics_m[:, 0], np.sin(np.radians(angles_deg))))
    problem = problem_of(transfer @ truth[:, None], SPEED_M_S, mics_m, grid, mics_m[0])
    cells = np.flatnonzero(truth)
    estimate = Estimate(truth, {"explained": 1.0}, RowField(cells, np.ones((len(cells), 1))))
    rows = source_table(problem, [estimate], np.ones(1), "sparse").rows
    assert sorted(row.coordinates["angle_deg"] for row in rows) == pytest.approx([-30, -20, 10])


def test_an_in_phase_patch_of_many_wavelengths_is_one_row():
    across_m = steps(-0.15, 0.15, 0.025)
    patch = grids.positions(across_m + 0.05, across_m - 0.1, 1.0).points
    cells = np.linalg.norm(GRID.points[:, None] - patch, axis=2).argmin(axis=0)
    ranges_m = np.linalg.norm(patch - MICS_M.mean(axis=0), axis=1, keepdims=True)
    turns = np.exp(-2j * np.pi * 8000 / SPEED_M_S * ranges_m) / ranges_m
    signals = turns * gaussian(np.random.default_rng(0), 1, 100)
    power = np.zeros(GRID.size)
    power[cells] = np.random.default_rng(1).random(len(cells)) ** 8  # speckle
    estimate = Estimate(power, {"explained": 1.0}, RowField(cells, signals / 10))
    problem = heard(monopoles(MICS_M, patch, 8000), signals, 8000)
    (row,) = source_table(problem, [estimate], np.ones(1), "sparse").rows
    assert place(row) == pytest.approx([0.05, -0.1, 1], abs=0.04)
    assert db(row.power / np.mean(abs(signals.sum(axis=0)) ** 2)) == pytest.approx(0, abs=0.5)


def test_three_separate_sources_in_a_row_stay_three():
    sources_m = np.c_[[-0.2, 0.01, 0.21], np.zeros(3), np.ones(3)]
    signals = gaussian(np.random.default_rng(2), 3, 200)
    rows = table(heard(monopoles(MICS_M, sources_m, 2000), signals, 2000))
    assert sorted(row.coordinates["x_m"] for row in rows) == pytest.approx(
        sources_m[:, 0], abs=2e-3
    )


def test_blocks_of_one_snapshot_are_read_off_the_map():
    mics_m = line(20, 0.5)
    grid = grids.broadside(steps(-90, 90, 1), mics_m)
    angles_deg = grid.axes["angle_deg"]
    truth = 1.0 * (abs(angles_deg - 10) <= 10) + 0.5 * (abs(angles_deg + 25) <= 5)
    transfer = np.exp(2j * np.pi * np.outer(mics_m[:, 0], np.sin(np.radians(angles_deg))))
    snapshot = add_noise(np.random.default_rng(0), transfer @ truth[:, None], 30)
    problem = problem_of(snapshot, SPEED_M_S, mics_m, grid, mics_m[0])
    rows = table(problem, "fused-lasso", mu_1=0.3, mu_tv=1.0)
    assert [row.coordinates["angle_deg"] for row in rows] == pytest.approx([10, -25], abs=1)
    assert [row.details["angle_extent_deg"] for row in rows] == pytest.approx([21, 11], abs=2.5)
    assert db(np.array([row.power for row in rows])) == pytest.approx(
        db(np.r_[21, 5.5] ** 2), abs=1
    )


@pytest.mark.parametrize("frequency_hz", [1000, 2000])
@pytest.mark.parametrize("flaw", ["behind the grid", "directive"])
def test_a_source_that_is_no_ideal_monopole_is_still_one(flaw, frequency_hz):
    transfer = monopoles(MICS_M, [0.113, -0.064, 1.05 if flaw != "directive" else 1], frequency_hz)
    if flaw == "directive":
        transfer *= np.exp(-((MICS_M[:, :1] - 0.15) ** 2 + MICS_M[:, 1:2] ** 2) / 0.6)
    signals = gaussian(np.random.default_rng(3), 1, 200)
    (row,) = table(heard(transfer, signals, frequency_hz, snr_db=30))
    assert place(row)[:2] == pytest.approx([0.113, -0.064], abs=0.03)
    assert db(row.power) == pytest.approx(0, abs=1.5)


def test_leakage_between_bins_splits_no_source():
    rows = localize(
        ROOT / "sample_data/quickstart.wav", ROOT / "configs/quickstart.yaml", jobs=1
    ).sources
    assert rows["level_db"] == pytest.approx([70, 64, 58], abs=0.4)
    assert rows["x_m"] == pytest.approx([-0.21, -0.06, 0.23], abs=0.003)


VOLUME_ARRAY_M = np.random.default_rng(4).uniform(-0.25, 0.25, (24, 3))


@pytest.mark.parametrize(
    ("grid", "truth", "tolerance"),
    [
        (grids.directions(steps(0, 360, 5)), [358.3, 0], 0.1),
        (grids.directions(steps(0, 360, 6), steps(-90, 90, 6)), [357.4, 62.2], 0.2),
        (grids.positions(AXIS_M, 0.1, 0.6), [0.121, 0.1, 0.6], 1e-3),
        (grids.positions(AXIS_M, AXIS_M, steps(0.5, 0.7, 0.05)), [0.121, -0.07, 0.63], 3e-3),
        (point_list(grids.positions(AXIS_M, AXIS_M, 0.6).points), [0.121, -0.07, 0.6], 1e-3),
    ],
    ids=["circle", "sphere", "line", "volume", "points"],
)
def test_every_kind_of_grid_is_refined(grid, truth, tolerance):
    if grid.plane_waves:
        towards = grid.points_at(dict(zip(grid.coordinates, truth, strict=True)))
        transfer = np.exp(2j * np.pi * 1500 / SPEED_M_S * VOLUME_ARRAY_M @ towards)[:, None]
    else:
        transfer = monopoles(VOLUME_ARRAY_M, truth, 1500)
    signals = gaussian(np.random.default_rng(5), 1, 100)
    (row,) = table(heard(transfer, signals, 1500, VOLUME_ARRAY_M, grid))
    assert place(row) == pytest.approx(truth, abs=tolerance)
    assert db(row.power / np.mean(abs(signals) ** 2)) == pytest.approx(0, abs=0.1)
    assert set(row.details) - {"distance_m"} == {
        name for name in detail_columns(grid) if "error" in name
    }


def test_positions_are_refined_in_flow():
    source_m, mach = np.array([0.112, -0.037, 1]), 0.2

    def convected(receivers_m):
        x, y, z = (receivers_m - source_m).T
        stretched_m = np.sqrt(x**2 + (1 - mach**2) * (y**2 + z**2))
        path_m = (stretched_m - mach * x) / (1 - mach**2)
        return np.exp(-2j * np.pi * 3000 / SPEED_M_S * path_m) / stretched_m

    problem = heard(convected(MICS_M)[:, None], gaussian(np.random.default_rng(6), 1, 100), 3000)
    (row,) = table(replace(problem, model=replace(problem.model, medium=Medium(mach=(mach, 0, 0)))))
    assert place(row) == pytest.approx(source_m, abs=5e-4)


def test_a_band_carries_its_weights_at_any_scale():
    rng, mics_m = np.random.default_rng(7), spiral(24)
    frequency_hz, weights = np.linspace(1800, 2200, 40), rng.uniform(0, 2, 40)
    sources_m = [[0.11, 0.04, 1], [-0.26, -0.19, 1]]
    signals = [[1], [0.3]] * gaussian(rng, 40, 2, 50)
    clean = np.array([monopoles(mics_m, sources_m, f) for f in frequency_hz]) @ signals
    snapshots, truth = add_noise(rng, clean, 10), weights @ np.mean(abs(signals) ** 2, axis=2)
    power = np.zeros(GRID.size)
    power[np.linalg.norm(GRID.points[:, None] - sources_m, axis=2).argmin(axis=0)] = truth
    for scale in (1e-6, 1e6):
        problem = problem_of(scale * snapshots, frequency_hz, mics_m, GRID)
        rows = source_table(problem, [Estimate(scale**2 * power, {})] * 40, weights, "sparse").rows
        assert db([row.power / scale**2 for row in rows]) == pytest.approx(db(truth), abs=0.1)
        assert np.array([place(row) for row in rows]) == pytest.approx(
            np.array(sources_m), abs=2e-3
        )


@pytest.mark.parametrize("seed", range(60))
def test_any_map_of_any_data_gives_finite_rows(seed):
    rng = np.random.default_rng(seed)
    channels, bins, count = rng.choice([2, 3, 8, 20]), rng.choice([1, 8]), rng.choice([1, 3, 50])
    grid = [
        grids.directions(steps(0, 360, 20), steps(-90, 90, 30)),
        grids.directions(steps(0, 360, 10)),
        grids.positions(0.1, 0.0, 0.5),
        grids.positions(AXIS_M, np.zeros(1), 0.5),
        point_list(rng.uniform(0.3, 0.9, (30, 3))),
    ][seed % 5]
    rank = rng.integers(1, channels + 1)
    snapshots = gaussian(rng, bins, channels, rank) @ gaussian(rng, bins, rank, count)
    snapshots[:, 1] = snapshots[:, rng.integers(2)]
    snapshots[0] *= rng.integers(2)
    problem = problem_of(snapshots, np.linspace(500, 3000, bins), spiral(channels, 0.3), grid)
    maps = rng.random((bins, grid.size)) ** rng.choice([0, 1, 200])
    estimates = [Estimate(power, {"explained": 1.0}) for power in maps]
    for kind in ("sparse", "beam", "pseudo"):
        rows = source_table(problem, estimates, np.ones(bins), kind).rows
        assert all(np.isfinite(place(row)).all() and 0 < row.power < np.inf for row in rows)
        assert [row.power for row in rows] == sorted((row.power for row in rows), reverse=True)


def test_a_small_array_lists_more_sources_than_half_its_microphones():
    rng, mics_m, bins_hz = np.random.default_rng(0), spiral(16, 0.5), np.linspace(1500, 4000, 40)
    sources_m = np.array([(x, y, 1) for x in (-0.31, -0.1, 0.11, 0.3) for y in (-0.21, 0, 0.21)])
    signals = 10 ** rng.uniform(-0.4, 0, (12, 1)) * gaussian(rng, 40, 12, 50)
    clean = np.array([monopoles(mics_m, sources_m, each) for each in bins_hz]) @ signals
    rows = table(problem_of(add_noise(rng, clean, 20), bins_hz, mics_m, GRID), "bbf")
    distances_m = np.linalg.norm(
        np.array([place(row) for row in rows])[:, None] - sources_m, axis=2
    )
    assert len(rows) == 12 and distances_m.min(axis=0).max() < 0.03
    powers = np.array([row.power for row in rows])[distances_m.argmin(axis=0)]
    assert abs(db(powers / np.mean(abs(signals) ** 2, axis=2).sum(axis=0))).max() < 1.5
