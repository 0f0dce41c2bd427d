"""One recording to the sound of each of its sources."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.io.atomic import check_replaceable, replacing
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.job import Job, open_job
from sparsebeam_cli.pipeline.run import Progress, Run
from sparsebeam_cli.pipeline.voices import Voice, found_voices, others, placed_voice
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.solvers.separation import wiener, without_echoes_of_others
from sparsebeam_cli.spectra.plan import wanted_bands

_BLOCK_S = 0.032  # in the room of `python -m benchmarks.listening`, better than 0.064 and 0.128
_SEGMENT_BLOCKS = (160, 640)  # in which the room is learnt: as many as hold twice _VALUES
_MOVING_BLOCKS = 8  # for which a moving source is taken to stand
_VALUES = 2**21  # in the largest array of the filter
_SOFTWARE = "sparsebeam listen"


def listen_to_file(
    given: InputRef,
    loaded: LoadedConfig,
    places: Sequence[str],
    output: Path,
    workers: Workers,
    force: bool,
    progress: Progress,
) -> tuple[list[str], list[str]]:
    """Returns what each channel holds, and the warnings."""
    check_replaceable(output, given.paths + loaded.files, _is_ours, force)
    with open_job(given, _one_band(loaded.config), workers.jobs) as job:
        source = job.measurement.source
        if not isinstance(source, Recording):
            raise InputError(f"{source.name} holds spectra, not sound; give the recording.")
        placed = [placed_voice(place, job.grid) for place in places]
        found = found_voices(run := Run(job, workers, progress))
        if not (wanted := placed or found):
            raise InputError(f"No source is found in {source.name}; name a place with --at.")
        voices = [*placed, *others(placed, found, job)]
        pieces = separated(job, source, voices)
        if job.follower:
            from sparsebeam_cli.pipeline.moving.listening import halted  # which loads numba

            pieces = halted(job, [each.points.mean(axis=0) for each in wanted])
        kind = "WAV" if 4 * source.n_samples * len(wanted) < 2**32 - 2**16 else "RF64"
        layout = round(source.sample_rate_hz), len(wanted), "FLOAT"
        try:
            with (
                replacing(output) as partial,
                soundfile.SoundFile(bytes(partial), "w", *layout, format=kind) as sound,
            ):
                sound.software = _SOFTWARE
                for samples in pieces:
                    sound.write(samples[:, : len(wanted)])
                    progress("sound", sound.frames / source.n_samples)
        except soundfile.LibsndfileError:
            raise SparsebeamError(
                f"Cannot write {output}; free some space or choose another place."
            ) from None
        return [each.name for each in wanted], job.provenance(run.config, run.remarks()).warnings


def separated(job: Job, source: Recording, voices: Sequence[Voice]) -> Iterator[Real]:
    """(samples, K), a segment at a time, by overlap-add of sine-windowed blocks."""
    measurement, rate_hz = job.measurement, source.sample_rate_hz
    columns, gains = (
        each[measurement.check.alive] for each in (measurement.columns, measurement.calibration)
    )
    across_s = np.linalg.norm(np.ptp(job.model.mics_m, axis=0)) / job.model.medium.sound_speed_m_s
    hop = 2 ** max(round(np.log2(max(_BLOCK_S, 16 * across_s) * rate_hz / 2)), 2)
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
    frequency_hz = np.fft.rfftfreq(2 * hop, 1 / rate_hz)
    frequency_hz[0] = frequency_hz[1] / 4  # a model need not hold at 0 Hz
    n_blocks = -(-source.n_samples // hop) + 1  # block b is centred on sample b * hop
    length = np.clip(2 * _VALUES // (hop * len(columns)), *_SEGMENT_BLOCKS)
    edges = np.linspace(0, n_blocks, -(-n_blocks // length) + 1).astype(int).tolist()
    tail = np.zeros((hop, len(voices)))
    for first, stop in pairwise(edges):
        start, end = (first - 1) * hop, stop * hop
        samples = source.read(max(start, 0), min(end, source.n_samples))[:, columns] * gains
        samples = np.pad(samples, ((max(-start, 0), max(end - source.n_samples, 0)), (0, 0)))
        spectra = np.fft.rfft(sliding_window_view(samples, 2 * hop, axis=0)[::hop] * window).T
        if measurement.late_s is not None:
            late_s = measurement.late_s[measurement.check.alive]
            spectra *= np.exp(2j * np.pi * np.outer(frequency_hz, late_s))[..., None]
        time_s = source.start_s + np.arange(first, stop) * hop / rate_hz
        blocks = np.fft.irfft(_filtered(job, spectra, frequency_hz, time_s, voices).T) * window
        halves = blocks.reshape(len(blocks), len(voices), 2, hop).transpose(2, 0, 3, 1)
        sound = (halves[0] + np.concatenate([tail[None], halves[1, :-1]])).reshape(-1, len(voices))
        tail = halves[1, -1]
        yield sound[max(-start, 0) : source.n_samples - start]


def _filtered(
    job: Job, spectra: Complex, frequency_hz: Real, time_s: Real, voices: Sequence[Voice]
) -> Complex:
    """(F, K, T) from (F, M, T)."""
    model, (n_bins, n_mics, n_blocks) = job.model, spectra.shape
    sound = np.zeros((n_bins, len(voices), n_blocks), complex)
    margin_s = 2 * (job.measurement.config.spectrum.frame_s or 0)
    heard = [
        at
        for at, each in enumerate(voices)
        if each.is_heard(time_s[0] - margin_s, time_s[-1] + margin_s)
    ]
    if not heard or not (scale := abs(spectra).max()):
        return sound
    spectra = np.ascontiguousarray(spectra) / scale
    moves = any(len(voices[at].time_s) > 1 for at in heard)
    stretches = np.array_split(np.arange(n_blocks), -(-n_blocks // _MOVING_BLOCKS) if moves else 1)
    n_parts = -(-n_bins * max(n_mics**2, len(heard) ** 2 * len(stretches[0])) // _VALUES)
    sources, reverberant = sound[:, heard], np.zeros(n_bins)
    for part in np.array_split(np.arange(n_bins), min(n_parts, n_bins)):
        bins = slice(part[0], part[-1] + 1)
        diffuse = model.diffuse_coherence(frequency_hz[bins])
        for stretch in stretches:
            blocks = slice(stretch[0], stretch[-1] + 1)
            points = np.array([voices[at].at(time_s[blocks].mean()) for at in heard])
            if model.plane_waves:
                points /= np.linalg.norm(points, axis=1, keepdims=True)
            transfer = model.at(points).transfer(frequency_hz[bins])
            if job.measurement.config.input.conjugate:
                transfer = transfer.conj()
            sources[bins, :, blocks], power = wiener(spectra[bins, :, blocks], transfer, diffuse)
            reverberant[bins] += power / len(stretches)
    sound[:, heard] = scale * without_echoes_of_others(spectra, sources, reverberant)
    sound[~model.covers(frequency_hz)] = 0
    return sound


def _one_band(config: Config) -> Config:
    """A source is one channel, so it is sought in all the chosen frequencies at once."""
    if config.spectrum.orders:
        raise InputError("listen takes whole sounds, not spectrum.orders; leave that key out.")
    asked, keys = config.spectrum, dict[str, object](bands="total")
    if asked.bands not in (None, "total") and (asked.frequencies_hz or asked.range_hz):
        if not (bands := wanted_bands(str(asked.bands), asked.frequencies_hz, asked.range_hz)):
            return config  # which is refused
        keys |= {"frequencies_hz": None, "range_hz": [bands[0].lower_hz, bands[-1].upper_hz]}
    if config.motion:  # whose sources keep their places on the object, and their fit any method
        config = config.model_copy(update={"method": Config().method})
        keys["frame_s"] = None
    return config.with_keys(spectrum=keys).model_copy(update={"holography": None})


def _is_ours(path: Path) -> bool:
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(bytes(path)) as sound:
        return bool(sound.software.startswith(_SOFTWARE))
    return False
