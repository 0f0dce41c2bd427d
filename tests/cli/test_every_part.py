"""Each method and each core dependency once. CI runs this on the lowest declared versions too."""

import h5py
import pytest
import soundfile

from sparsebeam_cli import load_result
from sparsebeam_cli.estimators.registry import METHODS
from tests.commands import succeed


def loudest_place_m(*arguments):
    succeed("localize", *arguments, "-o", "r.h5", "--jobs", 1)
    row = max(load_result("r.h5").sources, key=lambda row: row["power"])
    return pytest.approx((row["x_m"], row["y_m"]), abs=0.11)


@pytest.mark.parametrize(
    "method",
    [f"{{name: {name}}}" for name in METHODS]
    + [
        "{name: fused-lasso, mu_1: 1e-3, mu_tv: 1e-4, solver: osqp, tolerance: 0.05}",
        "{name: power-fused-lasso, solver: osqp}",
    ],
)
def test_a_method_finds_the_source(record, config, method):
    assert loudest_place_m(record(), "-c", config, "--set", f"method={method}") == (0.2, -0.1)


def test_a_compressed_recording_and_a_mesh(record, config, here):
    import hdf5plugin

    samples, rate_hz = soundfile.read(record())
    with h5py.File("take.h5", "w") as file:
        stored = file.create_dataset("time_data", data=samples, **hdf5plugin.Blosc())
        stored.attrs["sample_freq"] = rate_hz
    corners = "".join(f"v {x} {y} 0.8\n" for x in (-0.2, 0.2) for y in (-0.1, 0.3))
    (here / "panel.obj").write_text(corners + "f 1 2 3\nf 2 3 4\n")
    mesh = ["--set", "grid={kind: points, file: panel.obj}"]
    assert loudest_place_m("take.h5", "-c", config, *mesh) == (0.2, -0.1)


def test_a_result_is_drawn_and_repeated(record, config, here):
    succeed("localize", record(), "-c", config, "-o", "r.h5")
    succeed("plot", "r.h5")
    assert (here / "r.png").read_bytes().startswith(b"\x89PNG")
    assert succeed("rerun", "r.h5", "--check").stdout == "identical\n"
