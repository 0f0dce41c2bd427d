import numpy as np
import pytest

from sparsebeam_cli import InputError
from sparsebeam_cli.io.sources import InputMetadata, Recording
from sparsebeam_cli.spectra.tacho import shaft_angle

RATE_HZ = 16000
ONE_SAMPLE_RAD = 2 * np.pi * 34 / RATE_HZ  # at the highest speed
TIME_S = np.arange(3 * RATE_HZ) / RATE_HZ


def turns(time_s):
    return 10 * (time_s - 0.013) + 4 * (time_s - 0.013) ** 2


def pulses(per_turn=1, missing=(), extra=()):
    number, share = np.divmod(turns(TIME_S) * per_turn, 1)
    high = (share < 0.1) & ~np.isin(number, missing) & (number >= 0)
    for at in extra:
        high |= (number == at // 1) & (share > at % 1) & (share < at % 1 + 0.02)
    return 5.0 * high


def angle_of(signal, per_turn=1, start_s=0.0):
    def read(start, stop, precision):
        return signal[start:stop, None]

    source = Recording("take", RATE_HZ, 1, len(signal), InputMetadata("array", "unit"), read)
    return shaft_angle(source.excerpt(start_s, None), 0, per_turn)


def error_rad(angle, start_s=0):
    time_s = TIME_S[round(start_s * RATE_HZ) :: 50]
    return abs(angle(time_s) - 2 * np.pi * turns(time_s)).max()


@pytest.mark.parametrize("per_turn", [1, 4, 30])
def test_the_angle_of_a_run_up(per_turn):
    noise = 0.2 * np.random.default_rng(per_turn).normal(size=len(TIME_S))
    angle, warnings = angle_of(pulses(per_turn) + noise - 1, per_turn)
    assert error_rad(angle) < ONE_SAMPLE_RAD
    assert not warnings


@pytest.mark.parametrize("phase", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("sense", [1, -1])
def test_a_steep_run_up_or_coast_down_loses_no_pulse(phase, sense):
    steep = (10 * TIME_S + 12 * TIME_S**2)[::sense] * sense + phase
    angle, warnings = angle_of(5.0 * (steep % 1 < 0.1))
    assert np.ptp(angle(TIME_S) / (2 * np.pi) - steep) < 0.03
    assert not warnings


def test_angle_0_does_not_depend_on_the_stretch_that_is_used():
    assert error_rad(angle_of(pulses(4), 4, start_s=1.3)[0], 1.3) < ONE_SAMPLE_RAD


@pytest.mark.parametrize("seed", range(20))
def test_missing_and_extra_pulses_are_repaired(seed):
    rng = np.random.default_rng(seed)
    missing, extra = np.split(rng.choice(np.arange(1, 64), 8, replace=False), 2)
    angle, (warning,) = angle_of(pulses(1, missing, extra + rng.uniform(0.15, 0.9, 4)))
    assert error_rad(angle) < ONE_SAMPLE_RAD
    assert "4 missing were filled in and 4 extra were left out" in warning


def test_a_contact_that_bounces_on_every_pulse():
    assert error_rad(angle_of(pulses(extra=np.arange(70) + 0.12))[0]) < ONE_SAMPLE_RAD


@pytest.mark.parametrize(
    "signal",
    [
        0 * TIME_S,
        np.random.default_rng(0).normal(size=len(TIME_S)),
        pulses(missing=range(20, 30)),
        pulses(missing=range(50, 99)),
        pulses(missing=range(9)),
        pulses(extra=np.arange(70) + 0.35),
    ],
    ids=["silent", "noise", "gap", "stops", "starts late", "two marks"],
)
def test_what_cannot_be_repaired_is_refused(signal):
    with pytest.raises(InputError, match="The tacho in channel 0 of take has"):
        angle_of(signal)
