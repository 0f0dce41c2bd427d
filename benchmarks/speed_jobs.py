"""Whole jobs on measured data against Acoular's CLEAN-SC, and large ones against version 0.2.0.

python -m benchmarks.speed speed_jobs, or with words such as airfoil, tv-, patch and channels.
The airfoil needs the folder that SPARSEBEAM_REAL_DATA names, and the others a checkout of version
0.2.0 in SPARSEBEAM_OLD_SOURCE. Rows that lack theirs are left out.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks import scaling
from benchmarks.timing import Comparison, run

ROOT = Path(__file__).parents[1]
AIRFOIL = Path(os.environ.get("SPARSEBEAM_REAL_DATA", ""), "acoular-airfoil").absolute()
OLD_SOURCE = os.environ.get("SPARSEBEAM_OLD_SOURCE")
TRAILING_EDGE = np.s_[:, 28:43, 10:51]  # x from -0.32 to -0.18 m, y within 0.2 m

# The first call loads the compiled code. Short calls are repeated.
_TIMED_CALL = """
import json, sys, time
from sparsebeam_cli import localize
warm_up, source, config = json.loads(sys.argv[1])
localize(*warm_up, jobs=1)
seconds = []
while sum(seconds) < 2:
    start_s = time.perf_counter()
    result = localize(source, config, jobs=1)
    seconds.append(time.perf_counter() - start_s)
print(json.dumps([min(seconds), float(result.sources["power"].sum())]))
"""


@cache
def _clean_sc():
    """Acoular's seconds and its maps; the first run fills its compile cache."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "maps.npy")
        command = (Path(__file__).with_name("acoular_airfoil.py"), AIRFOIL, output)
        environment = os.environ | {"PYTHONWARNINGS": "ignore"}
        return min(run(*command, environment=environment)[0] for _ in range(2)), np.load(output)


def airfoil(name):
    settings = {
        "array.positions": AIRFOIL / "array_56.xml",
        "input.calibration": AIRFOIL / "example_calib.xml",
        "spectrum.block_size": 1024,
        "spectrum.bands": "third-octave",
        "spectrum.frequencies_hz": [round(10 ** (number / 10)) for number in range(30, 41)],
        "method": f"{{name: {name}}}",
        "regions": "{edge: {x_m: [-0.32, -0.18], y_m: [-0.2, 0.2]}}",
    }
    command = ["localize", AIRFOIL / "example_data.h5", "-c", ROOT / "configs/airfoil.yaml"]
    command += [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, f"{repeat}.h5") for repeat in range(3)]
        ours_s = min(scaling.sparsebeam(*command, "-o", output)[0] for output in outputs)
        with h5py.File(outputs[0]) as result:
            edge = result["regions/edge"][0]
    peer_s, maps = _clean_sc()
    excess_db = 10 * np.log10(edge / maps[TRAILING_EDGE].sum(axis=(1, 2)))
    agreement = f"the trailing edge {excess_db.min():+.1f} to {excess_db.max():+.1f} dB from it"
    job = f"The airfoil, 11 third octaves, `{name}`"
    return Comparison(job, "Acoular's CLEAN-SC", ours_s, peer_s, agreement)


def one_bin(name, scene, n_mics, side):
    """From Python on one core, with the source table."""
    scenes = scaling.SCENES | {"a patch": {"sources": [scaling.PATCH], "snr_db": 20}}
    with tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            warm_up = Path(scaling.spectra(16)).rename("small.h5").absolute()
            source = Path(scaling.spectra(n_mics, scene=scenes[scene])).absolute()
        small, large = ({"grid": scaling.plane(n), "method": {"name": name}} for n in (21, side))
        call = [(str(warm_up), small), str(source), large]
        command = [sys.executable, "-c", _TIMED_CALL, json.dumps(call)]
        (ours_s, ours), (old_s, old) = (
            json.loads(subprocess.check_output(command, cwd=each)) for each in (ROOT, OLD_SOURCE)
        )
    agreement = f"the listed sources' sum {10 * np.log10(ours / old):+.2f} dB from it"
    job = f"`{name}`, one bin of {scene}, {n_mics} x {side} x {side}"
    return Comparison(job, "version 0.2.0", ours_s, old_s, agreement)


JOBS = {}
if AIRFOIL.is_dir():
    JOBS |= {
        "airfoil-ibf": partial(airfoil, "ibf"),
        "airfoil-power": partial(airfoil, "power-fused-lasso"),
        "airfoil-fused": partial(airfoil, "fused-lasso"),
    }
if OLD_SOURCE:
    JOBS |= {
        "tv-41": partial(one_bin, "tv", "points", 64, 41),
        "tv-101": partial(one_bin, "tv", "points", 64, 101),
        "patch": partial(one_bin, "fused-lasso", "a patch", 64, 200),
        "channels-640": partial(one_bin, "ibf", "points", 640, 41),
        "channels-1024": partial(one_bin, "ibf", "points", 1024, 41),
    }
