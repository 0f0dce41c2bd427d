import shutil

import pytest
from PIL import Image

from tests.commands import refusal, spawn, succeed
from tests.views.results import CIRCLE, PLANE, write_result


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 4)).save("photo.png")
    return write_result(tmp_path / "run.result.h5", PLANE, [(0, 0, {"x_m": 0, "y_m": 0.5}, 60)])


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("new/a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_a_figure_replaces_its_earlier_self_byte_for_byte(result, tmp_path, name, start):
    succeed("plot", result, "-o", name)
    first = (tmp_path / name).read_bytes()
    succeed("plot", result, "-o", name)
    assert first.startswith(start)
    assert (tmp_path / name).read_bytes() == first


@pytest.mark.parametrize(("command", "suffix"), [("plot", ".png"), ("report", ".html")])
def test_a_users_file_of_the_default_name_is_kept(result, command, suffix):
    theirs = shutil.copy("photo.png", result.with_suffix(suffix))
    before = theirs.read_bytes()
    assert "--force" in refusal(command, result)
    assert theirs.read_bytes() == before
    succeed(command, result, "--force")
    succeed(command, result)
    assert theirs.read_bytes() != before


@pytest.mark.parametrize("command", ["plot", "report", "export"])
def test_the_result_is_never_replaced(result, tmp_path, command):
    (tmp_path / "link.png").symlink_to(result)
    before = result.read_bytes()
    assert "is an input" in refusal(command, result, "-o", "link.png", "--force")
    assert result.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o a.jpg", ".png, .svg or .pdf"),
        ("--band 4000", "no map at 4000 Hz; choose from 1000 Hz"),
        ("--band 1k", "give a number"),
        ("--time nan", "give a number"),
        ("--top-db inf", "decibels"),
        ("--kind time", "spectrum.frame_s"),
        ("--kind regions", "no regions"),
        ("--kind holography", "no holography"),
        ("--photo photo.png", "--photo-extent"),
        ("--photo none.png --photo-extent -1 1 0 1", "no photo none.png"),
        ("--photo run.result.h5 --photo-extent -1 1 0 1", "JPEG or PNG"),
        ("--photo photo.png --photo-extent 1 1 0 1", "no area"),
        ("--photo photo.png --photo-extent 5 6 0 1", "beside the grid"),
        ("--photo photo.png --photo-extent -1 1 0 1 -o photo.png --force", "is an input"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(result, tmp_path, options, cause):
    assert cause in refusal("plot", result, *options.split())
    assert sorted(each.name for each in tmp_path.iterdir()) == ["photo.png", "run.result.h5"]


@pytest.mark.parametrize("command", ["plot", "report"])
def test_other_files_and_grids_are_refused(result, tmp_path, command):
    assert "no file" in refusal(command, "none.h5")
    assert "not a sparsebeam result" in refusal(command, "photo.png", "-o", "other.png")
    circle = write_result(tmp_path / "circle.h5", CIRCLE)
    photo = ["--photo", "photo.png", "--photo-extent", 0, 1, 0, 1]
    assert "two axes" in refusal(command, circle, *photo)


def test_a_users_matplotlibrc_changes_nothing(result, tmp_path):
    succeed("plot", result, "-o", "plain.png")
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfont.size: 30\nsavefig.bbox: tight")
    assert spawn("plot", result, "-o", "styled.png").returncode == 0
    assert (tmp_path / "styled.png").read_bytes() == (tmp_path / "plain.png").read_bytes()
