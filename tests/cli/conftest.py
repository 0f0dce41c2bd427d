import numpy as np
import pytest
import soundfile

from tests.commands import write_config
from tests.truth import SPEED_M_S, delayed, spiral

RATE_HZ = 16000
MICS_M = spiral(12, 0.6)


def plane(step_m=0.1):
    span = {"start": -0.4, "stop": 0.4, "step": step_m}
    return {"kind": "positions", "x_m": span, "y_m": span, "z_m": 0.8}


def noise_from(source_m, seconds=0.5, seed=0, rms_pa=0.05):
    """White noise with `rms_pa` at the centroid, by pure delays, over noise 30 dB weaker."""
    rng = np.random.default_rng(seed)
    distances_m = np.linalg.norm(MICS_M - source_m, axis=1)
    signal = rms_pa * rng.standard_normal(int(seconds * RATE_HZ))
    samples = delayed(signal, distances_m / SPEED_M_S, RATE_HZ)
    samples *= np.linalg.norm(MICS_M.mean(axis=0) - source_m) / distances_m
    return samples + rms_pa * 10**-1.5 * rng.standard_normal(samples.shape)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def record(here):
    def write(name="take.wav", source_m=(0.2, -0.1, 0.8), **options):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(here / name, noise_from(np.array(source_m), **options), RATE_HZ, "PCM_24")
        return name

    return write


@pytest.fixture
def config(here):
    """A config for `record`'s files, with its geometry in a file of its own."""
    np.savetxt(here / "mics.csv", MICS_M, delimiter=",", header="x,y,z", comments="")
    return write_config(
        here / "config.yaml",
        array={"positions": "mics.csv"},
        grid=plane(),
        spectrum={"block_size": 256, "frequencies_hz": [2000]},
        method={"name": "cbf"},
    )
