"""Each propagation model against closed forms: python -m benchmarks.propagation [COUNT [SEED]]

Random scenes of noise in one third octave, 30 dB above the channels' own, by the default method.
Each line has the scenes with a wrong number of rows, and the largest errors of the others.
"""

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from tests import fields
from tests.fields import IMPEDANCE, in_a_band, pascal, span
from tests.truth import SPEED_M_S, spiral

MICS_M, BALL_M, HEAD_M = spiral(48), fields.ball(), fields.ball(12, 0.08)
PLANE = {"x_m": span(-0.4, 0.4, 0.02), "y_m": span(-0.6, 0.2, 0.02)}
THIRDS_HZ = np.array([200, 250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000, 2500, 3150, 4000])


def _on_a_plane(rng, field, source_m, centre_hz, factor, grid=(), **sections):
    """`factor` is the power over a free monopole's, as a function of the wavenumber."""
    grid = PLANE | {"z_m": source_m[2]} | dict(grid)
    keys = {"seconds": max(1, 3000 / centre_hz), "grid": grid, "holography": {}} | sections
    rows = in_a_band([(70, field)], centre_hz, MICS_M, rng, **keys).sources
    if len(rows) != 1:
        return None
    range_m = np.linalg.norm(source_m - MICS_M.mean(axis=0))
    share = factor(2 * np.pi * centre_hz * np.linspace(0.93, 1.07) / SPEED_M_S, range_m).mean()
    power_db = 10 * np.log10(share * 4 * np.pi * (range_m * pascal(70)) ** 2 / IMPEDANCE / 1e-12)
    off_mm = 1000 * np.linalg.norm(rows[["x_m", "y_m", "z_m"]].tolist() - source_m)
    return off_mm, rows["level_db"][0] - 70, rows["sound_power_db"][0] - power_db


def floor(rng, range_m):
    height_m, x_m = rng.uniform([0.08, -0.3], [0.3, 0.3])
    source_m, image_m = (np.array([x_m, -0.6 + h, range_m]) for h in (height_m, -height_m))
    field = partial(fields.monopole, MICS_M, source_m, images=[(image_m, 1)])

    def factor(k, range_m):
        return 1 + np.sinc(2 * k * height_m / np.pi)

    medium = {"reflectors": [{"y_m": -0.6}]}
    return _on_a_plane(rng, field, source_m, rng.choice(THIRDS_HZ), factor, medium=medium)


def dipole(rng, range_m):
    source_m, axis = np.r_[rng.uniform(-0.15, 0.15, 2), range_m], rng.standard_normal(3)
    field = partial(fields.dipole, MICS_M, source_m, axis=axis)

    def factor(k, range_m):
        return 1 / 3 / (1 + (k * range_m) ** -2)

    return _on_a_plane(rng, field, source_m, rng.choice(THIRDS_HZ), factor, {"dipole_axis": axis})


def _two_directions(rng, mics_m, field, **sections):
    while True:
        sights = fields.towards(rng.uniform(0, 360, 2), rng.uniform(-40, 60, 2))
        if sights[0] @ sights[1] < np.cos(np.radians(40)):
            break
    sources = [(70, partial(field, sights[0])), (64, partial(field, sights[1]))]
    centre_hz = rng.choice([630, *THIRDS_HZ[6:], 5000])
    rows = in_a_band(sources, centre_hz, mics_m, rng, seconds=3, **sections).sources
    if len(rows) != 2:
        return None
    off_deg = fields.degrees_off(rows, sights).diagonal().max()
    return off_deg, abs(rows["level_db"] - [70, 64]).max(), np.nan


def sphere(rng):
    grid = {"azimuth_deg": span(0, 355, 5), "elevation_deg": span(-90, 90, 5)}
    field = partial(fields.on_a_sphere, BALL_M, order=18)
    return _two_directions(rng, BALL_M, field, grid=grid, array={"body": "rigid-sphere"})


def _head(sight, frequency_hz):
    field = fields.on_a_sphere(HEAD_M, sight, frequency_hz, order=20)
    return field / np.sqrt(np.mean(abs(field) ** 2, axis=1, keepdims=True))


def measured(rng, path):
    if not path.exists():
        angles_deg, frequency_hz = np.mgrid[0:360:10, -40:61:10].reshape(2, -1), np.r_[500:5900:100]
        with h5py.File(path, "w") as file:
            file["frequency_hz"] = frequency_hz
            file["azimuth_deg"], file["elevation_deg"] = angles_deg
            columns = [_head(each, frequency_hz) for each in fields.towards(*angles_deg)]
            file["transfer"] = np.stack(columns, axis=-1)
    return _two_directions(rng, HEAD_M, _head, grid={"kind": "measured", "file": path})


def main(count=20, first_seed=1000):
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "floor, 1 m away (mm)": partial(floor, range_m=1.0),
            "floor, 0.3 m away (mm)": partial(floor, range_m=0.3),
            "dipole, 1 m away (mm)": partial(dipole, range_m=1.0),
            "dipole, 0.2 m away (mm)": partial(dipole, range_m=0.2),
            "sphere (degrees)": sphere,
            "measured, 10 degree steps (degrees)": partial(measured, path=Path(folder, "head.h5")),
        }
        print(f"{'':36} wrong rows    place  level dB  power dB")
        for title, case in cases.items():
            runs = [case(np.random.default_rng(first_seed + seed)) for seed in range(count)]
            worst = abs(np.array([each for each in runs if each])).max(axis=0)
            print(f"{title:36}{runs.count(None):5} of {count}", *(f"{e:9.2f}" for e in worst))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
