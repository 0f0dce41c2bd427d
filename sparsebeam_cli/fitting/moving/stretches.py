"""One band of one frame as complex envelopes, a short stretch of time after another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.fitting.moving.scene import MovingScene, Survey
from sparsebeam_cli.physics.motion import AT_REST, states
from sparsebeam_cli.solvers.moving_focus import Instants
from sparsebeam_cli.spectra.blocks import Blocks

OVERSAMPLING = 4  # at which cubic interpolation errs by under 1 %, and that at the band's edges
_STRETCH_VALUES = 2**17
_SKIRT = 0.1  # of the band, in which its filter falls to zero
_LOBE_BINS = 2
_BEAM_RAD = 1.9  # the rms difference of two wavefronts at Rayleigh's limit


class Band(NamedTuple):
    lower_hz: float
    upper_hz: float
    skirt_hz: float

    def widened(self, doppler: tuple[float, float]) -> "Band":
        return Band(self.lower_hz * doppler[0], self.upper_hz * doppler[1], self.skirt_hz)

    def response(self, frequency_hz: Real) -> Real:
        inside_hz = np.minimum(frequency_hz - self.lower_hz, self.upper_hz - frequency_hz)
        return _fade(1 + inside_hz / self.skirt_hz)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some successive blocks, with margins in which the filters and the delays settle."""

    signals: Complex  # (M, S)
    moving: Instants
    standing: Instants  # for sources that do not move with the object
    time_s: Real  # (T,), of `moving`
    core: slice  # of `moving`, the blocks
    heard_core: slice  # the same time in `standing`
    first_s: float  # of `signals`
    band_filter: Real  # (S,), on the FFT of `signals`: what the band's own sound can reach
    frequency_hz: Real  # (S,), of that FFT

    def instants(self, moves: bool) -> Instants:
        return self.moving if moves else self.standing

    def emitting(self, scene: MovingScene, time_s: Real) -> Instants:
        """Like `moving`, at other times."""
        samples = (time_s - self.first_s) * self.moving.samples_per_m * scene.speed_m_s
        moved = states(scene.motion, time_s, scene.speed_m_s)
        return self.moving._replace(states=moved, samples=samples)

    def carrier(self, time_s: Real) -> Complex:
        """What turns the envelope of an emitted sound into its analytic signal."""
        turns = self.frequency_hz[0] * (time_s - self.first_s)
        return np.exp(2j * np.pi * turns).astype(np.complex64)

    def in_band(self, signals: Complex) -> Complex:
        return fft.ifft(fft.fft(signals) * self.band_filter, overwrite_x=True)


