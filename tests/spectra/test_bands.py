import numpy as np
import pytest

from sparsebeam_cli import localize
from sparsebeam_cli.spectra.bands import standard_bands
from tests import fields
from tests.truth import ring


@pytest.mark.parametrize(("kind", "count"), [("sixth-octave", 6), ("twelfth-octave", 12)])
def test_fine_bands_are_those_of_iec_61260(kind, count):
    bands = [band for band in standard_bands(kind) if 500 < band.nominal_hz < 2000]
    centres_hz = 1000 * 10 ** (0.3 * (2 * np.arange(-count, count) + 1) / (2 * count))
    edges_hz = np.outer(centres_hz, 10 ** (np.array([-0.15, 0.15]) / count))
    assert np.array(bands)[:, 1:] == pytest.approx(edges_hz)
    assert np.array(bands)[:, 0] == pytest.approx(centres_hz, rel=0.005)


def test_twelfth_octaves_add_up_to_their_third_octave():
    samples = fields.recording([(70, lambda hz: np.ones((len(hz), 4)))], (500, 2000))
    config = {
        "input": {"sample_rate_hz": 16000, "calibration": 1},
        "array": {"positions": ring(4)},
        "grid": {"azimuth_deg": 0, "elevation_deg": 90},
        "method": "cbf",
    }
    twelfths, third = (
        localize(samples, config | {"spectrum": keys | {"range_hz": [890, 1122]}}, jobs=1).power
        for keys in ({"bands": "twelfth-octave"}, {"bands": "third-octave", "block_size": 2048})
    )
    assert twelfths.shape == (1, 4) and twelfths.sum() == pytest.approx(third.item(), rel=1e-4)
