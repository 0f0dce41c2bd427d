import h5py
import numpy as np
import pytest
import soundfile

from sparsebeam_cli.io.truth import read_truth
from tests.cli.conftest import MICS_M
from tests.commands import ROOT, refusal, sources_of, succeed, write_config
from tests.truth import SPEED_M_S, monopoles

PLACE = {"x_m": 0.2, "y_m": -0.1, "z_m": 0.8}


def scene(here, *sources, **more):
    return write_config(here / "s.yaml", array={"positions": MICS_M}, sources=sources, **more)


def test_the_sample_is_what_its_scene_makes(here):
    succeed("simulate", ROOT / "configs/quickstart-scene.yaml", "-o", "q.wav")
    committed = soundfile.read(ROOT / "sample_data/quickstart.wav")[0]
    np.testing.assert_allclose(soundfile.read("q.wav")[0], committed, atol=2**-14)


def test_a_tone_arrives_late_and_weak_by_its_distance(here):
    tone = PLACE | {"level_db": 93.9794, "frequency_hz": 1000}
    succeed("simulate", scene(here, tone, recording={"sample_rate_hz": 8000}), "-o", "t.wav")
    pressures = np.fft.rfft(soundfile.read("t.wav")[0], axis=0)[1000] * np.sqrt(2) / 8000
    expected = monopoles(MICS_M, list(PLACE.values()), 1000)[:, 0]
    np.testing.assert_allclose(abs(pressures), abs(expected), rtol=1e-4)
    np.testing.assert_allclose(pressures / pressures[0], expected / expected[0], atol=1e-4)
    assert read_truth(here / "t.wav.truth.json").sources[0].power == pytest.approx([1], rel=1e-4)


def test_spectra_hold_the_realised_power_and_the_noise_asked_for(here):
    spectra = {"frequencies_hz": [500, 1000], "snapshots": 2000}
    succeed(
        "simulate", scene(here, PLACE | {"rms_pa": 2}, spectra=spectra, snr_db=10), "-o", "s.h5"
    )
    truth = read_truth(here / "s.h5.truth.json")
    with h5py.File("s.h5") as file:
        snapshots = file["snapshots"][1]
    column = monopoles(MICS_M, list(PLACE.values()), 1000)
    signal = np.linalg.lstsq(column, snapshots)[0]
    noise = np.mean(abs(snapshots - column @ signal) ** 2) * 12 / 11
    assert np.mean(abs(signal) ** 2) == pytest.approx(truth.sources[0].power[1], rel=0.02)
    assert truth.sources[0].power == pytest.approx([4, 4], rel=0.1)
    assert np.mean(abs(column @ signal) ** 2) / noise == pytest.approx(10, rel=0.05)
    assert truth.noise_power[1] == pytest.approx(noise, rel=0.05)


@pytest.mark.parametrize(
    ("sources", "rank"),
    [
        ([{"x_m": {"start": -0.2, "stop": 0.2, "step": 0.2}}], 1),
        ([{"x_m": {"start": -0.2, "stop": 0.2, "step": 0.2}, "coherent": False}], 3),
        ([{}, {"x_m": -0.2}], 2),
        ([{}, {"x_m": -0.2, "coherent_with": 0, "phase_deg": 90}], 1),
    ],
)
def test_coherence_sets_the_rank(here, sources, rank):
    placed = [PLACE | {"level_db": 60} | each for each in sources]
    spectra = {"frequencies_hz": [SPEED_M_S * 6]}
    succeed("simulate", scene(here, *placed, spectra=spectra), "-o", "s.h5")
    with h5py.File("s.h5") as file:
        assert np.linalg.matrix_rank(file["snapshots"][0], rtol=1e-9) == rank


def test_a_measured_recording_is_never_replaced_and_clipping_is_refused(record, here):
    loud = scene(here, PLACE | {"level_db": 100}, recording={"duration_s": 0.1})
    assert "--force" in refusal("simulate", loud, "-o", record())
    for _ in range(2):
        succeed("simulate", loud, "-o", "made.wav")
    clipping = ["--set", "recording.format=pcm24"]
    assert "full_scale_pa" in refusal("simulate", loud, *clipping, "-o", "made.wav")


@pytest.mark.parametrize(
    ("mics_m", "source"),
    [
        ([[0.04 * index, 0, 0] for index in range(6)], {"angle_deg": 25}),
        (MICS_M[::2] / 5, {"azimuth_deg": 100, "elevation_deg": 20}),
        (MICS_M, {"x_m": 0.1, "y_m": -0.2, "z_m": 0.54}),
    ],
)
def test_init_prints_a_config_that_finds_the_source(here, mics_m, source):
    np.savetxt("my array.csv", mics_m, delimiter=",")
    made = write_config(
        here / "s.yaml",
        array={"positions": "my array.csv"},
        sources=[source | {"level_db": 70}],
        snr_db=20,
        recording={"sample_rate_hz": 16000},
    )
    succeed("simulate", made, "-o", "t.wav")
    (here / "c.yaml").write_text(succeed("init", "t.wav", "--array", "my array.csv").stdout)
    row = max(sources_of("t.wav", "-c", "c.yaml", "--jobs", 1), key=lambda row: row["power"])
    tolerance = 0.01 if "x_m" in source else 3
    assert {name: row[name] for name in source} == pytest.approx(source, abs=tolerance)


def test_info_says_what_each_kind_of_file_holds(record, config, here):
    def said(name):
        lines = succeed("info", name).stdout.splitlines()
        return {key: text.strip() for key, _, text in (line.partition(":") for line in lines)}

    succeed("localize", record(), "-c", config, "-o", "r.h5")
    succeed("csm", "take.wav", "-c", config, "-o", "s.h5")
    (here / "gains.txt").write_text("0.5\n2\n")
    assert said("take.wav").items() >= {"channels": "12", "sample rate": "16000 Hz"}.items()
    assert said("s.h5").items() >= {"snapshots": "61", "shape": "plane"}.items()
    assert said("r.h5").items() >= {"method": "cbf", "x_m": "9 values from -0.4 to 0.4"}.items()
    assert said("mics.csv")["microphones"] == "12"
    assert said("gains.txt")["factors"] == "2, from 0.5 to 2"
