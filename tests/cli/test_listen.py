from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks import listening
from tests.commands import refusal, succeed, write_config
from tests.truth import SPEED_M_S, delayed, ring, spiral

RATE_HZ = 8000
CIRCLE = {"kind": "directions", "azimuth_deg": {"start": 0, "stop": 358, "step": 2}}
LISTEN = ["listen", "take.wav", "-c", "config.yaml", "-j1", "-o", "out.wav"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(seed, count):
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(count))
    frequency_hz = np.fft.rfftfreq(count, 1 / RATE_HZ)
    return np.fft.irfft(spectrum * (abs(frequency_hz - 2200) < 1300), count)


def record(samples, mics_m, grid, **spectrum):
    hiss = np.random.default_rng(9).standard_normal(samples.shape) * samples.std() / 30
    soundfile.write("take.wav", (samples + hiss) / 20, RATE_HZ, "FLOAT")
    spectrum |= {"block_size": 128, "range_hz": [1000, 3400]}
    sections = {"grid": grid, "spectrum": spectrum, "method": {"name": "bbf"}}
    array, calibrated = {"positions": mics_m}, {"calibration": 20}
    write_config(Path("config.yaml"), input=calibrated, array=array, **sections)


def over_distortion_db(sounds):
    heard, rate_hz = soundfile.read("out.wav", always_2d=True)
    assert (rate_hz, heard.T.shape) == (RATE_HZ, np.shape(sounds))
    return 10 * np.log10(np.var(sounds, axis=1) / np.mean((heard.T - sounds) ** 2, axis=1))


def test_sources_and_places_come_out_as_they_sound_at_the_reference():
    sounds = [noise(0, 50_001), noise(1, 50_001) / 2]  # more than one segment
    paths = zip(sounds, ring()[:, :2].T / SPEED_M_S, strict=True)
    record(sum(delayed(sound, -lead_s, RATE_HZ) for sound, lead_s in paths), ring(), CIRCLE)
    assert len(succeed(*LISTEN).stdout.splitlines()) == 2
    assert over_distortion_db(sounds).min() > 20
    succeed(*LISTEN, "--at", "90")
    assert over_distortion_db(sounds[1:]).min() > 20
    assert "azimuth_deg" in refusal(*LISTEN, "--at", "north")
    soundfile.write("out.wav", np.zeros(9), RATE_HZ)
    assert "--force" in refusal(*LISTEN)


def test_a_source_that_moves_is_followed():
    count, sound = 2 * RATE_HZ, noise(0, 2 * RATE_HZ)
    time_s, finely = np.arange(count) / RATE_HZ, np.fft.irfft(np.fft.rfft(sound), 32 * count) * 32
    turn = np.radians(330 + 30 * time_s)
    heard_s = time_s + ring()[:, :2] @ [np.cos(turn), np.sin(turn)] / SPEED_M_S
    samples = np.interp(heard_s, np.arange(32 * count) / 32 / RATE_HZ, finely).T
    samples += delayed(other := noise(1, count) / 2, ring()[:, 0] / SPEED_M_S, RATE_HZ)
    record(samples, ring(), CIRCLE, frame_s=0.25)
    succeed(*LISTEN, "--set", "method.name=cbf")
    assert over_distortion_db([sound, other]).min() > 15


def test_a_machine_part_is_heard_without_its_louder_neighbours():
    mics_m, sounds = spiral(), [noise(0, RATE_HZ) / 2, noise(1, RATE_HZ), noise(2, RATE_HZ)]
    samples = 0
    for sound, place_m in zip(sounds, ([0, 0.1, 1], [-0.2, 0.1, 1], [0.2, 0, 1]), strict=True):
        r, r0 = (np.linalg.norm(at - place_m, axis=-1) for at in (mics_m, mics_m.mean(axis=0)))
        samples = samples + delayed(sound, (r - r0) / SPEED_M_S, RATE_HZ) * r0 / r
    span = {"start": -0.4, "stop": 0.4, "step": 0.05}
    record(samples, mics_m, {"kind": "positions", "x_m": span, "y_m": span, "z_m": 1})
    succeed(*LISTEN, "--at", "0,0.1")
    assert over_distortion_db(sounds[:1]).min() > 25  # which holds its level within 0.5 dB


def test_the_other_talker_is_kept_out_in_a_measured_room(real_data):
    samples, voices, _ = listening.room_scene(1)
    sound, _ = listening.listened(samples, str(real_data / "r3vival-room-7mic/mics.csv"))
    assert min(listening.rejection_db(sound, voices, taps=512)) > 6
