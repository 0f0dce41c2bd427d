"""Simulated sound fields: recordings and spectra of known sources."""

from dataclasses import dataclass

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.motion import Curve, Motion
from sparsebeam_cli.physics.moving_scenes import Wave, periodic_wave, received
from sparsebeam_cli.physics.phasors import Paths, phasors
from sparsebeam_cli.solvers.row_blocks import row_blocks


@dataclass(frozen=True, eq=False)
class Emitter:
    """One source of a scene: K points that each cause about `rms_pa` at the reference."""

    model: Model  # to its points
    rms_pa: float
    tone: bool  # constant in magnitude; otherwise Gaussian noise
    coherent: bool  # its points share one signal
    leader: int  # the emitter whose signal it has: its own index, or an earlier one
    phase_rad: float = 0.0
    frequency_hz: float | None = None  # of a tone
    band_hz: tuple[float, float] = (0.0, np.inf)  # of noise
    active_s: tuple[float, float] = (0.0, np.inf)
    motion: Motion | None = None
    shaft_rad: Curve | None = None  # whose `order` the tone is; `frequency_hz` is then its highest
    order: float = 0.0

    @property
    def at_reference(self) -> Paths:
        """What a signal of 1 causes there, (K,). Monopoles of one source are equally strong."""
        delay_s, gain = self.model.reference_paths
        if self.model.plane_waves:
            delay_s = np.zeros_like(delay_s)
        return Paths(delay_s, gain * self.rms_pa / np.sqrt(np.mean(gain**2)))


@dataclass(frozen=True, eq=False)
class Simulated:
    data: Real | Complex  # (samples, M), or snapshots (F, M, L)
    point_power: list[Real]  # of each emitter, as realised: (F, K); F = 1 for a recording
    power: list[Real]  # of each emitter's summed field at the reference, (F,)


def mismatch(rng: np.random.Generator, n_mics: int, gain_db: float, phase_deg: float) -> Complex:
    """Microphone responses with normal errors of these standard deviations, (M,)."""
    gains_db, phases_deg = rng.standard_normal((2, n_mics)) * [[gain_db], [phase_deg]]
    return 10 ** (gains_db / 20) * np.exp(1j * np.radians(phases_deg))


def _gaussian(rng: np.random.Generator, *shape: int) -> Complex:
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def _rng_of(seed: int, emitter: Emitter, point: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, 1 + emitter.leader, point])


def simulate_snapshots(
    emitters: list[Emitter], frequency_hz: Real, n_snapshots: int, response: Complex, seed: int
) -> Simulated:
    """Without noise. An emitter has its level in every bin of its band."""
    snapshots = np.zeros((len(frequency_hz), len(response), n_snapshots), complex)
    point_power: list[Real] = []
    power: list[Real] = []
    for emitter in emitters:
        n_points = len(emitter.model.points)
        rng, turn = _rng_of(seed, emitter), np.exp(1j * emitter.phase_rad)
        point_power.append(np.zeros((len(frequency_hz), n_points)))
        power.append(np.zeros(len(frequency_hz)))
        sounding = (frequency_hz >= emitter.band_hz[0]) & (frequency_hz <= emitter.band_hz[1])
        if emitter.frequency_hz is not None:
            offsets_hz = abs(frequency_hz - emitter.frequency_hz)
            sounding = offsets_hz == offsets_hz.min()
        for index, bin_hz in enumerate(frequency_hz):
            signals = _gaussian(rng, 1 if emitter.coherent else n_points, n_snapshots)
            if not sounding[index]:
                continue
            if emitter.tone:
                signals /= abs(signals)
            amplitudes = turn * phasors(bin_hz, emitter.at_reference)[:, None] * signals
            snapshots[index] += emitter.model.transfer(bin_hz) @ amplitudes
            point_power[-1][index] = np.mean(abs(amplitudes) ** 2, axis=1)
            power[-1][index] = np.mean(abs(amplitudes.sum(axis=0)) ** 2)
    return Simulated(snapshots * response[:, None], point_power, power)


def add_snapshot_noise(rng: np.random.Generator, snapshots: Complex, power_pa2: Real) -> None:
    """`power_pa2` is each bin's, (F,)."""
    for bin_snapshots, bin_power in zip(snapshots, power_pa2, strict=True):
        bin_snapshots += np.sqrt(bin_power) * _gaussian(rng, *bin_snapshots.shape)


