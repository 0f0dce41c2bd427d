"""The part of a frame in which places are sought: bounded, so that time and memory are too."""

from collections.abc import Callable

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.fitting.moving.scene import attention
from sparsebeam_cli.fitting.moving.separation import Emitter, Parted, separability
from sparsebeam_cli.fitting.moving.stretches import OVERSAMPLING, Passage, Stretch
from sparsebeam_cli.physics.peaks import spread_cells
from sparsebeam_cli.solvers.moving_focus import Instants, focus, paths

_MOST_STRETCHES = 3
_MOST_STEPS = 4
_PROBED = 24  # instants, for what depends on the geometry alone
_STEP_RAD, _LONGEST_STEP_RAD, _LEAST_STIFFNESS = 0.04, 0.6, 0.6
_NEAR_THE_TOP_RAD = 0.3
# The longest step then changes a distance by a fifth at most, and a tilt by two.
_DAMPING = (_LONGEST_STEP_RAD / np.repeat([0.2, 2], 3)) ** 2
# No wavefront is known better than about 0.03 rad, however long and loud the sound.
_MOST_INFORMATION = 1 / (2 * 0.03**2)


class Excerpt:
    """`power` is what each emitter explains in the band, summed over the microphones."""

    def __init__(self, passage: Passage) -> None:
        self.passage, self.n_mics = passage, len(passage.scene.columns)
        self.parts = [Parted(each) for each in _telling_stretches(passage)]
        self.power: dict[Emitter, float] = {}
        instants = sum(each.stretch.core.stop - each.stretch.core.start for each in self.parts)
        width_hz = passage.band.upper_hz - passage.band.lower_hz
        self.n_independent = max(instants * width_hz / passage.rate_hz, 1)
        # At the width of a beam's spectrum, so that its mean power is that of all instants.
        self._fitted = self._instants(lambda count: np.arange(0, count, OVERSAMPLING))
        self._probed = self._scattered(_PROBED)
        self._in_band: list[Complex] = []
        stretch = self.parts[0].stretch
        spectrum = np.mean(abs(np.fft.fft(stretch.signals)) ** 2, axis=0) * stretch.band_filter
        mean_hz = np.average(stretch.frequency_hz, weights=spectrum.astype(float) + 1e-100)
        self._wavenumber = (
            2 * np.pi * max(float(mean_hz), passage.bin_width_hz) / passage.scene.speed_m_s
        )
        self.measured_power = float(np.sum(np.mean(abs(self._heard()) ** 2, axis=1))) + 1e-100

    def _residuals(self) -> list[Complex]:
        self._in_band = self._in_band or [
            each.stretch.in_band(each.residual) for each in self.parts
        ]
        return self._in_band

    def _heard(self) -> Complex:
        """(M, T): the residual in the band, without the margins."""
        pairs = zip(self._residuals(), self.parts, strict=True)
        return np.hstack([each[:, part.stretch.heard_core] for each, part in pairs], dtype=complex)

    def shared_power(self) -> float:
        """Of the residual: the part that the microphones do not have each for itself.

        What moves fills as many modes as the beams that it sweeps, and only noise fills the last.
        """
        heard = self._heard()
        power = np.mean(abs(heard) ** 2, axis=1) + 1e-100
        values = np.linalg.eigvalsh(
            heard @ heard.conj().T / heard.shape[1] / np.outer(power, power) ** 0.5
        )
        by_chance = max(1 - np.sqrt(self.n_mics / self.n_independent), 1e-6) ** 2
        return float(power.sum() * max(1 - max(values[0], 1e-9) / by_chance, 0))

    def _instants(self, choose: Callable[[int], Index]) -> dict[bool, list[Instants]]:
        """Some of each core, for emitters that move and for those that do not."""

        def of(instants: Instants, core: slice) -> Instants:
            return instants.select(core.start + choose(core.stop - core.start))

        stretches = [each.stretch for each in self.parts]
        return {
            True: [of(each.moving, each.core) for each in stretches],
            False: [of(each.standing, each.heard_core) for each in stretches],
        }

    def _scattered(self, count: int) -> dict[bool, list[Instants]]:
        in_each = -(-count // len(self.parts))
        return self._instants(lambda size: np.sort(spread_cells(size, in_each)))

    def take(self, emitter: Emitter) -> None:
        self._in_band = []
        for part in self.parts:
            part.take(emitter)

    def put_back(self, emitter: Emitter) -> None:
        self._in_band = []
        for part in self.parts:
            part.put_back(emitter)

    def _beams(self, sources: Real, instants: list[Instants], roughly: bool = False) -> Real:
        """(3, N): `Beams.power`, `own_power` and `whole_power` of the residual."""
        beams = (
            focus(*each, sources, roughly) for each in zip(self._residuals(), instants, strict=True)
        )
        return np.mean([each[1:4] for each in beams], axis=0) + 1e-100

    def scan(self, places_m: Real, moves: bool, n_instants: int) -> Real:
        instants = self._scattered(n_instants)[moves]
        return self._beams(np.c_[places_m, 0 * places_m], instants, roughly=True)[:2]

    def noise(self, emitter: Emitter) -> float:
        """What a beam towards it takes in of the residual, were that uncorrelated."""
        return float(self._beams(emitter.parameters[None], self._fitted[emitter.moves])[1, 0])

    def refine(self, emitter: Emitter) -> float:
        """Newton's steps for an emitter that is still in the residual. Returns their length in rad.

        The axes are those along which the wavefront changes independently, by one radian rms.
        """
        instants, curvature, moved_rad = self._fitted[emitter.moves], self._curvature(emitter), 0.0
        power, own, _ = self._beams(emitter.parameters[None], instants)[:, 0]
        noise = max(own - (power - own) / self.n_mics, 1e-6 * own)
        information = np.clip(self.n_independent * (power - noise) / noise, 1, _MOST_INFORMATION)
        prior = emitter.precision / (2 * information)
        for _ in range(_MOST_STEPS):
            # Far from the top, the slope along a weak axis such as the depth is not to be trusted.
            damping = _DAMPING * np.clip(emitter.step_rad / _NEAR_THE_TOP_RAD, 0.2, 1) ** 2
            values, axes = np.linalg.eigh(curvature + prior + np.diag(damping / emitter.scales**2))
            axes = axes.T / np.sqrt(values)[:, None]
            trials = emitter.parameters + _STEP_RAD * np.r_[0 * axes[:1], axes, -axes]
            (powers, _, wholes), offsets = self._beams(trials, instants), trials - emitter.start
            powers *= wholes[0] / wholes  # each place takes in slightly other samples
            self.power[emitter] = max(powers[0] - noise, 1e-3 * noise)
            merits = powers / self.power[emitter] - np.vecdot(offsets, offsets @ prior)
            ahead, behind = (merits[1:] - merits[0]).reshape(2, -1) / _STEP_RAD
            # 1 at the top of a peak, unless the emitter's frequencies are not the band's mean.
            stiffness = np.maximum(-(ahead + behind) / (2 * _STEP_RAD), _LEAST_STIFFNESS)
            step = (ahead - behind) / (4 * stiffness)
            emitter.step_rad = length_rad = float(np.linalg.norm(step))
            step *= min(1, _LONGEST_STEP_RAD / (length_rad + 1e-12))
            emitter.parameters = emitter.parameters + step @ axes
            moved_rad += length_rad
            if length_rad < _STEP_RAD:
                break
        return moved_rad

    def _curvature(self, emitter: Emitter) -> Real:
        """(6, 6): J, such that a change d of the parameters loses a share d^T J d of power."""
        steps = 1e-3 * emitter.scales
        sources = emitter.parameters + np.r_[np.zeros((1, 6)), np.diag(steps)]
        traced = [paths(each, sources) for each in self._probed[emitter.moves]]
        lengths_m, gains, dopplers = np.concatenate(traced, axis=2)
        delays_rad = self._wavenumber * (lengths_m[1:] - lengths_m[0]) * dopplers[0]
        slopes = gains[1:] - gains[0] * (1 + 1j * delays_rad)
        norms = np.vecdot(gains[0], gains[0])
        slopes -= gains[0] * (np.vecdot(gains[0], slopes) / norms)[..., None]
        slopes = slopes.reshape(6, -1) / steps[:, None]
        return (slopes @ slopes.conj().T).real / norms.sum()

    def covariance(self, emitter: Emitter, misfit: float) -> Real:
        """(3, 3), of its place: the bound of Cramer and Rao, with the `misfit` as further noise."""
        snr = self.power[emitter] / self.noise(emitter)
        information = 2 * snr**2 / (1 + snr) / (1 / self.n_independent + misfit)
        return np.linalg.inv(information * self._curvature(emitter) + emitter.precision)[:3, :3]

    def distinctness(self, emitters: list[Emitter]) -> Real:
        """(K,): the share of each wavefront that no other of its kind holds."""
        shares = np.ones(len(emitters))
        for moves, probed in self._probed.items():
            if kind := [at for at, each in enumerate(emitters) if each.moves == moves]:
                sources = np.array([emitters[at].parameters for at in kind])
                wavenumbers = np.array([self._wavenumber])
                both = [separability(each, sources, wavenumbers) for each in probed]
                norms = np.concatenate([each[0] for each in both])
                shares[kind] = np.average(np.concatenate([each[1][0] for each in both]), 0, norms)
        return shares


def _telling_stretches(passage: Passage) -> list[Stretch]:
    """Of those in which the object is near, the loudest of each third."""
    scene, runs = passage.scene, passage.runs
    times_s = np.array([passage.block_times_s(run).mean() for run in runs])
    ranges_m = scene.ranges_m(scene.motion.poses(times_s))[:, 0]
    near = np.flatnonzero(attention(ranges_m, ranges_m.min()) == 1)

    def loudness(stretch: Stretch) -> float:
        return float(np.mean(abs(stretch.signals[:, stretch.heard_core]) ** 2))

    return [
        max((passage.of_blocks(runs[index]) for index in part), key=loudness)
        for part in np.array_split(near, min(len(near), _MOST_STRETCHES))
    ]