@dataclass(frozen=True, eq=False)
class Passage:
    """`bins` are successive, and those of the emitted sound. `heard_s` is the frame."""

    scene: MovingScene
    blocks: Blocks
    bins: Index
    heard_s: tuple[float, float]

    @property
    def bin_width_hz(self) -> float:
        return self.scene.source.sample_rate_hz / self.blocks.size

    @cached_property
    def survey(self) -> Survey:
        return self.scene.survey(*self.scene.emitted_s(np.array(self.heard_s)))

    @cached_property
    def range_m(self) -> float:
        """How near a typical place of the grid comes."""
        return float(np.median(self.scene.ranges_m(self.survey.poses, self.scene.outline_m).min(0)))

    @cached_property
    def beam_m(self) -> float:
        """The distance of two places that the array then just tells apart, in the highest bin."""
        offsets_m = self.scene.model.mics_m - self.scene.centre_m
        radius_m = np.linalg.norm(offsets_m, 2) / np.sqrt(len(offsets_m))
        wavenumber = 2 * np.pi * self.bins[-1] * self.bin_width_hz / self.scene.speed_m_s
        return float(_BEAM_RAD * max(self.range_m / radius_m, 1) / wavenumber)

    def is_one_place(self, first_m: Real, second_m: Real) -> bool:
        """Whether they lie within a third of a beam, but for their depth."""
        sight = self.sight(first_m)
        return bool(np.linalg.norm(np.cross(second_m - first_m, sight)) < self.beam_m / 3)

    def sight(self, place_m: Real) -> Real:
        """The direction to the array's mean place, as a source sees it while it is near.

        An error of the depth moves the source along that line.
        """
        scene, poses = self.scene, self.survey.poses
        ranges_m = scene.ranges_m(poses, place_m[None])[:, 0]
        arrays_m = ((scene.centre_m - poses[..., 3])[:, None] @ poses[..., :3])[:, 0]
        sight = np.average(arrays_m, axis=0, weights=ranges_m**-4) - place_m
        return sight / (np.linalg.norm(sight) + 1e-12)

    @cached_property
    def band(self) -> Band:
        """What the microphones hear of the bins."""
        lower_hz, upper_hz = (self.bins[[0, -1]] + [-_LOBE_BINS, _LOBE_BINS]) * self.bin_width_hz
        skirt_hz = max(_SKIRT * (upper_hz - lower_hz), _LOBE_BINS * self.bin_width_hz)
        return Band(max(lower_hz, 0), upper_hz, skirt_hz).widened(self.survey.doppler)

    @cached_property
    def _kept(self) -> Band:
        """Wider still: what one microphone hears in `band`, another may hear outside it."""
        lower_hz, upper_hz, skirt_hz = self.band.widened(self.survey.doppler)
        nyquist_hz = self.scene.source.sample_rate_hz / 2
        return Band(max(lower_hz - skirt_hz, 0), min(upper_hz + skirt_hz, nyquist_hz), skirt_hz)

    @cached_property
    def fine_blocks(self) -> Blocks:
        """The same blocks, in the instants at which a source's signal is held."""
        lower_hz, upper_hz, skirt_hz = self._kept
        size = 4 * fft.next_fast_len(
            int(OVERSAMPLING * (upper_hz - lower_hz + skirt_hz) / self.bin_width_hz / 4) + 1
        )
        hop = max(round(size * self.blocks.hop / self.blocks.size), 1)
        return replace(self.blocks, size=size, hop=hop, seamless=False)

    @property
    def rate_hz(self) -> float:
        return self.fine_blocks.size * self.bin_width_hz

    @cached_property
    def _span(self) -> tuple[float, int]:
        """When the first block starts, and how many there are. All lie within the recording."""
        scene, source = self.scene, self.scene.source
        guard_s = self.survey.spread_s * 0.75 + self._fade_s
        ends_s = source.start_s + np.array([guard_s, source.duration_s - guard_s])
        first_s, last_s = scene.emitted_s(ends_s)
        block_s, hop_s = 1 / self.bin_width_hz, self.fine_blocks.hop / self.rate_hz
        if last_s - first_s < block_s:
            raise InputError(
                f"{source.name} is too short to follow the motion, which takes a block and "
                f"{2 * guard_s:.2g} s; lower spectrum.block_size, or use a longer recording."
            )
        # Blocks reach into the neighbouring frames, so that every sample counts equally.
        overhang_s = (block_s - hop_s) / 2
        start_s, stop_s = scene.emitted_s(np.array(self.heard_s))
        start_s = np.clip(start_s - overhang_s, first_s, last_s - block_s)
        stop_s = np.clip(stop_s + overhang_s, start_s + block_s, last_s)
        count = int((stop_s - start_s - block_s) / hop_s + 1e-6) + 1
        return (start_s + stop_s - block_s - (count - 1) * hop_s) / 2, count

    @property
    def n_blocks(self) -> int:
        return self._span[1]

    @property
    def _fade_s(self) -> float:
        return 0.5 / self.band.skirt_hz

    @cached_property
    def _margin(self) -> int:
        """In instants."""
        return int((1.5 * self.survey.spread_s + 2 * self._fade_s) * self.rate_hz) + 4

    @cached_property
    def runs(self) -> list[range]:
        """The blocks of each stretch."""
        length = max(_STRETCH_VALUES // len(self.scene.columns), 4 * self._margin)
        n_runs = min(-(-self.n_blocks * self.fine_blocks.hop // length), self.n_blocks)
        edges = np.linspace(0, self.n_blocks, n_runs + 1).astype(int).tolist()
        return list(map(range, edges[:-1], edges[1:]))

    def block_times_s(self, run: range) -> Real:
        """The centres."""
        blocks = self.fine_blocks
        return self._span[0] + (np.array(run) * blocks.hop + blocks.size / 2) / self.rate_hz

    def stretches(self) -> Iterator[tuple[range, Stretch]]:
        return ((run, self.of_blocks(run)) for run in self.runs)

    def of_blocks(self, run: range) -> Stretch:
        start_s = self._span[0] + run.start * self.fine_blocks.hop / self.rate_hz
        return self.stretch(start_s, self.fine_blocks.span(len(run)))

    def stretch(self, start_s: float, count: int) -> Stretch:
        """Whose core is `count` instants from that time of emission on."""
        scene, margin, rate_hz = self.scene, self._margin, self.rate_hz
        time_s = start_s + np.arange(-margin, count + margin) / rate_hz
        heard_s = scene.heard_s(time_s[[0, margin, -margin, -1]])
        beyond_s = self.survey.spread_s / 2 + self._fade_s
        first_s, spectra, frequency_hz = self._spectra(heard_s[0] - beyond_s, heard_s[3] + beyond_s)
        step_hz, carrier = frequency_hz[1] - frequency_hz[0], len(frequency_hz) // 2
        size = fft.next_fast_len(int(max(rate_hz / step_hz, 2 * len(frequency_hz))))
        around = np.zeros((len(spectra), size), np.complex64)
        around[:, np.arange(len(frequency_hz)) - carrier] = spectra
        carrier_hz, own_rate_hz = frequency_hz[carrier], size * step_hz
        frequency_hz = carrier_hz + fft.fftfreq(size, 1 / own_rate_hz)
        moving = Instants(
            states(scene.motion, time_s, scene.speed_m_s),
            (time_s - first_s) * own_rate_hz,
            np.array(scene.model.mics_m, order="C"),
            scene.centre_m,
            own_rate_hz / scene.speed_m_s,
            carrier_hz / scene.speed_m_s,
            0.0,
        )
        at_rest = np.tile(states(AT_REST, np.zeros(1), 1.0), (size, 1, 1, 1))
        return Stretch(
            fft.ifft(around, norm="forward", overwrite_x=True),
            moving,
            moving._replace(states=at_rest, samples=np.arange(float(size)), lead=1.0),
            time_s,
            slice(margin, margin + count),
            slice(*((heard_s[1:3] - first_s) * own_rate_hz).astype(int)),
            first_s,
            self.band.response(frequency_hz).astype(np.float32),
            frequency_hz,
        )

    def _spectra(self, start_s: float, stop_s: float) -> tuple[float, Complex, Real]:
        """Of at least that time: its start, and (M, F) analytic spectra at (F,) frequencies."""
        scene, source = self.scene, self.scene.source
        rate_hz = source.sample_rate_hz
        first = int(np.floor((start_s - source.start_s) * rate_hz))
        count = fft.next_fast_len(int((stop_s - start_s) * rate_hz) + 2, real=True)
        start, stop = np.clip([first, first + count], 0, source.n_samples).tolist()
        samples = np.zeros((len(scene.columns), count), np.float32)
        if start < stop:
            recorded = source.read(start, stop, np.float32).T[scene.columns]
            inside = np.minimum(np.arange(stop - start), np.arange(stop - start)[::-1])
            fade = _fade(inside / (self._fade_s * rate_hz)).astype(np.float32)
            np.multiply(recorded, fade, out=samples[:, start - first : stop - first])
        frequency_hz = fft.rfftfreq(count, 1 / rate_hz)
        response = self._kept.response(frequency_hz) * (frequency_hz > 0)
        kept = slice(*np.flatnonzero(response)[[0, -1]] + [0, 1])
        spectra = fft.rfft(samples)[:, kept] * (2 / count * response[kept] * scene.gains[:, None])
        if scene.late_s.any():
            spectra *= np.exp(2j * np.pi * np.outer(scene.late_s, frequency_hz[kept]))
        return source.start_s + first / rate_hz, spectra, frequency_hz[kept]

    def block_spectra(self, analytic: Complex, blocks: Blocks) -> Complex:
        """(K, L, F), rms, of a core's (K, T) analytic signals, which may be undersampled."""
        cut = sliding_window_view(analytic, blocks.size, axis=1)[:, :: blocks.hop]
        spectra = fft.fft(cut * (blocks.window / 2).astype(np.float32), overwrite_x=True)
        return spectra[..., self.bins % blocks.size]

    def channel_power(self, stretch: Stretch, signals: Complex) -> Real:
        """(F,): what a mean microphone holds of `signals` in each bin, during the core."""
        core = signals[:, stretch.heard_core]
        window = np.hanning(core.shape[1] + 2)[1:-1].astype(np.float32)
        power = np.mean(abs(fft.fft(core * window, signals.shape[1])) ** 2, axis=0)
        power /= 2 * signals.shape[1] * window @ window
        frequency_hz, below = fft.fftshift(stretch.frequency_hz), fft.fftshift(power).cumsum()
        edges_hz = (np.r_[self.bins, self.bins[-1] + 1] - 0.5) * self.bin_width_hz
        half_step_hz = (frequency_hz[1] - frequency_hz[0]) / 2
        return np.diff(np.interp(edges_hz, frequency_hz + half_step_hz, below.astype(float)))


def _fade(share: Real) -> Real:
    return np.sin(np.pi / 2 * np.clip(share, 0, 1)) ** 2
