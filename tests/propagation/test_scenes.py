"""Whole runs on recordings that closed forms have made."""

import json
from functools import partial

import numpy as np
import pytest
import soundfile

from sparsebeam_cli import localize
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from tests import fields
from tests.commands import sources_of, succeed, write_config
from tests.fields import IMPEDANCE, in_a_band, pascal, span
from tests.truth import SPEED_M_S, spiral

MICS_M, BALL_M = spiral(32), fields.ball()
PLANE = {"x_m": span(-0.3, 0.3, 0.02), "y_m": span(-0.6, 0, 0.02), "z_m": 1.0}
GLOBE = {"azimuth_deg": span(0, 350, 10), "elevation_deg": span(-90, 90, 10)}
FLOOR = {"reflectors": [{"y_m": -0.6}]}
SPHERE = {"body": "rigid-sphere"}


def power_db(level_db, source_m, factor=1.0):
    """Of a monopole in free field, times `factor`."""
    range_m = np.linalg.norm(source_m - MICS_M.mean(axis=0))
    return 10 * np.log10(factor * 4 * np.pi * (range_m * pascal(level_db)) ** 2 / IMPEDANCE / 1e-12)


def over_the_floor(height_m, reflection=1.0):
    source_m, image_m = (np.array([0.113, -0.6 + each, 1]) for each in (height_m, -height_m))
    return source_m, partial(fields.monopole, MICS_M, source_m, images=[(image_m, reflection)])


def place_of(row):
    return np.array([row["x_m"], row["y_m"], row["z_m"]])


@pytest.mark.parametrize(
    ("height_m", "centre_hz"), [(0.08, 315), (0.08, 4000), (0.17, 1000), (0.3, 500), (0.3, 2000)]
)
def test_a_monopole_over_a_floor_has_its_direct_level_and_the_half_space_s_power(
    height_m, centre_hz
):
    source_m, field = over_the_floor(height_m)
    keys = {"grid": PLANE, "medium": FLOOR, "holography": {}}
    result = in_a_band([(70, field)], centre_hz, MICS_M, seconds=max(1, 1500 / centre_hz), **keys)
    (row,) = result.sources
    mutual = np.sinc(4 * height_m * centre_hz * np.linspace(0.93, 1.07) / SPEED_M_S).mean()
    assert place_of(row) == pytest.approx(source_m, abs=0.005)
    assert row["level_db"] == pytest.approx(70, abs=0.3)
    assert row["sound_power_db"] == pytest.approx(power_db(70, source_m, 1 + mutual), abs=0.3)
    assert result.warnings == []


def test_a_source_on_the_floor_radiates_twice_the_power_and_nothing_below_it():
    source_m, field = over_the_floor(0.0)
    holography = {"directivity": True, "x_m": 0, "y_m": span(-0.7, -0.5, 0.2), "z_m": 0}
    result = in_a_band([(70, field)], 1000, MICS_M, grid=PLANE, medium=FLOOR, holography=holography)
    (row,) = result.sources
    assert row["sound_power_db"] == pytest.approx(power_db(70, source_m, 2), abs=0.3)
    below, above = result.datasets["holography/pressure_squared"].values[0, 0]
    assert below == 0 and above > 0
    directivity = result.datasets["holography/directivity"].values[0, 0, :, 1:-1]
    assert directivity[:37] == pytest.approx(2, rel=0.05) and not directivity[37:].any()


@pytest.mark.parametrize("method", ["ibf", "clean-sc"])
def test_an_undeclared_floor_is_named_and_no_wider_grid_is_advised(method):
    result = in_a_band([(70, over_the_floor(0.2, 0.9)[1])], 2000, MICS_M, grid=PLANE, method=method)
    (warning,) = result.warnings
    assert "medium.reflectors: [{y_m: " in warning and "widen" not in warning
    assert float(warning.split("y_m: ")[1][:-3]) == pytest.approx(-0.6, abs=0.03)


def test_two_loudspeakers_with_one_signal_before_the_array_are_no_mirror_images():
    first_m, second_m = np.array([[-0.2, -0.3, 1], [0.2, -0.3, 1]])
    field = partial(fields.monopole, MICS_M, first_m, images=[(second_m, 1)])
    assert in_a_band([(70, field)], 2000, MICS_M, grid=PLANE).warnings == []


