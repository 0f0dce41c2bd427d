"""Sources that move, on recordings made by retarded times with none of the product's code."""

import tracemalloc

import numpy as np
import pytest
import soundfile

from benchmarks import moving_scenes as scenes
from sparsebeam_cli import InputError, localize
from tests.commands import succeed, write_config


def mapped(scene, *overrides, **sections):
    return localize(scene.samples, scene.config | sections, overrides=overrides, jobs=1)


def assert_rows(result, truth, within_m, within_db):
    assert len(result.sources) == len(truth)
    errors = scenes.errors(result.sources, truth)
    assert (abs(errors) < [within_m, within_db]).all(), errors


@pytest.fixture(scope="module")
def fan():
    return scenes.fan(1001, seconds=0.3)


@pytest.mark.parametrize(
    "kind", [{}, {"wander": 0.05}, {"on_a_ring": True}, {"beside_db": 76}], ids=str
)
def test_a_fan_has_two_rows(kind):
    scene = scenes.fan(1002, seconds=0.4, **kind)
    result = mapped(scene)
    assert_rows(result, scene.truth, 0.01, 1)
    assert ["stand still" in each for each in result.warnings] == [True] * ("beside_db" in kind)
    assert np.count_nonzero(result.power) == 2


@pytest.mark.parametrize("method", ["cbf", "{name: cbf, remove_diagonal: true}", "clean-sc"])
def test_the_map_and_the_regions_of_other_methods(fan, method):
    circles = [{"x_m": x_m, "y_m": y_m, "radius_m": 0.05} for x_m, y_m, _ in fan.truth]
    regions = {"loud": {"circle": circles[0]}, "weak": {"circle": circles[1]}}
    result = mapped(fan, f"method={method}", regions=regions)
    levels_db = result.scale.level_db([result.regions[name].item() for name in regions])
    assert levels_db == pytest.approx([70, 62], abs=1)
    peak = np.unravel_index(result.power.argmax(), result.power.shape)[2:]
    place_m = [axis[at] for axis, at in zip(result.axes.values(), peak, strict=True)]
    assert place_m == pytest.approx(fan.truth[0][:2], abs=0.015)
    assert result.level_db.max() == pytest.approx(70, abs=1)


def test_a_ring_serves_any_method_and_a_spiral_is_refused(fan):
    scene = scenes.fan(1003, seconds=0.4, wander=0.05, on_a_ring=True)
    assert_rows(mapped(scene, "method=sbl", "method.broadband=true"), scene.truth, 0.01, 1)
    assert_rows(mapped(scene, "method=functional"), scene.truth, 0.01, 2.5)  # which reads low
    with pytest.raises(InputError, match="mvdr cannot follow the motion"):
        mapped(fan, "method=mvdr")
    with pytest.raises(InputError, match=r"cbf with method\.steering cannot follow"):
        mapped(fan, "method={name: cbf, steering: classic}")


def test_the_wrong_sense_gives_no_row_and_a_warning(fan):
    result = mapped(fan, "motion.rotation.rpm=-1300")
    assert not len(result.sources)
    assert "check the speed, its sense" in " ".join(result.warnings)


def test_a_vehicle_has_three_rows_and_its_tone_the_emitted_frequency(tmp_path):
    rng, band_hz = np.random.default_rng(1), scenes.band_edges_hz(2000, 1)
    hisses = [scenes.noise(rng, 0.6, level_db, band_hz) for level_db in (80, 70)]
    scene = scenes.pass_by(1004, 0.6, signals=[hisses[0], scenes.tone(1930, 75), hisses[1]])
    rows = [
        f"{t:.2f};{80 / 3.6 * t * 1000 + 5:.1f};0;0".replace(".", ",") for t in np.arange(7) / 10
    ]
    (tmp_path / "path.csv").write_text("\n".join(["Run 4", "Time (s);X (mm);Y (mm);Z (mm)", *rows]))
    result = mapped(scene, motion={"trajectory": str(tmp_path / "path.csv"), "at_s": 0.3})
    assert_rows(result, scene.truth, 0.05, 1.2)
    assert result.sources["tone_hz"] == pytest.approx([np.nan, 1930, np.nan], abs=2, nan_ok=True)


def test_a_level_is_that_of_the_source_at_its_place_in_the_grid():
    scene = scenes.pass_by(1005, 0.4)
    early_m = 80 / 3.6 * 0.5
    grid = scene.config["grid"] | {"x_m": scenes.span(-2.5 - early_m, 2.5 - early_m, 0.1)}
    truth = [
        (
            x - early_m,
            y,
            db + 10 * np.log10((x**2 + y**2 + 7.5**2) / ((x - early_m) ** 2 + y**2 + 7.5**2)),
        )
        for x, y, db in scene.truth
    ]
    assert_rows(mapped(scene, "motion.at_s=-0.3", grid=grid), truth, 0.05, 1.2)


