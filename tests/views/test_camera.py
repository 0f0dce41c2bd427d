"""Photos and movies. Pixels are worked out here from the pinhole's geometry."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.commands import refusal, succeed
from tests.views.results import CIRCLE, PLANE, steps, write_result

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")

GREEN = (0, 160, 0)
SQUARE_M = np.array([[0.1, 0.1, 0], [-0.1, 0.1, 0], [-0.1, -0.1, 0], [0.1, -0.1, 0]])
ACROSS = steps(-1, 1, 0.05)
DOME = {"azimuth_deg": steps(0, 355, 5), "elevation_deg": steps(0, 90, 5)}
FRONT = {"azimuth_deg": steps(-40, 60, 2), "elevation_deg": steps(-30, 40, 2)}
FRONT_RAY = np.tan(np.radians(20)), np.tan(np.radians(10)) / np.cos(np.radians(20))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (400, 300), GREEN).save("photo.png")


def photo_in(picture, colour=GREEN):
    """The part of a figure that the photo fills, (X, Y, 3)."""
    pixels = np.asarray(picture.convert("RGB"), float).swapaxes(0, 1)
    is_photo = (abs(pixels - colour) < 12).all(axis=2)
    x, y = (np.flatnonzero(is_photo.sum(axis=axis) > 100) for axis in (1, 0))
    return pixels[x[0] : x[-1] + 1, y[0] : y[-1] + 1]


def red_spot(photo):
    """As shares of the width from the left, and of the height from the top."""
    return (np.argwhere(photo[..., 0] > photo[..., 1] + 60).mean(axis=0) + 0.5) / photo.shape[:2]


@pytest.mark.parametrize(
    ("grid", "mics_m", "place", "right", "up"),
    [
        ({"x_m": ACROSS, "y_m": ACROSS, "z_m": 2}, SQUARE_M, {"x_m": 0.62, "y_m": 0.4}, -0.31, 0.2),
        (
            {"x_m": ACROSS, "y_m": ACROSS, "z_m": -1},
            SQUARE_M + np.array([0.2, -0.1, 1]),
            {"x_m": 0.62, "y_m": 0.4},
            0.21,
            0.25,
        ),
        ({"x_m": ACROSS, "y_m": 2, "z_m": ACROSS}, SQUARE_M, {"x_m": 0.6, "z_m": -0.4}, 0.3, -0.2),
        (DOME, SQUARE_M, {"azimuth_deg": 90, "elevation_deg": 72}, 0, np.tan(np.radians(18))),
        (
            FRONT,
            SQUARE_M[:, ::-1],
            {"azimuth_deg": 20, "elevation_deg": 10},
            -FRONT_RAY[0],
            FRONT_RAY[1],
        ),
    ],
    ids=["along +z", "along -z", "along +y", "directions above", "directions ahead"],
)
def test_a_source_lands_on_its_pixel(grid, mics_m, place, right, up):
    write_result("r.h5", grid, [(0, 0, place, 60)], mics_m=mics_m)
    succeed("plot", "r.h5", "--photo", "photo.png", "--fov-deg", 70, "--no-marks")
    focal_px = 200 / np.tan(np.radians(35))
    expected = 200 + focal_px * right, 150 - focal_px * up
    assert red_spot(photo_in(Image.open("r.png"))) * (400, 300) == pytest.approx(expected, abs=2)


def test_a_beams_map_of_directions_lands_there_too_and_fades_out():
    azimuth_deg, elevation_deg = np.mgrid[-40:61:2, -30:41:2]
    power = np.exp(-((azimuth_deg - 20) ** 2 + (elevation_deg - 10) ** 2) / 20).reshape(1, 1, -1)
    write_result("r.h5", FRONT, power=power, method="cbf", mics_m=SQUARE_M[:, ::-1])
    succeed("plot", "r.h5", "--photo", "photo.png", "--fov-deg", 90)
    photo = photo_in(Image.open("r.png"))
    expected = 0.5 - FRONT_RAY[0] / 2, 0.5 - FRONT_RAY[1] / 1.5
    assert red_spot(photo) == pytest.approx(expected, abs=0.005)
    assert (photo[len(photo) // 2 : -3, 3:-3] == GREEN).all()


def test_a_16_bit_photo_keeps_its_grey():
    Image.fromarray(np.full((30, 40), 100 * 257, np.uint16)).save("deep.png")
    write_result("r.h5", PLANE)
    succeed("plot", "r.h5", "--photo", "deep.png", "--fov-deg", 60)
    assert np.median(photo_in(Image.open("r.png"), 100)) == 100


@pytest.fixture
def passing():
    """A source that moves right and falls by 10 dB, after a pause."""
    lit = [(0, 0, {"x_m": -0.5, "y_m": 0.2}, 70), (2, 0, {"x_m": 0.5, "y_m": 0.2}, 60)]
    return write_result("r.h5", PLANE | {"z_m": -1}, lit, n_frames=3, mics_m=SQUARE_M)


def test_a_gif_has_a_picture_for_each_frame_on_one_scale(passing, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for _ in range(2):  # it replaces its earlier self
        succeed("plot", passing, "-o", "a.gif", "--photo", "photo.png", "--fov-deg", 90)
    frames = [
        (photo_in(f), f.info["duration"]) for f in ImageSequence.Iterator(Image.open("a.gif"))
    ]
    (first, pause, last), lengths_ms = zip(*frames, strict=True)
    assert lengths_ms == (500, 500, 500)
    assert red_spot(first) == pytest.approx((0.25, 0.5 - 0.2 / 1.5), abs=0.01)
    at = tuple(np.multiply(last.shape[:2], (0.75, 0.5 - 0.2 / 1.5)).astype(int))
    assert pause[at] == pytest.approx(GREEN, abs=12)
    assert last[at][1] > 220  # half way down the scale is a light green; its top is a dark red
    assert "needs ffmpeg" in refusal("plot", passing, "-o", "a.mp4")


@needs_ffmpeg
def test_an_mp4_lies_over_the_video_at_each_frames_time(passing):
    """The video's ten pictures a second get darker by 10 each."""
    greys = [Image.new("RGB", (64, 48), (200 - 10 * index,) * 3) for index in range(15)]
    for name, count in (("whole.gif", 15), ("short.gif", 10)):
        greys[0].save(name, save_all=True, append_images=greys[1:count], duration=100)
    for _ in range(2):
        succeed("plot", passing, "-o", "a.mp4", "--video", "whole.gif", "--fov-deg", 90)
    subprocess.run(["ffmpeg", "-v", "error", "-i", "a.mp4", "%d.png"], check=True)
    pictures = [np.asarray(Image.open(f"{index}.png")) for index in (1, 2, 3)]
    shown = [np.median(each[(each > 50) & (each < 230)]) for each in pictures]
    assert shown == pytest.approx([180, 130, 80], abs=4)  # at 0.25, 0.75 and 1.25 s
    for video, cause in (("short.gif", "ends before the frame at 1.25 s"), (passing, "as a video")):
        assert cause in refusal("plot", passing, "-o", "b.mp4", "--video", video, "--fov-deg", 90)
    options = "-o", "whole.gif", "--force", "--video", "whole.gif", "--fov-deg", 90
    assert "is an input" in refusal("plot", passing, *options)


@pytest.mark.parametrize(
    ("grid", "options", "cause"),
    [
        (PLANE, "-o a.gif", "single frame"),
        (PLANE, "--video photo.png --fov-deg 60", "under a movie"),
        (PLANE, "--fov-deg 60", "name it with --photo"),
        (PLANE, "--photo photo.png --fov-deg nan", "between 0 and 180"),
        (PLANE | {"z_m": 0}, "--photo photo.png --fov-deg 60", "edge on"),
        (PLANE | {"x_m": steps(5, 6, 0.1)}, "--photo photo.png --fov-deg 60", "beside the grid"),
        (CIRCLE, "--photo photo.png --fov-deg 60", "two axes"),
    ],
)
def test_refusals_write_nothing(tmp_path, grid, options, cause):
    assert cause in refusal("plot", write_result("r.h5", grid), *options.split())
    assert sorted(each.name for each in tmp_path.iterdir()) == ["photo.png", "r.h5"]
