"""The Bayesian methods through `localize`, on one core, with their source tables."""

import tempfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from benchmarks.peers import acoular_job
from benchmarks.timing import Comparison, timed
from sparsebeam_cli import localize
from sparsebeam_cli.physics import grids
from tests import truth

_AXIS_M = {"start": -0.5, "stop": 0.5, "step": 0.025}
_SOURCES_M = np.array([[-0.21, 0.113, 1], [0.188, 0.26, 1], [0.04, -0.232, 1]])
_RMS_PA = np.array([1, 0.5, 0.2])


def default_ibf():
    rng, mics_m = np.random.default_rng(0), truth.spiral()
    bins_hz = np.linspace(1000, 4000, 76)
    signals = _RMS_PA[:, None] * truth.gaussian(rng, len(bins_hz), 3, 200)
    clean = np.array([truth.monopoles(mics_m, _SOURCES_M, each) for each in bins_hz]) @ signals
    axis_m = truth.steps(**_AXIS_M)
    grid = grids.positions(axis_m, axis_m, 1.0)
    problem = truth.problem_of(truth.add_noise(rng, clean, 20), bins_hz, mics_m, grid)
    config = {"grid": {"kind": "positions", "x_m": _AXIS_M, "y_m": _AXIS_M, "z_m": 1}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spectra.h5")
        with h5py.File(path, "w") as file:
            file.update(frequency_hz=bins_hz, csm=problem.spectra.csm, positions_m=mics_m)
            file["csm"].attrs["n_snapshots"] = 200
        ours_s, result = timed(lambda: localize(path, config, jobs=1), repeats=3)

    some = slice(None, None, 25)
    few = replace(problem, spectra=problem.spectra.select(some))
    peer_s, maps = timed(acoular_job(few, "CMF", method="NNLS", unit_mult=1.0), repeats=1)
    near = np.linalg.norm(grid.points[:, None] - _SOURCES_M, axis=-1) < 0.1
    listed = result.sources["power"].reshape(len(bins_hz), 3)
    powers = np.mean(abs(signals) ** 2, axis=2)
    ours_db = abs(10 * np.log10(listed / powers)).max()
    peer_db = abs(10 * np.log10(maps @ near / powers[some])).max()
    if ours_db > min(0.5, peer_db):
        raise AssertionError(f"ibf is {ours_db:.2f} dB off, and CMF {peer_db:.2f} dB.")
    return Comparison(
        "Default `ibf` with its source table, 64 x 41 x 41, one bin of 1 to 4 kHz",
        "Acoular CMF (NNLS)",
        ours_s / len(bins_hz),
        peer_s / len(maps),
        f"3 sources in every bin, within {ours_db:.2f} dB of the truth (CMF: {peer_db:.2f} dB)",
    )


def bbf_frames():
    rng, mics_m = np.random.default_rng(0), truth.ring(8, 0.05)
    rate_hz, frame_s, n_frames, azimuth_deg = 16000, 0.256, 24, 73.4
    # One talker and, together 5 dB weaker, 40 echoes from all around.
    towards = rng.standard_normal((41, 3))
    towards[0] = np.cos(np.radians(azimuth_deg)), np.sin(np.radians(azimuth_deg)), 0
    towards /= np.linalg.norm(towards, axis=1, keepdims=True)
    signal = rng.standard_normal(round(rate_hz * frame_s * n_frames))
    arrivals = zip(towards, np.r_[0, rng.uniform(0.005, 0.2, 40)], strict=True)
    samples = sum(
        (0.09 if late_s else 1) * truth.delayed(signal, late_s - mics_m @ way / 343, rate_hz)
        for way, late_s in arrivals
    )
    samples += 0.1 * rng.standard_normal(samples.shape)
    config = {
        "input": {"sample_rate_hz": rate_hz},
        "array": {"positions": mics_m.tolist()},
        "grid": {"kind": "directions", "azimuth_deg": {"start": 0, "stop": 359, "step": 1}},
        "spectrum": {
            "block_size": 512,
            "range_hz": [300, 3500],
            "bands": "total",
            "frame_s": frame_s,
        },
        "method": {"name": "bbf"},
    }
    ours_s, result = timed(lambda: localize(samples, config, jobs=1), repeats=3)
    worst_deg = abs(result.power[:, 0].argmax(axis=1) - azimuth_deg).max()
    if worst_deg > 3:
        raise AssertionError(f"bbf is {worst_deg:.1f} degrees off.")
    return Comparison(
        "`bbf`, 8 microphones, 360 directions, 103 bins, one 256 ms frame",
        "Real time",
        ours_s / n_frames,
        frame_s,
        f"every frame within {worst_deg:.1f} degrees",
    )


JOBS = {"ibf": default_ibf, "bbf": bbf_frames}
