import pytest

from sparsebeam_cli.io.ordering import meant_order


@pytest.mark.parametrize(
    "names",
    [
        ["SN1021.wav", "SN1043.wav", "SN1077.wav", "SN1002.wav"],
        ["mic12.wav", "mic11.wav", "mic10.wav"],
        ["mic1.wav", "mic2.wav", "mic10.wav"],
        ["mic1.wav", "mic11.wav", "mic10.wav", "mic2.wav"],
        ["left.wav", "centre.wav", "right.wav"],
        ["b/1.wav", "b/2.wav", "a/1.wav", "a/2.wav"],
    ],
)
def test_an_order_that_someone_chose_is_kept(names):
    assert meant_order(names) == names


@pytest.mark.parametrize("pattern", ["mic{}.wav", "take2/{}/audio.wav", "{}_Mic.wav"])
@pytest.mark.parametrize("numbers", [(1, 10, 11, 2), (10, 11, 1, 2)])
def test_a_shells_sorting_is_undone_in_any_locale(pattern, numbers):
    meant = [pattern.format(number) for number in sorted(numbers)]
    shells = sorted(meant) if numbers[0] == 1 else [pattern.format(each) for each in numbers]
    assert meant_order(shells) == meant