def simulate_samples(
    emitters: list[Emitter], n_samples: int, sample_rate_hz: float, response: Complex, seed: int
) -> Simulated:
    """Without noise. Signals are periodic in the recording, so that delays are exact."""
    frequency_hz = np.fft.rfftfreq(n_samples, 1 / sample_rate_hz)
    channels = np.zeros((len(response), len(frequency_hz)), np.complex64)
    point_power: list[Real] = []
    power: list[Real] = []
    for emitter in emitters:
        at_reference = np.zeros(len(frequency_hz), complex)
        point_power.append(np.zeros((1, len(emitter.model.points))))
        for point, path in enumerate(zip(*emitter.at_reference, strict=True)):
            if point == 0 or not emitter.coherent:
                signal = _signal(_rng_of(seed, emitter, point), emitter, n_samples, sample_rate_hz)
            spectrum = signal * phasors(frequency_hz, Paths(*path))
            at_reference += spectrum
            point_power[-1][0, point] = np.mean(np.fft.irfft(spectrum, n_samples) ** 2)
            model = emitter.model.at(emitter.model.points[[point]])
            if emitter.motion:
                wave = _wave(_rng_of(seed, emitter, point * (not emitter.coherent)), emitter)
                wave = wave or periodic_wave(signal, n_samples, sample_rate_hz)
                time_s = np.arange(n_samples) / sample_rate_hz
                strength = path[1] / model.reference_paths.gain[0]
                for channel, sound in zip(
                    channels, received(wave, model, emitter.motion, time_s), strict=True
                ):
                    channel += np.fft.rfft(sound * strength)
                continue
            for bins in row_blocks(len(frequency_hz), len(channels)):
                onward = model.columns(frequency_hz[bins], single=True)[..., 0]
                channels[:, bins] += onward.T * spectrum[bins].astype(np.complex64)
        power.append(np.mean(np.fft.irfft(at_reference, n_samples) ** 2, keepdims=True))
    samples = np.empty((len(response), n_samples), np.float32)
    for row, channel, factor in zip(samples, channels, response, strict=True):
        row[:] = np.fft.irfft(channel * factor, n_samples)
    return Simulated(samples.T, point_power, power)


def add_sample_noise(rng: np.random.Generator, samples: Real, power_pa2: float) -> None:
    for channel in samples.T:
        channel += np.sqrt(power_pa2) * rng.standard_normal(len(channel), np.float32)


def _wave(rng: np.random.Generator, emitter: Emitter) -> Wave | None:
    """A tone at any time, so that it need not fit into the recording; None for noise."""
    offset_rad, shaft_rad = 2 * np.pi * rng.random() + emitter.phase_rad, emitter.shaft_rad

    def wave(time_s: Real) -> Real:
        phase_rad = offset_rad + 2 * np.pi * (emitter.frequency_hz or 0) * time_s
        if shaft_rad:
            phase_rad = offset_rad + emitter.order * shaft_rad(time_s)
        start_s, stop_s = emitter.active_s
        return np.sqrt(2) * np.cos(phase_rad) * (time_s >= (start_s or -np.inf)) * (time_s < stop_s)

    return wave if emitter.frequency_hz else None


def _signal(
    rng: np.random.Generator, emitter: Emitter, n_samples: int, sample_rate_hz: float
) -> Complex:
    """The FFT of a signal whose mean square is 1 while it is active."""
    time_s = np.arange(n_samples) / sample_rate_hz
    if emitter.frequency_hz is not None:
        wave = np.sqrt(2) * np.cos(2 * np.pi * (emitter.frequency_hz * time_s + rng.random()))
    else:
        frequency_hz = np.fft.rfftfreq(n_samples, 1 / sample_rate_hz)
        inside = (frequency_hz >= emitter.band_hz[0]) & (frequency_hz <= emitter.band_hz[1])
        inside[[0, -1]] = False  # these two cannot be delayed by a fraction of a sample
        wave = np.fft.irfft(_gaussian(rng, len(frequency_hz)) * inside, n_samples)
        wave /= np.sqrt(np.mean(wave**2)) or 1.0
    wave *= (time_s >= emitter.active_s[0]) & (time_s < emitter.active_s[1])
    return np.fft.rfft(wave) * np.exp(1j * emitter.phase_rad)