def test_a_grid_ends_at_the_reflector():
    grid = PLANE | {"y_m": span(-1, 0, 0.02)}
    result = in_a_band([(70, over_the_floor(0.2)[1])], 1000, MICS_M, grid=grid, medium=FLOOR)
    assert result.axes["y_m"][[0, -1]].tolist() == [-0.6, 0] and len(result.sources) == 1


@pytest.mark.parametrize("sections", [{"medium": FLOOR}, {"grid": {"dipole_axis": [1, 0, 0]}}])
def test_a_grid_is_chosen_with_the_reflector_or_the_dipoles_in_mind(sections):
    source_m, field = over_the_floor(0.15)
    if "grid" in sections:
        field = partial(fields.dipole, MICS_M, source_m, axis=np.array([1, 0, 0]))
    (row,) = in_a_band([(70, field)], 1000, MICS_M, **sections).sources
    sight = place_of(row) / np.linalg.norm(place_of(row))
    assert sight * row["distance_m"] == pytest.approx(source_m, abs=0.01)


def test_plane_waves_before_a_wall_come_from_its_front():
    sight, wall = fields.towards(-40, 20), {"reflectors": {"x_m": -0.3, "reflection": 0.8}}

    def field(frequency_hz):
        paths_m = BALL_M @ sight, (BALL_M * [-1, 1, 1] - [0.6, 0, 0]) @ sight
        direct, echo = (np.exp(1j * fields.wavenumbers(frequency_hz) * each) for each in paths_m)
        return direct + 0.8 * echo

    result = in_a_band([(70, field)], 3150, BALL_M, grid=GLOBE, medium=wall)
    assert result.axes["azimuth_deg"][[0, -1]].tolist() == [-90, 90]
    assert fields.degrees_off(result.sources, sight) == pytest.approx(np.zeros((1, 1)), abs=0.5)
    assert result.sources["level_db"] == pytest.approx([70], abs=0.3)


@pytest.mark.parametrize("centre_hz", [630, 1600, 5000])
def test_two_sources_round_a_rigid_sphere(centre_hz):
    sights = fields.towards([41, 203], [12, -33])
    sources = [
        (level, partial(fields.on_a_sphere, BALL_M, each, order=18))
        for level, each in zip((70, 64), sights, strict=True)
    ]
    result = in_a_band(sources, centre_hz, BALL_M, seconds=2, array=SPHERE, grid=GLOBE)
    assert fields.degrees_off(result.sources, sights).diagonal() == pytest.approx([0, 0], abs=0.5)
    assert result.sources["level_db"] == pytest.approx([70, 64], abs=0.3)


def loudspeakers_off_deg(real_data, frequencies_hz):
    """(rows, 4), of one coherent snapshot on a sphere of 110 microphones."""
    folder, block = real_data / "sofia-sphere", {"block_size": 4096, "window": "rectangular"}
    config = {
        "array": SPHERE | {"positions": folder / "mics.csv"},
        "medium": {"temperature_c": 25.4},
        "grid": {"azimuth_deg": span(0, 355, 5), "elevation_deg": span(-90, 90, 5)},
        "spectrum": block | {"frequencies_hz": frequencies_hz, "bands": "total"},
    }
    rows = localize(folder / "A2.wav", config, jobs=1).sources
    return fields.degrees_off(rows, fields.towards([45, 15, -15, -45]))


def test_the_measured_sphere_shows_its_four_loudspeakers(real_data):
    off_deg = loudspeakers_off_deg(real_data, np.linspace(2000, 6000, 21))
    assert off_deg[:5].min(axis=0).max() < 5


def test_the_measured_sphere_has_rows_from_500_hz(real_data):
    assert loudspeakers_off_deg(real_data, [500])[0].min() < 15  # the loudest lies among them


@pytest.mark.parametrize(
    ("axis", "centre_hz", "range_m"),
    [([0, 0, 1], 200, 1), ([0, 0, 1], 200, 0.15), ([1, 0, 0], 1000, 1), ([1, 2, 1], 4000, 0.6)],
)
def test_a_dipole_has_its_level_on_the_axis_and_its_power(axis, centre_hz, range_m):
    source_m = np.array([0.053, -0.111, range_m])
    field = partial(fields.dipole, MICS_M, source_m, axis=np.array(axis))
    keys = {"grid": PLANE | {"z_m": range_m, "dipole_axis": axis}, "holography": {}}
    result = in_a_band([(70, field)], centre_hz, MICS_M, seconds=max(1, 1500 / centre_hz), **keys)
    (row,) = result.sources
    kr = 2 * np.pi * centre_hz / SPEED_M_S * np.linalg.norm(source_m - MICS_M.mean(axis=0))
    assert row["level_db"] == pytest.approx(70, abs=0.4)
    expected_db = power_db(70, source_m, 1 / 3 / (1 + kr**-2))
    assert row["sound_power_db"] == pytest.approx(expected_db, abs=0.4)
    assert result.warnings == []


