"""The seeded scenes of the accuracy study. They use none of the product's steering code."""

from itertools import product
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.physics import grids
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.sources.scoring import Target
from tests.truth import SPEED_M_S, add_noise, gaussian, monopoles, problem_of, ring, spiral, steps

STEP_M = 0.025
SAMPLE_RATE_HZ, BLOCK_SIZE = 16000, 128  # of the direction scenes
_FREQUENCIES_HZ = (500, 1000, 2000, 4000, 8000)
_AXIS_M = steps(-0.5, 0.5, STEP_M)
_PLANE = grids.positions(_AXIS_M, _AXIS_M, 1.0)
_SNR_DB = 20


class Scene(NamedTuple):
    name: str
    frequency_hz: float
    coherent: bool
    mismatch: bool
    problem: Problem
    targets: list[Target]
    shape: np.ndarray | None = None  # an extended source's true map


def point_scenes(seeds):
    """1 to 8 monopoles over 20 dB, anywhere but at least 0.1 m apart."""
    for seed, frequency_hz, coherent, mismatch in product(seeds, _FREQUENCIES_HZ, (0, 1), (0, 1)):
        key = (1, seed, frequency_hz, coherent, mismatch)
        rng = np.random.default_rng(key)
        places_m = _spaced(rng, rng.integers(1, 9), 0.1, _anywhere)
        points_m = np.c_[places_m, np.ones(len(places_m))]
        signals = _signals(rng, len(points_m), coherent, (200,))
        clean = monopoles(spiral(), points_m, frequency_hz) @ signals
        problem = problem_of(_recorded(rng, clean, mismatch), frequency_hz, spiral(), _PLANE)
        targets = _point_targets(points_m, np.mean(abs(signals) ** 2, axis=1))
        yield Scene(_name(key), frequency_hz, coherent, mismatch, problem, targets)


def extended_scenes(seeds):
    """A line of 0.3 to 0.6 m or a patch of 0.15 to 0.35 m a side, at any angle, evenly loud."""
    cases = product(seeds, _FREQUENCIES_HZ, (0, 1), (0, 1), (0, 1))
    for seed, frequency_hz, coherent, mismatch, is_patch in cases:
        key = (2, seed, frequency_hz, coherent, mismatch, is_patch)
        rng = np.random.default_rng(key)
        sides_m = rng.uniform(0.15, 0.35, 2) if is_patch else (rng.uniform(0.3, 0.6), 1e-9)
        along, across = np.meshgrid(*(np.arange(-side / 2, side / 2, 0.008) for side in sides_m))
        turned = (along + 1j * across).ravel() * np.exp(1j * rng.uniform(0, np.pi))
        places_m = np.c_[turned.real, turned.imag] + rng.uniform(-0.15, 0.15, 2)
        points_m = np.c_[places_m, np.ones(len(places_m))]
        if coherent:  # in phase at the source
            range_m = np.linalg.norm(points_m - spiral().mean(axis=0), axis=1)
            turn = np.exp(-2j * np.pi * frequency_hz / SPEED_M_S * range_m) / range_m
            signals = turn[:, None] * gaussian(rng, 1, 200)
        else:
            signals = gaussian(rng, len(points_m), 200)
        clean = monopoles(spiral(), points_m, frequency_hz) @ signals
        problem = problem_of(_recorded(rng, clean, mismatch), frequency_hz, spiral(), _PLANE)
        shape = _on_the_grid(places_m) ** (2 if coherent else 1)
        yield Scene(_name(key), frequency_hz, coherent, mismatch, problem, [], shape)


def direction_scenes(seeds):
    """1 to 4 plane waves over 20 dB, 20 degrees apart or more, on a ring of 8; 0.5 to 4 kHz."""
    mics_m, bins_hz = ring(8, 0.1), np.arange(4, 33) * SAMPLE_RATE_HZ / BLOCK_SIZE
    grid = grids.directions(np.arange(360.0))
    for seed, count, coherent, mismatch in product(seeds, (1, 2, 3, 4), (0, 1), (0, 1)):
        key = (3, seed, count, coherent, mismatch)
        rng = np.random.default_rng(key)
        directions = _spaced(rng, count, np.radians(20), _any_direction)
        signals = _signals(rng, count, coherent, (len(bins_hz), 50)).transpose(1, 0, 2)
        lead_s = mics_m @ directions.T / SPEED_M_S
        clean = np.exp(2j * np.pi * bins_hz[:, None, None] * lead_s) @ signals
        problem = problem_of(_recorded(rng, clean, mismatch), bins_hz, mics_m, grid)
        targets = _point_targets(directions, np.mean(abs(signals) ** 2, axis=2).sum(axis=0))
        yield Scene(_name(key), 2000, coherent, mismatch, problem, targets)


def _anywhere(rng):
    return rng.uniform(-0.45, 0.45, 2)


def _any_direction(rng):
    azimuth = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(azimuth), np.sin(azimuth), 0])


def _name(key):
    return "-".join(map(str, key))


def _spaced(rng, count, least, draw):
    places = []
    while len(places) < count:
        place = draw(rng)
        if all(np.linalg.norm(place - other) >= least for other in places):
            places.append(place)
    return np.array(places)


def _signals(rng, count, coherent, shape):
    """Coherent sources share one signal, each with a phase of its own."""
    gains = 10 ** (np.r_[0, rng.uniform(-20, 0, count - 1)] / 20)
    gains = gains * np.exp(2j * np.pi * rng.uniform(size=count))
    return gains.reshape(-1, *[1] * len(shape)) * gaussian(rng, 1 if coherent else count, *shape)


def _recorded(rng, clean, mismatch):
    """Mismatch is 0.5 dB and 3 degrees rms."""
    gain_db, phase_deg = mismatch * rng.normal(0, [[0.5], [3]], (2, clean.shape[-2]))
    response = 10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg))
    return add_noise(rng, response[:, None] * clean, _SNR_DB)


def _point_targets(points, powers):
    return [
        Target(point[None], np.ones(1), power) for point, power in zip(points, powers, strict=True)
    ]


def _on_the_grid(places_m):
    """Each place shared among the four cells around it."""
    along_x, along_y = (1 - abs(places_m.T[:, :, None] - _AXIS_M) / STEP_M).clip(min=0)
    return (along_x.T @ along_y).ravel()
