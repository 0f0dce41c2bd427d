"""Recordings with what a real measurement adds. Pure delays, not the product's steering."""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from tests.truth import SPEED_M_S, line, ring, spiral

RATE_HZ, BLOCK_SIZE = 16000, 512
CONDITIONS = (
    "ideal",
    "depth",
    "sound speed",
    "mismatch",
    "floor",
    "room",
    "directive",
    "interferer",
    "turbulence",
    "flow noise",
)
_FAR_M = 1.6  # of the sources on a grid of directions, where there are walls
_ROOM_M, _ARRAY_IN_ROOM_M = np.array([4, 2.7, 3.7]), np.array([1.9, 1.25, 1.2])


@dataclass
class Layout:
    """An array, a grid and the sources that it looks at. The array's centroid is the origin."""

    mics_m: np.ndarray
    grid: dict
    places: np.ndarray  # (K, 3): points of the grid's plane, or unit vectors
    levels_db: np.ndarray
    range_hz: tuple[float, float]
    seconds: float = 3.2  # 200 snapshots, as in the accuracy study
    snr_db: float = 20.0
    coherent: bool = False
    tones: list[bool] = field(default_factory=list)

    @property
    def far(self):
        return "z_m" not in self.grid


class Scene(NamedTuple):
    layout: Layout
    conditions: tuple[str, ...]
    samples: np.ndarray
    powers: np.ndarray  # (K,), of each source's direct sound at the centroid, in the band
    distances_m: np.ndarray

    def config(self, method="ibf"):
        layout = self.layout
        return {
            "input": {"sample_rate_hz": RATE_HZ},
            "array": {"positions": layout.mics_m.tolist()},
            "grid": layout.grid,
            "spectrum": {
                "block_size": BLOCK_SIZE,
                "range_hz": list(layout.range_hz),
                "bands": "total",
            },
            "method": {"name": method},
            "regions": {f"r{k}": _region(layout, k) for k in range(len(layout.places))},
        }


def span(start, stop, step):
    return {"start": start, "stop": stop, "step": step}


def board(side, pitch_m):
    steps_m = (np.arange(side) - (side - 1) / 2) * pitch_m
    return np.array([[x, y, 0] for x in steps_m for y in steps_m])


def third_octave(centre_hz):
    return centre_hz * 10**-0.05, centre_hz * 10**0.05


def standard(seed, conditions, centre_hz, mics_m=None, apart_m=0.2):
    """Sources of 0, -6 and -12 dB, 1 m before a 64-microphone spiral of 1 m."""
    rng = _generator(seed, conditions, centre_hz)
    mics_m = spiral() if mics_m is None else mics_m
    axis = span(-0.5, 0.5, 0.025)
    places = _spaced(3, apart_m, lambda: np.r_[rng.uniform(-0.4, 0.4, 2), 1])
    layout = Layout(
        mics_m - mics_m.mean(axis=0),
        {"x_m": axis, "y_m": axis, "z_m": 1.0},
        places,
        np.array([0, -6, -12]),
        third_octave(centre_hz),
    )
    return record(rng, layout, conditions)


def small(seed, conditions, kind):
    """The same three sources before a small array: a spiral of 16, a ring of 8 or a line of 8."""
    if kind == "spiral":
        return standard(seed, conditions, (2000, 4000)[seed % 2], spiral(16, 0.7), 0.3)
    rng = _generator(seed, conditions, len(kind))
    mics_m = ring(8, 0.1) if kind == "ring" else line(8, 0.05)
    grid, draw = _directions(rng, kind == "line")
    places = _spaced(3, np.radians(40), draw)
    layout = Layout(mics_m - mics_m.mean(axis=0), grid, places, np.array([0, -6, -12]), (800, 3400))
    return record(rng, layout, conditions)


