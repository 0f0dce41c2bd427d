"""Sound power by holography against closed forms: python -m benchmarks.sound_power [METHOD...]"""

import sys
from dataclasses import replace

import numpy as np
from scipy.special import j1

from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.levels.holography import Holography, Radiation
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, gaussian, problem_of, spiral, steps

MICS_M = spiral(64, 0.5) + np.array([0, 0, 0.1])
GRID = grids.positions(steps(-0.2, 0.2, 0.02), steps(-0.2, 0.2, 0.02), 0.0)
LAYERS = grids.positions(*GRID.axes.values(), np.array([-0.01, 0.01]))
FREQUENCIES_HZ = (200, 315, 500, 1000, 2000, 3150, 4000)
IMPEDANCE = 1.204 * SPEED_M_S
PISTON_RADIUS_M = 0.08


def green(receivers_m, sources_m, wavenumber):
    distance_m = np.linalg.norm(receivers_m[:, None] - sources_m, axis=-1)
    return np.exp(-1j * wavenumber * distance_m) / distance_m


def monopole(centre_m, wavenumber):
    """The pressures at the microphones, and the power in watts."""
    return green(MICS_M, centre_m[None], wavenumber)[:, 0], 4 * np.pi / IMPEDANCE


def dipole(centre_m, wavenumber, axis=(0.8, 0.6, 0)):
    offsets_m = MICS_M - centre_m
    distance_m = np.linalg.norm(offsets_m, axis=1)
    slope = (1j * wavenumber + 1 / distance_m) * (offsets_m @ axis) / distance_m
    return slope * monopole(centre_m, wavenumber)[0], 4 * np.pi * wavenumber**2 / 3 / IMPEDANCE


def facing_dipole(centre_m, wavenumber):
    return dipole(centre_m, wavenumber, (0, 0, 1))


def piston(centre_m, wavenumber):
    """At 1 m/s in a baffle: Rayleigh's integral, and the radiation resistance 1 - J1(2ka) / ka."""
    area_m2, ka = np.pi * PISTON_RADIUS_M**2, wavenumber * PISTON_RADIUS_M
    elements = green(MICS_M, centre_m + spiral(2000, 2 * PISTON_RADIUS_M), wavenumber)
    pressure = 1j * wavenumber * IMPEDANCE / (2 * np.pi) * area_m2 * elements.mean(axis=1)
    return pressure, IMPEDANCE * area_m2 * (1 - j1(2 * ka) / ka)


def error_db(radiator, frequency_hz, name="ibf", seed=0, snr_db=30, grid=GRID):
    """For a radiator that stands off the grid, from 100 snapshots."""
    rng = np.random.default_rng([seed, frequency_hz])
    centre_m = np.r_[rng.uniform(-0.03, 0.03, 2), 0]
    pressure, power_w = radiator(centre_m, 2 * np.pi * frequency_hz / SPEED_M_S)
    signal = gaussian(rng, 100)
    snapshots = add_noise(rng, np.outer(pressure, signal), snr_db)
    problem, method = problem_of(snapshots, frequency_hz, MICS_M, grid), METHODS[name]
    problem = replace(problem, radiates=True)
    estimates = method.function(problem, method.options(name=name))
    settings = Holography(baffle=radiator is piston)
    found = Radiation(problem, estimates, np.ones(1), settings).datasets()
    return 10 * np.log10(found["sound_power"].values / power_w / np.mean(abs(signal) ** 2))


def main(names):
    print("Largest error of three draws in dB, at", *FREQUENCIES_HZ, "Hz")
    for name in names:
        cases = [(each, GRID) for each in (monopole, dipole, piston, facing_dipole)]
        for radiator, grid in [*cases, (facing_dipole, LAYERS), (dipole, LAYERS)]:
            draws = (
                [error_db(radiator, f, name, seed, grid=grid) for seed in range(3)]
                for f in FREQUENCIES_HZ
            )
            title = radiator.__name__ + ", two layers" * (grid is LAYERS)
            print(f"{name:12}{title:26}", *(f"{max(d, key=abs):+6.2f}" for d in draws))


if __name__ == "__main__":
    main(sys.argv[1:] or ["ibf", "bf"])
