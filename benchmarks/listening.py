"""How well `listen` separates two talkers: python -m benchmarks.listening

Speech and rooms are read from the folder that SPARSEBEAM_REAL_DATA names.
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import soundfile
from scipy.signal import fftconvolve, istft, stft

from benchmarks.talker_scenes import RATE_HZ, data_folder, r3vival_responses, speech
from benchmarks.talkers import CIRCLE
from tests.commands import succeed, write_config
from tests.truth import SPEED_M_S, delayed, ring


def listened(samples, positions, places=(), **spectrum):
    """The channels, and the processor's time as a share of the recording's."""
    spectrum |= {"block_size": 512, "range_hz": [500, 4000], "bands": "total"}
    with tempfile.TemporaryDirectory() as folder:
        take, config, output = (Path(folder, name) for name in ("in.wav", "c.yaml", "out.wav"))
        soundfile.write(take, samples, RATE_HZ, "FLOAT")
        array, method = {"positions": positions}, {"name": "bbf"}
        write_config(config, array=array, grid=CIRCLE, spectrum=spectrum, method=method)
        started_s = time.process_time()
        succeed("listen", take, "-c", config, "-j1", "-o", output, *(f"--at={a}" for a in places))
        share = (time.process_time() - started_s) * RATE_HZ / len(samples)
        return soundfile.read(output, always_2d=True)[0], share


def free_field(seed, **spectrum):
    """Each talker over its distortion, in dB, with nothing forgiven: no gain, delay or filter."""
    rng = np.random.default_rng(seed)
    voices, turns = [speech(rng), speech(rng)], np.radians(rng.uniform(0, 360) + np.array([0, 60]))
    leads_s = np.c_[np.cos(turns), np.sin(turns)] @ ring()[:, :2].T / SPEED_M_S
    samples = sum(delayed(v, -lead_s, RATE_HZ) for v, lead_s in zip(voices, leads_s, strict=True))
    samples += samples.std() * 10 ** (-30 / 20) * rng.standard_normal(samples.shape)
    sound, share = listened(samples, ring().tolist(), **spectrum)
    return [-10 * np.log10(np.mean((sound.T - v) ** 2, axis=1).min()) for v in voices], share


def rejection_db(sound, voices, taps=2048):
    """For each talker's best channel: its part over the other's, each a filter of the dry voice."""
    length = len(voices[0]) + taps
    spectra, lags = np.fft.rfft(voices, 2 * length), np.subtract.outer(*[np.arange(taps)] * 2)
    gram = np.block([[np.fft.irfft(a.conj() * b)[lags] for b in spectra] for a in spectra])
    cross = np.fft.irfft(spectra.conj()[:, None] * np.fft.rfft(sound[:length].T, 2 * length))
    filters = np.linalg.solve(gram + 1e-3 * np.eye(2 * taps), np.hstack(cross[..., :taps]).T)
    one, other = (
        np.sum(fftconvolve(voice[:, None], own, axes=0) ** 2, axis=0)
        for voice, own in zip(voices, np.split(filters, 2), strict=True)
    )
    return [10 * np.log10((one / other).max()), 10 * np.log10((other / one).max())]


def room_scene(seed):
    rng, responses = np.random.default_rng(seed), r3vival_responses()
    voices, azimuths_deg = [speech(rng), speech(rng)], rng.choice(list(responses), 2, replace=False)
    images = [
        fftconvolve(v[:, None], responses[a], axes=0)
        for v, a in zip(voices, azimuths_deg, strict=True)
    ]
    return sum(each / each.std() for each in images), voices, azimuths_deg


def auxiva(samples):
    import pyroomacoustics as pra

    spectra = stft(samples, nperseg=2048, noverlap=1536, axis=0)[2].transpose(2, 0, 1)
    return istft(pra.bss.auxiva(spectra, n_src=2, n_iter=30).T, noverlap=1536)[1].T


@click.command()
@click.option("--seeds", default=4, show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
def main(seeds, first_seed):
    draws, mics = (
        range(first_seed, first_seed + seeds),
        data_folder() / "r3vival-room-7mic/mics.csv",
    )
    for spectrum in ({}, {"frame_s": 0.25}):
        ratios_db, shares = zip(*(free_field(seed, **spectrum) for seed in draws), strict=True)
        print(
            "free field",
            spectrum,
            np.round(ratios_db, 1).ravel(),
            f"{1 / np.median(shares):.1f} x real time",
        )
    for samples, voices, azimuths_deg in map(room_scene, draws):
        sound, share = listened(samples, str(mics))
        ours, peer = (np.round(rejection_db(each, voices), 1) for each in (sound, auxiva(samples)))
        print(
            "room",
            azimuths_deg,
            sound.shape[1],
            "channels",
            ours,
            "AuxIVA",
            peer,
            f"{1 / share:.1f} x real time",
        )


if __name__ == "__main__":
    main()