def random(seed):
    """Any array, band and sources that the array can resolve, under up to two conditions."""
    rng = _generator(seed, (), 0)
    conditions = tuple(rng.choice(CONDITIONS, rng.integers(1, 3), replace=False).tolist())
    shape = rng.choice(["spiral", "spiral", "board", "ring", "line"])
    if shape == "spiral":
        size_m = rng.uniform(0.5, 1.3)
        mics_m = spiral(rng.choice([16, 24, 32, 48, 64, 128]), size_m)
    elif shape == "board":
        side = rng.choice([4, 6, 8])
        mics_m, size_m = board(side, 0.05), side * 0.05
    else:
        count = rng.choice([4, 6, 8, 16])
        size_m = count * (0.018 if shape == "ring" else 0.04)
        mics_m = ring(count, size_m / 2) if shape == "ring" else line(count, 0.04)
    centre_hz = rng.uniform(1500, 5000 if shape == "spiral" else 3300)
    is_wide = len(mics_m) < 16 or rng.random() < 0.3
    range_hz = (centre_hz / 2, centre_hz * 1.2) if is_wide else third_octave(centre_hz)
    beam = SPEED_M_S / centre_hz / size_m
    if shape in ("ring", "line"):
        grid, draw = _directions(rng, shape == "line")
        most = int(min(len(mics_m) // 2, (3 if shape == "ring" else 1.2) / min(beam, 1)))
    else:
        z_m = round(rng.uniform(0.7, 1.5), 1)
        axis = span(-0.5 * z_m, 0.5 * z_m, z_m / 40)
        grid, most = {"x_m": axis, "y_m": axis, "z_m": z_m}, int(0.35 / beam**2)

        def draw():
            return z_m * np.r_[rng.uniform(-0.42, 0.42, 2), 1]

    count = rng.integers(1, max(min(most, 6, len(mics_m) // 2), 1) + 1)
    layout = Layout(
        mics_m - mics_m.mean(axis=0),
        grid,
        _spaced(count, max(min(beam, 1), 0.15) * grid.get("z_m", 1), draw),
        np.r_[0, rng.uniform(-12, 0, count - 1)],
        range_hz,
        seconds=rng.choice([BLOCK_SIZE / RATE_HZ, 0.25, 1, 1, 1, 16 if len(mics_m) < 30 else 3]),
        snr_db=rng.choice([10, 20, 20, 40]),
        coherent=rng.random() < 0.25,
    )
    layout.tones = (rng.random(count) < 0.25).tolist()
    return record(rng, layout, conditions)


def record(rng, layout, conditions):
    n_samples, count = round(layout.seconds * RATE_HZ), len(layout.places)
    length = max(n_samples, RATE_HZ // 2)
    frequency_hz = np.fft.rfftfreq(length, 1 / RATE_HZ)
    lower_hz, upper_hz = layout.range_hz
    lines = np.flatnonzero((frequency_hz > lower_hz - 150) & (frequency_hz < upper_hz + 150))
    lines_hz = frequency_hz[lines]

    def in_time(spectrum):
        whole = np.zeros((len(frequency_hz), *spectrum.shape[1:]), complex)
        whole[lines] = spectrum
        return np.fft.irfft(whole, length, axis=0)[:n_samples]

    def signal(level_db, is_tone=False):
        spectrum = np.exp(2j * np.pi * rng.random(len(lines)))
        if is_tone:
            tone_hz = rng.uniform(lower_hz + 70, upper_hz - 70)
            spectrum *= np.arange(len(lines)) == abs(lines_hz - tone_hz).argmin()
        return spectrum * np.sqrt(10 ** (level_db / 10) / _band_power(in_time(spectrum), layout))

    tones = layout.tones or [False] * count
    signals = [signal(*each) for each in zip(layout.levels_db, tones, strict=True)]
    if layout.coherent:
        turns = np.exp(2j * np.pi * rng.random(count)) * 10 ** (layout.levels_db / 20)
        signals = [signals[0] * turn for turn in turns]
    has_walls = bool({"floor", "room"} & set(conditions))
    sources_m = layout.places * (1 if not layout.far else _FAR_M if has_walls else 1e3)
    if "depth" in conditions:
        factors = 1 + rng.uniform(0.08, 0.2, (count, 1)) * rng.choice([-1, 1], (count, 1))
        sources_m = (layout.places if layout.far else sources_m) * factors
    if "interferer" in conditions:
        signals.append(signal(6))
        sources_m = np.vstack([sources_m, _outside(rng, layout, np.linalg.norm(sources_m[0]))])

    mics_m, response, speed_m_s = layout.mics_m, 1, SPEED_M_S
    if "mismatch" in conditions:
        gain_db, phase_deg = rng.normal(0, [[1], [5]], (2, len(mics_m)))
        response = 10 ** (gain_db / 20) * np.exp(1j * np.radians(phase_deg))
        mics_m = mics_m + rng.normal(0, 0.002, mics_m.shape)
    if "sound speed" in conditions:
        speed_m_s *= 1 + 0.02 * rng.choice([-1, 1])
    spectrum = 0
    for source_m, own in zip(sources_m, signals, strict=True):
        axis = _dipole_axis(rng, source_m) if "directive" in conditions else None
        sounding = np.flatnonzero(own)
        paths = _paths(mics_m, source_m, axis, conditions, layout.far, speed_m_s)
        heard = np.zeros((len(lines), len(mics_m)), complex)
        heard[sounding] = _transfer(lines_hz[sounding], *paths) * own[sounding, None]
        spectrum = spectrum + heard * response
    samples = in_time(spectrum)
    if "turbulence" in conditions:
        late_s = _wandering_delays(rng, mics_m, n_samples)
        for order in (1, 2, 3, 4):  # Taylor's series of p(t - late)
            spectrum = spectrum * (-2j * np.pi * lines_hz[:, None] / order)
            samples = samples + in_time(spectrum) * late_s**order

    in_band = (upper_hz - lower_hz) / (RATE_HZ / 2)
    noise_db = np.full(len(mics_m), -layout.snr_db)
    if "flow noise" in conditions:
        noise_db = rng.uniform(5, 15, len(mics_m))
    samples += np.sqrt(10 ** (noise_db / 10) / in_band) * rng.standard_normal(samples.shape)
    powers = np.array([_band_power(in_time(each), layout) for each in signals[:count]])
    return Scene(layout, conditions, samples, powers, np.linalg.norm(sources_m[:count], axis=1))


def _generator(seed, conditions, tag):
    return np.random.default_rng([seed, round(tag), *map(CONDITIONS.index, conditions)])


def _spaced(count, least, draw):
    while True:
        places = np.array([draw() for _ in range(count)])
        apart = np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(count)
        if apart.min() >= least:
            return places
        least *= 0.999


def _directions(rng, is_line):
    """A line on the x axis sees the sector that an interferer at its end lies outside of."""
    first, last = (30, 150) if is_line else (0, 358)

    def draw():
        azimuth = np.radians(rng.uniform(first + 8 * is_line, last - 8 * is_line))
        return np.array([np.cos(azimuth), np.sin(azimuth), 0])

    return {"azimuth_deg": span(first, last, 2)}, draw


def _outside(rng, layout, distance_m):
    turn = rng.uniform(0, 2 * np.pi)
    if not layout.far:
        sideways = np.array([np.cos(turn), np.sin(turn)])
        return layout.grid["z_m"] * np.r_[rng.uniform(0.7, 1.3) * sideways / abs(sideways).max(), 1]
    if layout.grid["azimuth_deg"]["start"]:
        return distance_m * np.array([np.sign(np.cos(turn)), 0.1, 0])
    return distance_m * np.array([0.02, 0, 1])  # overhead: a full circle has no other outside


def _dipole_axis(rng, source_m):
    towards = -source_m / np.linalg.norm(source_m)
    across = np.cross(towards, rng.standard_normal(3))
    turn = np.radians(rng.uniform(25, 45))
    return np.cos(turn) * towards + np.sin(turn) * across / np.linalg.norm(across)


def _paths(mics_m, source_m, axis, conditions, far, speed_m_s):
    """Delays and gains, (images, M), against the direct sound at the origin."""
    images_m, gains, flips = [source_m], [1.0], [np.ones(3)]
    order = [0, 2, 1] if far else [0, 1, 2]  # up is z for directions, and y before a plane
    if "room" in conditions:
        size_m, corner_m = _ROOM_M[order], -(_ARRAY_IN_ROOM_M + far * np.r_[0, 0, 0.6])[order]
        for walls in map(np.array, product(range(-3, 4), repeat=3)):
            if 0 < abs(walls).sum() <= 3:
                inside_m = np.where(walls % 2, size_m - (source_m - corner_m), source_m - corner_m)
                images_m.append(corner_m + walls * size_m + inside_m)
                gains.append(0.75 ** abs(walls).sum())
                flips.append(np.where(walls % 2, -1.0, 1.0))
    elif "floor" in conditions:
        flips.append(np.array([1.0, -1, 1])[order])
        images_m.append(source_m * flips[1] - np.array([0, 1.4, 0])[order])
        gains.append(0.95)
    offsets_m = mics_m - np.array(images_m)[:, None]
    distance_m, direct_m = np.linalg.norm(offsets_m, axis=2), np.linalg.norm(source_m)
    gain = np.array(gains)[:, None] * direct_m / distance_m
    if axis is not None:
        cosines = np.vecdot(offsets_m, (np.array(flips) * axis)[:, None]) / distance_m
        gain = gain * cosines / (-source_m @ axis / direct_m)
    return (distance_m - direct_m) / speed_m_s, gain


def _transfer(lines_hz, delays_s, gains):
    """(lines, M) for evenly spaced lines, as a product of coarse and fine steps in frequency."""
    step_hz, run = lines_hz[1:2].sum() - lines_hz[0], int(np.sqrt(len(lines_hz))) + 1
    coarse = gains.T[:, None] * np.exp(-2j * np.pi * lines_hz[::run, None] * delays_s.T[:, None])
    fine = np.exp(-2j * np.pi * step_hz * np.arange(run) * delays_s.T[..., None])
    return (coarse @ fine).reshape(gains.shape[1], -1).T[: len(lines_hz)]


def _wandering_delays(rng, mics_m, n_samples):
    """10 us rms, correlated over 0.3 m and 50 ms."""
    apart_m = np.linalg.norm(mics_m[:, None] - mics_m, axis=2)
    values, modes = np.linalg.eigh(np.exp(-((apart_m / 0.3) ** 2)))
    knots = np.arange(n_samples) / (0.05 * RATE_HZ)
    draws = rng.standard_normal((int(knots[-1]) + 2, len(mics_m)))
    draws = draws * np.sqrt(values.clip(min=0)) @ modes.T
    index, turn = knots.astype(int), np.pi / 2 * (knots % 1)[:, None]
    return 10e-6 * (np.cos(turn) * draws[index] + np.sin(turn) * draws[index + 1])


def _band_power(signal, layout):
    """Between the outer edges of the band's bins."""
    width_hz, (lower_hz, upper_hz) = RATE_HZ / BLOCK_SIZE, layout.range_hz
    bins = np.fft.rfftfreq(8 * len(signal), 1 / BLOCK_SIZE).round()
    inside = (bins >= lower_hz / width_hz) & (bins <= upper_hz / width_hz)
    return np.sum(abs(np.fft.rfft(signal, 8 * len(signal))[inside]) ** 2) / (4 * len(signal) ** 2)


def _region(layout, index):
    """Around a source, half way to its nearest neighbour at most."""
    place = layout.places[index]
    apart = np.linalg.norm(np.delete(layout.places, index, axis=0) - place, axis=1)
    if layout.far:
        azimuth_deg = float(np.degrees(np.arctan2(place[1], place[0])) % 360)
        reach_deg = float(np.degrees(apart.min(initial=0.7) / 2))
        return {"azimuth_deg": [(azimuth_deg - reach_deg) % 360, (azimuth_deg + reach_deg) % 360]}
    radius_m = float(apart.min(initial=0.3 * place[2]) / 2)
    return {"circle": {"x_m": float(place[0]), "y_m": float(place[1]), "radius_m": radius_m}}
