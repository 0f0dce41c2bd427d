import threading
import tracemalloc

import numpy as np
import pytest
import scipy.signal
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import open_input
from sparsebeam_cli.spectra.frames import stream_spectra
from sparsebeam_cli.spectra.plan import plan_spectra

RATE_HZ = 8000


def spectra_of(samples, channels=None, gains=None, stream=None, start_s=0.0, **settings):
    with open_input(samples, sample_rate_hz=RATE_HZ, channel_axis=1, start_s=start_s) as source:
        channels = np.arange(source.n_channels) if channels is None else np.array(channels)
        gains = np.ones(len(channels)) if gains is None else np.array(gains)
        plan = plan_spectra(source, **settings)
        return list(stream_spectra(source, plan, channels=channels, gains=gains, **stream or {}))


def welch_csm(samples, size, window="hann", shared=None):
    """SciPy's cross-spectral density times the bin width, without 0 Hz and Nyquist."""
    _, density = scipy.signal.csd(
        samples.T[None], samples.T[:, None], RATE_HZ, window, size, shared, detrend=False
    )
    return density.transpose(2, 0, 1)[1 : (size + 1) // 2] * RATE_HZ / size


def worst_error(csm, truth):
    return (abs(csm - truth).max(axis=(1, 2)) / abs(truth).max(axis=(1, 2))).max()


@pytest.mark.parametrize("seed", range(15))
def test_csm_is_welchs_for_any_block_window_and_overlap(seed):
    rng = np.random.default_rng(seed)
    size, overlap = int(rng.integers(8, 300)), rng.choice([0, 0.3, 0.5, 0.75])
    window = ["hann", "rectangular", "hamming", "blackman", "flattop"][seed % 5]
    samples = rng.standard_normal((int(size * 1.6**seed) % 9000 + size, 5))
    channels, gains = [0, 2, 3], [2, -1, 0.5]
    (spectra,) = spectra_of(
        samples, channels, gains, block_size=size, overlap=overlap, window=window
    )
    shared = size - round(size * (1 - overlap))
    truth = welch_csm(
        samples[:, channels] * gains, size, window.replace("rectangular", "boxcar"), shared
    )
    assert worst_error(spectra.csm, truth) < 1e-10
    assert (spectra.snapshots is not None) == (spectra.n_snapshots <= 3)


@pytest.mark.parametrize("window", ["hann", "rectangular", "blackman", "flattop"])
@pytest.mark.parametrize("size", [4, 8, 30, 64, 256])
@pytest.mark.parametrize("overlap", [0, 0.3, 0.5, 0.75])
def test_a_few_bins_are_those_of_the_whole_spectrum(window, size, overlap):
    rng = np.random.default_rng(size)
    samples = rng.standard_normal((3 * size, 12))
    bins = np.unique([1, rng.integers(1, size // 2), size // 2 - 1])
    settings = {"block_size": size, "overlap": overlap, "window": window}
    (spectra,) = spectra_of(samples, frequencies_hz=list(bins * RATE_HZ / size), **settings)
    weights = scipy.signal.get_window(window.replace("rectangular", "boxcar"), size)
    blocks = np.lib.stride_tricks.sliding_window_view(samples, size, axis=0)
    truth = np.fft.rfft(blocks[:: round(size * (1 - overlap))] * weights).T[bins]
    assert_allclose(spectra.snapshots, truth * np.sqrt(2 / (size * weights @ weights)), atol=1e-13)


def test_a_snapshot_is_rms_and_keeps_its_phase():
    turn = 2 * np.pi * 1000 * np.arange(256)[:, None] / RATE_HZ
    samples = 3 * np.cos(turn + np.array([0.4, -1.0]))
    settings = {"block_size": 256, "window": "rectangular", "frequencies_hz": [1000]}
    truth = 3 / np.sqrt(2) * np.exp([0.4j, -1j])
    assert_allclose(spectra_of(samples, **settings)[0].snapshots.ravel(), truth)
    conjugated = spectra_of(samples, stream={"conjugate": True}, **settings)[0]
    assert_allclose(conjugated.snapshots.ravel(), truth.conj())


def test_phase_csm_gives_every_block_the_same_weight():
    samples = np.random.default_rng(3).standard_normal((64 * 40, 3)) * np.arange(2560)[:, None]
    samples[:640, 1] = 0
    settings = {"block_size": 64, "overlap": 0, "window": "rectangular"}
    (spectra,) = spectra_of(samples, gains=[5, -2, 1], stream={"phases": True}, **settings)
    phases = np.sign(np.fft.rfft(samples.reshape(40, 64, 3) * [1, -1, 1], axis=1))
    phases = phases.transpose(1, 2, 0)[1:32]
    assert_allclose(spectra.phase_csm, phases @ phases.conj().mT / 40, atol=1e-12)
    assert_array_equal(spectra.csm, spectra_of(samples, gains=[5, -2, 1], **settings)[0].csm)


def test_frames_cover_the_recording_and_each_sample_is_watched_once():
    samples = np.random.default_rng(0).standard_normal((9000, 2))
    seen, shares = [], []
    stream = {"watch": seen.append, "progress": shares.append}
    frames = spectra_of(samples, stream=stream, start_s=0.1, block_size=256, frame_s=0.25)
    assert_allclose([frame.time_s for frame in frames], [0.225, 0.475, 0.725, 0.975, 1.1125])
    assert_array_equal(np.concatenate(seen), samples[800:])
    assert shares == [0.2, 0.4, 0.6, 0.8, 1.0]


@pytest.mark.parametrize(
    ("size", "frame", "window"),
    [
        *[(256, 1000, name) for name in ("hann", "rectangular", "hamming", "blackman", "flattop")],
        *[(256, 256, "hann"), (256, 301, "hann"), (64, 1999, "hann"), (512, 1000, "hann")],
    ],
)
def test_an_impact_has_its_energy_wherever_it_falls(size, frame, window):
    length, impact = int(3.6 * frame), np.hanning(40) * np.cos(1.5 * np.arange(40))
    starts = np.linspace(size // 8, length - 40 - size // 8, 97).astype(int)
    samples = np.zeros((length, len(starts)))  # a channel for each place
    for channel, start in enumerate(starts):
        samples[start : start + 40, channel] = impact
    frames = spectra_of(samples, block_size=size, window=window, frame_s=frame / RATE_HZ)
    lengths = np.diff([*range(0, frame * len(frames), frame), length])
    energy = lengths @ [each.channel_power.sum(axis=0) for each in frames]
    assert abs(10 * np.log10(energy / (impact @ impact))).max() < 0.8


@pytest.mark.parametrize("length", [6000, 6100, 6300, 7900])
def test_the_first_and_last_frames_keep_a_steady_level_and_hum_stays_out_of_them(length):
    turn = 2 * np.pi * np.arange(length)[:, None] / RATE_HZ
    samples = np.sqrt(2) * (np.cos(2010 * turn + [0, 1]) + 100 * np.cos(50 * turn)) + 100
    frames = spectra_of(samples, block_size=512, frame_s=0.25, range_hz=[1000, 3000])
    assert_allclose([each.channel_power.sum(axis=0) for each in frames], 1, rtol=0.02)


def test_worths_predict_the_scatter_of_averages():
    samples = np.random.default_rng(1).standard_normal((400 * 1600, 2))
    frames = spectra_of(samples, block_size=128, overlap=0.75, frame_s=0.2)
    power = np.array([frame.channel_power[4:-4] for frame in frames])
    power /= power.mean()
    assert 1 / power.var() == pytest.approx(frames[0].n_independent, rel=0.05)
    in_all = frames[0].n_independent * power.shape[1] * frames[0].bin_worth
    assert 1 / power.mean(axis=1).var() == pytest.approx(in_all, rel=0.15)


@pytest.fixture(scope="module")
def long_noise():
    return np.random.default_rng(2).standard_normal((2**19 + 777, 4))


def test_threads_change_no_bit_and_do_not_outlive_the_frame(long_noise):
    before = threading.active_count()
    results = [spectra_of(long_noise, stream={"workers": count})[0].csm for count in (1, 2, 5)]
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])
    assert threading.active_count() == before


@pytest.mark.parametrize("range_hz", [None, [960, 1100]])
@pytest.mark.parametrize(
    ("scale", "tone", "offset"),
    [(1e-6, 0, 0), (1e6, 0, 0), (1e-25, 0, 0), (1e25, 0, 0), (1, 1e5, 0), (1, 0, 1e3), (1, 0, 1e7)],
)
def test_long_recordings_lose_nothing_to_single_precision(
    long_noise, range_hz, scale, tone, offset
):
    turn = 2 * np.pi * 1001.3 / RATE_HZ * np.arange(len(long_noise))[:, None] + np.arange(4)
    samples = scale * (long_noise + tone * np.cos(turn) + offset)
    (spectra,) = spectra_of(samples, range_hz=range_hz)
    blocks = np.lib.stride_tricks.sliding_window_view(samples, 1024, axis=0)[::512]
    window = scipy.signal.get_window("hann", 1024)
    exact = np.fft.rfft(blocks * window).T[
        np.rint(spectra.frequency_hz * 1024 / RATE_HZ).astype(int)
    ]
    truth = 2 * exact @ exact.conj().mT / (len(blocks) * 1024 * window @ window)
    assert (
        worst_error(spectra.csm, truth) < 1e-3 if offset else worst_error(spectra.csm, truth) < 1e-5
    )
    # The noise under a tone is what the weaker sources of that bin are judged against.
    floors = (np.linalg.eigvalsh(csm[1:])[:, 0] for csm in (spectra.csm, truth))
    assert_allclose(*floors, rtol=0.01)


@pytest.mark.parametrize("where", [0, 300_000, 2**19 + 776])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_samples_that_are_not_finite_are_refused_unless_excluded(long_noise, where, value):
    samples = long_noise.copy()
    samples[where, 2] = value
    with pytest.raises(InputError, match=f"Channel 2 .* at {where / RATE_HZ:.6g} s"):
        spectra_of(samples, frequencies_hz=[1000], stream={"workers": 2})
    assert np.isfinite(spectra_of(samples, [0, 1, 3], frequencies_hz=[1000])[0].csm).all()


def test_memory_does_not_grow_with_the_recording(tmp_path, long_noise):
    peaks = []
    for repeats in (1, 6):
        path = tmp_path / f"{repeats}.wav"
        soundfile.write(path, np.tile(long_noise / 8, (repeats, 1)), RATE_HZ)

        def note(share):
            peaks.append((path, tracemalloc.get_traced_memory()[0]))  # noqa: B023

        tracemalloc.start()
        spectra_of(path, stream={"progress": note})
        tracemalloc.stop()
    short, long = (max(size for path, size in peaks if path.stem == name) for name in "16")
    assert long < 2.5 * short < 50e6