@pytest.mark.parametrize(
    ("medium", "db_m"), [({}, 1.32), ({"humidity_percent": 10, "temperature_c": 19.6}, 0.45)]
)
def test_sound_power_makes_up_for_absorption(medium, db_m):
    mics_m, source_m = MICS_M / 4, np.array([0.113, -0.21, 3])
    field = partial(fields.monopole, mics_m, source_m, db_m=db_m)
    keys = {"grid": PLANE | {"z_m": 3}, "medium": medium, "holography": {}}
    (row,) = in_a_band([(70, field)], 40_000, mics_m, rate_hz=128_000, seconds=0.2, **keys).sources
    assert row["level_db"] == pytest.approx(70, abs=0.3)
    expected_db = power_db(70, source_m) + db_m * np.linalg.norm(source_m)
    assert row["sound_power_db"] == pytest.approx(expected_db, abs=0.3)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A dipole over a floor, heard through moist air by a sphere: its scene and its config."""
    folder, axis = tmp_path_factory.mktemp("everything"), {"dipole_axis": [0, 1, 1]}
    shared = {
        "array": SPHERE | {"positions": fields.ball(16, 0.15)},
        "medium": FLOOR | {"humidity_percent": 40},
    }
    source = {"x_m": 0.1, "y_m": -0.3, "z_m": 1, "level_db": 70, "band_hz": [1950, 2050]} | axis
    scene = {"sources": [source], "snr_db": 30, "recording": {"sample_rate_hz": 8000}}
    succeed(
        "simulate",
        write_config(folder / "scene.yaml", **shared, **scene),
        "-o",
        folder / "take.wav",
    )
    grid = {"x_m": span(-0.3, 0.3, 0.1), "y_m": span(-0.5, 0, 0.05), "z_m": 1} | axis
    spectrum = {"range_hz": [1870, 2130], "bands": "total", "block_size": 256}
    write_config(
        folder / "config.yaml", **shared, grid=grid, spectrum=spectrum, input={"calibration": 1}
    )
    return folder


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_all_effects_at_once(everything, method):
    keys = [f"method.name={method}"]
    row = localize(
        everything / "take.wav", everything / "config.yaml", overrides=keys, jobs=1
    ).sources[0]
    assert place_of(row) == pytest.approx([0.1, -0.3, 1], abs=0.05 if method == "tv" else 0.02)
    if METHODS[method].kind != "pseudo" and method != "tv":  # which draws a point as a block
        assert row["level_db"] == pytest.approx(70, abs=1)


def test_listen_gives_the_direct_sound_and_rerun_repeats_it(everything):
    arguments = everything / "take.wav", "-c", everything / "config.yaml"
    succeed("listen", *arguments, "-o", everything / "heard.wav")
    assert soundfile.read(everything / "heard.wav")[0].std() == pytest.approx(pascal(70), rel=0.1)
    assert len(sources_of(*arguments, "-o", everything / "result.h5")) == 1
    assert "identical" in succeed("rerun", everything / "result.h5", "--check").output


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"medium": {"reflectors": [{"y_m": -1}, {"y_m": 2}]}}, "parallel reflectors"),
        ({"medium": {"reflectors": [{"y_m": 0.1}]}}, "both sides"),
        ({"medium": {"reflectors": [{"y_m": -1, "x_m": 2}]}}, "one of x_m"),
        ({"medium": {"reflectors": [{"z_m": 0.5}]}}, "behind the reflector"),
        ({"medium": FLOOR | {"mach": [0, 0.1, 0]}}, "crosses the reflector"),
        ({"medium": {"fluid": "water", "humidity_percent": 50}}, "is for air"),
        ({"medium": {"reflectors": [{"z_m": 1}]}, "holography": {"baffle": True}}, "right angles"),
        ({"array": SPHERE}, "not in its surface"),
        ({"array": SPHERE | {"positions": BALL_M}, "medium": {"mach": [0.1, 0, 0]}}, "still air"),
        ({"array": SPHERE | {"positions": BALL_M}, "grid": PLANE | {"z_m": 0.01}}, "in or on"),
        ({"grid": GLOBE | {"dipole_axis": [0, 0, 1]}}, "positions or points"),
        ({"grid": PLANE | {"dipole_axis": [0, 0, 0]}}, "no length"),
        ({"grid": PLANE | {"z_m": 0, "dipole_axis": [0, 0, 1]}}, "in its null"),
    ],
)
def test_what_cannot_be_modelled_is_refused(sections, message):
    with pytest.raises(InputError, match=message):
        in_a_band(
            [(70, over_the_floor(0.2)[1])], 1000, MICS_M, seconds=0.2, **{"grid": PLANE} | sections
        )


@pytest.mark.parametrize("method", ["ibf", "lasso"])
def test_each_source_and_region_has_its_power_in_every_table(tmp_path, method):
    places_m, levels_db = np.array([[-0.2, -0.1, 1], [0.2, -0.5, 1]]), np.array([70, 61])
    sources = [
        (level, partial(fields.monopole, MICS_M, each))
        for level, each in zip(levels_db, places_m, strict=True)
    ]
    soundfile.write(tmp_path / "take.wav", fields.recording(sources, (1900, 2100)), 16000, "FLOAT")
    config = write_config(
        tmp_path / "config.yaml",
        input={"calibration": 1},
        array={"positions": MICS_M},
        grid=PLANE | {"x_m": span(-0.3, 0.3, 0.05), "y_m": span(-0.6, 0, 0.05)},
        spectrum={"frequencies_hz": [2000], "bands": "third-octave", "block_size": 512},
        method=method,
        regions={
            "pump/1": {"x_m": [-0.3, -0.1]},
            "Lüfter": {"x_m": [0.1, 0.3]},
            "gap": {"x_m": [-0.01, 0.01]},
        },
        holography={},
    )
    arguments = "localize", tmp_path / "take.wav", "-c", config, "-o", tmp_path / "result.h5"
    expected_db = [power_db(*each) for each in zip(levels_db, places_m, strict=True)]
    total_db = 10 * np.log10(np.sum(10 ** (np.array(expected_db) / 10)))
    found = json.loads(succeed(*arguments, "--json").stdout)
    assert found["sound_power_db"] == pytest.approx(total_db, abs=0.5)
    *regions_db, gap_db = (each["sound_power_db"] for each in found["regions"])
    assert [each["sound_power_db"] for each in found["sources"]] == pytest.approx(
        expected_db, abs=0.5
    )
    assert regions_db == pytest.approx(expected_db, abs=0.5) and gap_db is None

    header, *lines = succeed(
        "export", tmp_path / "result.h5", "--table", "power"
    ).stdout.splitlines()
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]
    assert [row["kind"] for row in rows] == ["total", *["region"] * 3, *["source"] * 2]
    exported_db = [float(row["sound_power_db"]) for row in rows if row["name"] != "gap"]
    assert exported_db == pytest.approx([total_db, *expected_db, *expected_db], abs=0.5)
    assert {row["level_units"] for row in rows} == {"dB re 1 pW"}
    if method == "ibf":
        printed = succeed(*arguments).stdout
        assert f"re 1 pW, of all sources: {found['sound_power_db']:.2f}" in printed
        assert printed.count(f"{regions_db[1]:.2f}") == 2
        succeed("report", tmp_path / "result.h5", "-o", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert f"<th>Lüfter</th><td>{regions_db[1]:.1f} dB re 1 pW" in page


def test_power_leaves_out_what_comes_from_elsewhere_and_follows_a_source_s_distance():
    places_m = np.array([[-0.2, -0.1, 0.85], [0.2, -0.5, 1.15], [1.2, 0.3, 1]])
    sources = [
        (level, partial(fields.monopole, MICS_M, each))
        for level, each in zip((70, 64, 76), places_m, strict=True)
    ]
    rows = in_a_band(sources, 1600, MICS_M, grid=PLANE, holography={}).sources
    expected_db = [power_db(70, places_m[0]), power_db(64, places_m[1])]
    assert rows["sound_power_db"] == pytest.approx(expected_db, abs=0.3)
