import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.calibration import read_calibration
from sparsebeam_cli.spectra.calibrator import calibrator_factors

RATE_HZ = 16000
FACTORS = np.array([10.0, 12.5, 7.25])


def factors_in(folder, text):
    (folder / "calibration.txt").write_text(text)
    return read_calibration(folder / "calibration.txt")


@pytest.mark.parametrize(
    "text",
    [
        "10\n12.5\n7.25\n",
        "10,0\n12,5\n7,25\n",
        "10, 12.5, 7.25",
        "Calibration of 3 May 2024\n\nfactor\n10\n12,5\n7,25",
        "3 microphones\n10\n12.5\n7.25",
        "1 10\n2 12.5\n3 7.25",
        "channel;serial;Factor\n0;4711;10\n1;4790;12,5\n2;3012;7,25",
        "# Calibrated at 94 dB, 1 kHz\n10\n12.5\n7.25",
        "mic,sensitivity (mV/Pa),gain_dB,factor\n1,100,0,10\n2,80,0,12.5\n3,138,0,7.25",
        "# from the sensitivities in mV/Pa\nsensitivity [Pa/V]\n10\n12.5\n7.25",
        ",0\n0,10.0\n1,12.5\n2,7.25",
        "channel,factor\n1,10\n3,12.5\n7,7.25",
        "# from sensitivities near 100 mV/Pa\nfactor\n10\n12.5\n7.25",
        "name,Pa/V\nleft,10\nmiddle,12.5\nright,7.25",
        '<Calib><pos factor="10"/><pos factor=" 12.5"/><pos factor="7,25"/></Calib>',
    ],
)
def test_forms_of_a_calibration_file(tmp_path, text):
    assert_allclose(factors_in(tmp_path, text), FACTORS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("channel,sensitivity (mV/Pa)\n1,50\n2,48", "does not hold factors"),
        ("gain_dB\n0.5\n-0.25", "does not hold factors"),
        ("# unit: mV/Pa\nchannel,sensitivity\n1,50.0\n2,50.0", "does not hold factors"),
        ("channel,Sensitivity\n1,50.0\n2,48.5", "does not hold factors"),
        ("Empfindlichkeit\n50,1\n48,5", "does not hold factors"),
        ("# Sensitivities of the capsules\n50.1\n48.5", "does not hold factors"),
        ("# values in dB\nchannel,factor\n1,0.5\n2,0.25", "does not hold factors"),
        ("mic,value,unit\nA,0.05,V/Pa\nB,0.048,V/Pa", "does not hold factors"),
        ("50.1 mV/Pa\n48.5 mV/Pa", "does not hold factors"),
        ("mic,serial,mV_per_Pa\n1,4711,50.1\n2,4790,48.5", "does not hold factors"),
        ("mic;cal\n;dB re 1 V/Pa\n1;0,5\n2;0,7", "does not hold factors"),
        ("mic,FS/Pa\n1,0.05\n2,0.04", "does not hold factors"),
        ('<Calib unit="mV/Pa"><pos factor="50"/><pos factor="48"/></Calib>', "does not hold fa"),
        *(
            (f"channel,{name}\n1,50.1\n2,48.5", "does not hold factors")
            for name in ("gainDb", "mV / Pa", "level", "offset", "S [mV Pa-1]", "V/µPa")
        ),
        ("# nominal: 50 mV/Pa\n50.1\n49.2", "does not hold factors"),
        ("-26.1\n-25.8\n-26.4", "decibels"),
        ("name,factor\nM2,0.5\nM1,0.7", "not in the order"),
        ("0.1,0.5\n0.2,0.7", "several columns"),
        ("1,5\n2,5\n3,7", "one number or two"),
        ("channel,factor\n1,\n2,0.5\n3,0.7", "Line 2"),
        ("channel,factor\n1,\n2,\n3,", "only the channels"),
        ("2 0.5\n1 0.7", "not in the order"),
        ("0.5\nnan\n0.7", "Line 2"),
    ],
)
def test_what_could_give_a_wrong_level_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        factors_in(tmp_path, text)


def calibrator_in_turn(visited=(0, 1, 2), gain=1.0):
    """94 dB a little off 1 kHz, with handling noise, hum and crosstalk."""
    time_s = np.arange(4 * RATE_HZ) / RATE_HZ
    tone_pa = np.sqrt(2) * 20e-6 * 10 ** (94 / 20) * np.sin(2 * np.pi * 1007 * time_s)
    pressure_pa = np.random.default_rng(0).normal(0, 0.003, (len(time_s), 3))
    pressure_pa += (0.003 * tone_pa + 0.05 * np.sin(2 * np.pi * 50 * time_s) * (gain != 1))[:, None]
    for channel in visited:
        on = (time_s > 0.23 + 1.2 * channel) & (time_s < 1.17 + 1.2 * channel)
        pressure_pa[on, channel] += 0.997 * tone_pa[on]
        pressure_pa[on.argmax() :][:200, channel] += 3 * np.hanning(200)
    return gain * pressure_pa / FACTORS


def test_calibrator_in_one_file_or_in_one_for_each_channel(tmp_path):
    paths = [tmp_path / f"{name}.wav" for name in ("all", 0, 1, 2)]
    samples = calibrator_in_turn(gain=0.5)
    for path, part in zip(paths, [samples, *samples.T], strict=True):
        soundfile.write(path, part, RATE_HZ, "PCM_24")
    assert_allclose(calibrator_factors(paths[:1], 94, 1000, 3), 2 * FACTORS, rtol=1e-3)
    assert_allclose(calibrator_factors(paths[1:], 94, 1000, 3), 2 * FACTORS, rtol=1e-3)
    assert_allclose(calibrator_factors(paths[1:2], 114, 1000, 3), 20 * FACTORS[0], rtol=1e-3)
    with pytest.raises(InputError, match="no clear tone at 250 Hz"):
        calibrator_factors(paths[:1], 94, 250, 3)


def test_a_channel_that_was_passed_over_or_clipped_is_refused(tmp_path):
    path = tmp_path / "calibrator.wav"
    soundfile.write(path, calibrator_in_turn(visited=(0, 2)), RATE_HZ)
    with pytest.raises(InputError, match="hannel 1"):
        calibrator_factors([path], 94, 1000, 3)
    assert_allclose(calibrator_factors([path], 94, 1000, 3, [1]), [10, 1, 7.25], rtol=1e-3)
    soundfile.write(path, calibrator_in_turn(gain=6).clip(-1, 1), RATE_HZ)
    with pytest.raises(InputError, match=r"Channel 2 .* clipped"):
        calibrator_factors([path], 94, 1000, 3)
