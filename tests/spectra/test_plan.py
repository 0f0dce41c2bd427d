import re

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import open_input
from sparsebeam_cli.spectra.bands import power_weights
from sparsebeam_cli.spectra.plan import plan_spectra


def plan_of(rate_hz=48000, shape=(48000, 4), **settings):
    with open_input(np.broadcast_to(0.0, shape), sample_rate_hz=rate_hz) as source:
        return plan_spectra(source, **settings)


def stored_plan(folder, frequency_hz, **settings):
    with h5py.File(folder / "spectra.h5", "w") as file:
        file["frequency_hz"] = frequency_hz
        file["snapshots"] = np.ones((len(frequency_hz), 2, 1), complex)
    with open_input(folder / "spectra.h5") as source:
        return plan_spectra(source, **settings)


def test_bins_by_list_by_range_and_by_default():
    assert plan_of(51200, frequencies_hz=[4010, 990, 4000]).frequency_hz.tolist() == [1000, 4000]
    assert plan_of(51200, range_hz=[1000, 1100]).frequency_hz.tolist() == [1000, 1050, 1100]
    assert plan_of(51200).frequency_hz[[0, -1]].tolist() == [50, 25550]
    (total,) = plan_of(51200, range_hz=[0, 25600], bands="total").bands
    assert total.shares.sum() == 511


def test_bands_have_the_standard_centres_and_edges():
    thirds = plan_of(range_hz=[1000, 4000], bands="third-octave").bands
    assert [band.centre_hz for band in thirds] == [1000, 1250, 1600, 2000, 2500, 3150, 4000]
    assert_allclose([thirds[0].lower_hz, thirds[-1].upper_hz], [891.25, 4466.8], rtol=1e-5)
    octaves = plan_of(block_size=4096, frequencies_hz=[30, 1400, 900], bands="octave").bands
    assert [band.centre_hz for band in octaves] == [31.5, 1000]
    assert_allclose([octaves[1].lower_hz, octaves[1].upper_hz], [707.95, 1412.5], rtol=1e-4)


@pytest.mark.parametrize("rate_hz", [16000, 44100, 48000])
@pytest.mark.parametrize("block_size", [256, 1000, 4096])
def test_shares_give_each_band_its_width_and_no_bin_twice(rate_hz, block_size):
    plan = plan_of(rate_hz, block_size=block_size, bands="third-octave")
    used = np.zeros(len(plan.frequency_hz))
    for band in plan.bands:
        width_hz = band.shares.sum() * rate_hz / block_size
        assert width_hz == pytest.approx(band.upper_hz - band.lower_hz)
        used[band.bins] += band.shares
    assert_allclose(used[1:-1], 1)


def test_weightings_match_the_table_of_iec_61672():
    frequency_hz = 10 ** np.array([1.5, 2.0, 3.0, 3.4, 4.0, 4.3])
    table_db = {"A": [-39.4, -19.1, 0, 1.3, -2.5, -9.3], "C": [-3.0, -0.3, 0, -0.3, -4.4, -11.2]}
    for name, truth_db in table_db.items():
        assert_allclose(10 * np.log10(power_weights(name, frequency_hz)), truth_db, atol=0.051)


@pytest.mark.parametrize(
    "settings",
    [
        {"range_hz": [100, 1000], "bands": "third-octave"},
        {"frequencies_hz": [10]},
        {"range_hz": [1000, 1010]},
    ],
)
def test_the_block_size_that_a_refusal_names_serves(settings):
    with pytest.raises(InputError, match="block_size") as refusal:
        plan_of(block_size=1024, **settings)
    block_size = int(re.search(r"block_size to (\d+)", str(refusal.value))[1])
    assert plan_of(block_size=block_size, **settings).bands


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frequencies_hz": [1000, 30000]}, "Nyquist"),
        ({"range_hz": [1000, 30000]}, "Nyquist"),
        ({"rate_hz": 44100, "frequencies_hz": [20000], "bands": "third-octave"}, "Nyquist"),
        ({"range_hz": [1050, 1200], "bands": "octave"}, "no octave band"),
        ({"shape": (1000, 4)}, "shorter than one block"),
        ({"frame_s": 0.01}, "shorter than one block"),
        ({"frame_s": 1e300}, "lasts only"),
        ({"shape": (10**7, 1024), "block_size": 4096}, "limit"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(InputError, match=cause):
        plan_of(**settings)


def test_stored_spectra_give_only_what_they_hold(tmp_path):
    even_hz = np.arange(1000.0, 4001, 50)
    bands = stored_plan(tmp_path, even_hz, bands="third-octave").bands
    assert [band.centre_hz for band in bands] == [1250, 1600, 2000, 2500, 3150]
    with pytest.raises(InputError, match=r"band at 1000 Hz .* is not whole"):
        stored_plan(tmp_path, even_hz, range_hz=[1000, 2000], bands="third-octave")
    assert stored_plan(tmp_path, [0, 500, 1007.8], frequencies_hz=[1000]).bins.tolist() == [2]
    with pytest.raises(InputError, match="No bin lies near 4000 Hz"):
        stored_plan(tmp_path, [500, 1000], frequencies_hz=[4000])
    with pytest.raises(InputError, match="frame_s"):
        stored_plan(tmp_path, [500], frame_s=1)