def test_memory_is_flat_in_the_length():
    scene = scenes.fan(1006, seconds=6 / 13 * 0.6)  # whole turns, so that it can be repeated
    peaks = []
    for repeats in (5, 20):
        samples = np.tile(scene.samples[:, ::2].astype(np.float32), (repeats, 1))
        array = {"positions": scene.config["array"]["positions"][::2]}
        tracemalloc.start()
        mapped(scene._replace(samples=samples), "spectrum.frequencies_hz=[2000]", array=array)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_listen_gives_each_source_as_it_would_sound_at_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, band_hz = np.random.default_rng(2), scenes.band_edges_hz(4000, 1 / 3)
    signals = [scenes.noise(rng, 0.4, level_db, band_hz, (2000, 8000)) for level_db in (70, 62)]
    scene = scenes.fan(1007, seconds=0.4, signals=signals, snr_db=40)
    soundfile.write("fan.wav", scene.samples, scenes.RATE_HZ, "FLOAT")
    succeed(
        "listen", "fan.wav", "-c", write_config(tmp_path / "c.json", **scene.config), "-o", "o.wav"
    )
    sound = soundfile.read("o.wav")[0]
    assert sound.shape == (len(scene.samples), 2)
    time_s = np.arange(len(sound))[1000:-1000] / scenes.RATE_HZ
    for heard, signal, (x_m, y_m, _) in zip(sound[1000:-1000].T, signals, scene.truth, strict=True):
        # A millimetre of depth is 3 microseconds.
        delays_s = np.linalg.norm([x_m, y_m, 1]) / 343 + np.linspace(-4e-5, 4e-5, 41)
        assert min(np.std(heard - signal(time_s - each)) for each in delays_s) < 0.1 * heard.std()


@pytest.mark.parametrize(
    ("motion", "words"),
    [
        ({"trajectory": [[0, 0, 0, 0], [0.1, 1, 0, 0]]}, "covers 0 to 0.1 s, but the sound"),
        ({"trajectory": [[5, 0, 0, 0], [6, 1, 0, 0]]}, "covers 5 to 6 s, but motion.at_s"),
        ({"trajectory": [[0, 0, 0, 0], [1, 400, 0, 0]]}, "supersonic"),
        ({"trajectory": [[0, 0, 0, 0], [0, 1, 0, 0]]}, "must rise"),
        ({"velocity_m_s": [0, 350, 0]}, "supersonic"),
        ({"rotation": {"centre_m": [0, 0, 1], "axis": [0, 0, 1], "rpm": 13000}}, "supersonic"),
        ({"rotation": {"centre_m": [0, 0, 1], "axis": [0, 0, 1]}}, "has no speed"),
        ({"rotation": {"centre_m": [0, 0, 1], "axis": [0, 0, 0], "rpm": 1}}, "no direction"),
        ({"at_s": 1}, "give one of"),
    ],
)
def test_an_impossible_motion_is_refused(fan, motion, words):
    with pytest.raises(InputError, match=words):
        mapped(fan, motion=motion)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("grid={azimuth_deg: 0}", "not kind: directions"),
        ("grid=null", "needs a grid"),
        ("medium.mach=[0.1, 0, 0]", "still air"),
        ("medium.reflectors=[{y_m: -1}]", "still air"),
        ("input.reference_channel=3", "do not go together"),
    ],
)
def test_what_motion_does_not_model_is_refused(fan, key, words):
    with pytest.raises(InputError, match=words):
        mapped(fan, key)


def test_a_place_does_not_depend_on_the_instants_that_are_sampled():
    scene = scenes.fan(2004, wander=0.05)  # too few of them gave a third row here
    assert_rows(mapped(scene), scene.truth, 0.002, 0.3)


def test_a_speed_that_is_a_little_off_is_named():
    scene = scenes.fan(1008, seconds=0.3)
    array = {"positions": scene.config["array"]["positions"][::2]}
    halved = scene._replace(samples=scene.samples[:, ::2])
    result = mapped(halved, "motion.rotation.rpm=1345", array=array)
    assert "form an arc around the axis" in " ".join(result.warnings)


def test_without_motion_a_fan_draws_a_hint_and_a_ring_of_sources_none(fan):
    (hint,) = (
        each for each in mapped(fan, "motion=null", "method=cbf").warnings if "travel" in each
    )
    assert float(hint.split("about ")[1].split()[0]) == pytest.approx(41, rel=0.2)
    rng, mics_m = np.random.default_rng(3), np.array(fan.config["array"]["positions"])
    samples = sum(
        scenes.heard(scenes.noise(rng, 0.3, 60, (3500, 4500)), scenes.standing(at), mics_m, 0.3, at)
        for at in scenes.ring(8, 0.3) + np.array([0, 0, 1])
    )
    result = mapped(fan._replace(samples=samples), "motion=null", "method=cbf")
    assert len(result.sources) > 2
    assert "travel" not in " ".join(result.warnings)
