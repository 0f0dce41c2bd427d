"""How time and memory grow, through the command: python -m benchmarks.scaling [PART...]

Parts: files, duration, frames, cores, sizes, methods, extended, measured, commands, compilation,
kernels. `measured` needs the folder that SPARSEBEAM_REAL_DATA names.
"""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import speed_inputs
from benchmarks.timing import compile_to_bytecode, run, timed
from sparsebeam_cli import localize
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.pipeline.workers import one_blas_thread
from sparsebeam_cli.spectra.frames import _add_products
from tests.truth import SPEED_M_S, delayed, ring, spiral

POINTS = [
    {"x_m": -0.213, "y_m": 0.117, "z_m": 1, "level_db": 70},
    {"x_m": 0.068, "y_m": -0.141, "z_m": 1, "level_db": 63},
    {"x_m": 0.311, "y_m": 0.262, "z_m": 1, "level_db": 56},
]
LINE = {"x_m": {"start": -0.25, "stop": 0.25, "step": 0.01}, "y_m": 0.1, "z_m": 1, "level_db": 50}
PATCH = LINE | {
    "x_m": {"start": -0.15, "stop": 0.15, "step": 0.02},
    "y_m": {"start": 0, "stop": 0.2, "step": 0.02},
    "coherent": False,
}
ITERATIVE = ("ibf", "clean-sc", "cmf", "power-fused-lasso", "lasso", "fused-lasso")
SCENES = {
    "points": {"sources": POINTS, "snr_db": 20},
    "line": {"sources": [LINE | {"coherent": False}], "snr_db": 20},
    "noise": {"noise_db": 50},
}


def sparsebeam(*arguments, **options):
    """Seconds and megabytes."""
    return run("-m", "sparsebeam_cli", *arguments, **options)


def row(*cells):
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|")
    sys.stdout.flush()


def write(name, **content):
    Path(name).write_text(json.dumps(content))
    return name


def plane(side=41):
    span = {"start": -0.5, "stop": 0.5, "step": 1 / (side - 1)}
    return {"x_m": span, "y_m": span, "z_m": 1}


def spectra(mics=64, bins=1, scene=SCENES["points"]):
    frequencies = {"frequencies_hz": (2000 + 10.0 * np.arange(bins)).tolist(), "snapshots": 200}
    array = {"positions": spiral(mics).tolist()}
    write("scene.yaml", array=array, spectra=frequencies, **scene)
    sparsebeam("simulate", "scene.yaml", "-o", "spectra.h5")
    return "spectra.h5"


def files():
    row("Files of 64 channels x 2 s", "Seconds", "MB")
    speed_inputs.write_recording(Path("take.wav"), 2)
    bands = {"range_hz": [2000, 3150], "bands": "third-octave"}
    array = {"positions": speed_inputs.MICS_M.tolist()}
    write("c.yaml", array=array, grid=plane(), spectrum=bands, method="cbf")
    for count in (50, 500):
        Path(str(count)).mkdir()
        for index in range(count):
            os.link("take.wav", f"{count}/{index}.wav")
        row(count, *sparsebeam("localize", count, "-c", "c.yaml", "-o", f"results-{count}"))


def frames():
    row("Minutes of 8 channels in 0.25 s frames", "Method", "Seconds", "MB")
    mics_m, rng = ring(), np.random.default_rng(0)
    minute = delayed(rng.normal(0, 0.1, 60 * 16000), -mics_m[:, 1] / SPEED_M_S, 16000)
    minute += rng.normal(0, 0.01, minute.shape)
    band = {"block_size": 512, "range_hz": [500, 3500], "bands": "total", "frame_s": 0.25}
    grid = {"azimuth_deg": {"start": 0, "stop": 358, "step": 2}}
    write("c.yaml", array={"positions": mics_m.tolist()}, grid=grid, spectrum=band)
    for minutes in (1, 60):
        with soundfile.SoundFile("talk.wav", "w", 16000, len(mics_m), "PCM_16") as file:
            for _ in range(minutes):
                file.write(minute)
        for method in ("srp-phat", "bbf"):
            chosen = ("--set", f"method={method}")
            row(minutes, method, *sparsebeam("localize", "talk.wav", "-c", "c.yaml", *chosen))


def cores():
    row("Method", "Bins", "One core, s", "Two cores, s", "Gain", "Two runs side by side, s each")
    write("c.yaml", grid=plane())
    for method, bins in (("ibf", 400), ("fused-lasso", 150)):
        command = ("localize", spectra(bins=bins), "-c", "c.yaml", "--set", f"method={method}")
        one_s, two_s = (sparsebeam(*command, "--jobs", jobs)[0] for jobs in (1, 2))
        with ThreadPoolExecutor(2) as both:
            runs = [both.submit(sparsebeam, *command, "-o", f"{each}.h5") for each in "ab"]
        row(method, bins, one_s, two_s, one_s / two_s, max(each.result()[0] for each in runs))


def sizes():
    methods = ("cbf", "ibf", "fused-lasso", "power-fused-lasso")
    row("Microphones", "Points", "Bins", *(f"`{each}`, s (MB)" for each in methods))
    growing = [(mics, 41, 1) for mics in (4, 16, 64, 256)]
    growing += [(64, side, 1) for side in (10, 101, 200)] + [(64, 41, bins) for bins in (10, 100)]
    for mics, side, bins in growing:
        command = ("localize", spectra(mics, bins), "-c", write("c.yaml", grid=plane(side)))
        costs = [sparsebeam(*command, "--set", f"method={each}") for each in methods]
        row(mics, side**2, bins, *(f"{seconds:.2f} ({mb:.0f})" for seconds, mb in costs))


def methods():
    row("Method, ms a bin from Python", *SCENES)
    inputs = [Path(spectra(bins=4, scene=SCENES[each])).rename(f"{each}.h5") for each in SCENES]
    for name in METHODS:
        own = {"weights": [1.0] * 41**2} if name == "weighted-lasso" else {}
        config = {"grid": plane(), "method": {"name": name, **own}}
        seconds = [timed(partial(localize, each, config, jobs=1), 1)[0] for each in inputs]
        row(f"`{name}`", *(round(each / 4 * 1e3) for each in seconds))


def seconds_of_each(source, config, *overrides):
    """A call for each of `ITERATIVE`, on one core."""
    for name in ITERATIVE:
        start_s = time.perf_counter()
        localize(source, config, overrides=[*overrides, f"method={name}"], jobs=1)
        yield time.perf_counter() - start_s


def extended():
    row("Microphones", "Points", *(f"`{each}`, s" for each in ITERATIVE))
    list(seconds_of_each(spectra(), {"grid": plane(11)}))  # loads them
    for mics, side in ((4, 200), (64, 41), (64, 101), (64, 200), (256, 41), (256, 101)):
        source = spectra(mics, scene={"sources": [PATCH], "snr_db": 20})
        row(mics, side**2, *seconds_of_each(source, {"grid": plane(side)}))


def measured():
    row("Airfoil, Hz", *(f"`{each}`, s" for each in ITERATIVE))
    folder = Path(os.environ["SPARSEBEAM_REAL_DATA"], "acoular-airfoil")
    job = (
        folder / "example_data.h5",
        Path(__file__).parents[1] / "configs/airfoil.yaml",
        f"array.positions={folder / 'array_56.xml'}",
        f"input.calibration={folder / 'example_calib.xml'}",
    )
    list(seconds_of_each(*job))  # loads them
    for frequency_hz in (1200, 2000, 4000, 8000):
        row(frequency_hz, *seconds_of_each(*job, f"spectrum.frequencies_hz=[{frequency_hz}]"))


def commands():
    row("Command", "Seconds", "MB")
    root = Path(__file__).parents[1]
    sample = (root / "sample_data/quickstart.wav", "-c", root / "configs/quickstart.yaml")
    for command in [
        ("--help",),
        ("localize", *sample, "-o", "r.h5"),
        ("csm", *sample, "-o", "s.h5"),
        ("info", sample[0]),
        ("init", sample[0]),
        ("simulate", root / "configs/quickstart-scene.yaml", "-o", "t.wav"),
        ("rerun", "r.h5", "--check"),
        ("plot", "r.h5"),
        ("report", "r.h5", "-o", "r.html"),
        ("export", "r.h5"),
        ("compare", *sample, "--methods", "cbf,clean-sc,ibf"),
    ]:
        row(f"`{command[0]}`", *min(sparsebeam(*command) for _ in range(3)))


def compilation():
    row("Method", "First run, s", "Second run, s")
    command = ("localize", spectra(), "-c", write("c.yaml", grid=plane()))
    for method in ("fused-lasso", "power-fused-lasso"):
        empty = os.environ | {"NUMBA_CACHE_DIR": str(Path(f"cache-{method}").absolute())}
        chosen = ("--set", f"method={method}")
        row(method, *(sparsebeam(*command, *chosen, environment=empty)[0] for _ in range(2)))


def kernels():
    row("Kernel, one core", "GFLOP/s")
    with one_blas_thread():
        for name, kind in (("cgemm", np.complex64), ("zgemm", np.complex128)):
            square = np.ones((1024, 1024), kind)
            row(name, 8 * 1024**3 / timed(partial(np.matmul, square, square))[0] / 1e9)
        bins, count, mics = 4, 250, 64
        parts = np.random.default_rng(0).random((bins, 2, count, mics), np.float32)
        add = partial(_add_products, np.zeros((1, bins, mics, mics)), parts, bins, 0)
        row("CSM sums", 4 * bins * count * mics**2 / timed(add, 101)[0] / 1e9)


PARTS = {
    "files": files,
    "duration": speed_inputs.growth,
    "frames": frames,
    "cores": cores,
    "sizes": sizes,
    "methods": methods,
    "extended": extended,
    "measured": measured,
    "commands": commands,
    "compilation": compilation,
    "kernels": kernels,
}

if __name__ == "__main__":
    compile_to_bytecode()
    start = Path.cwd()
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            PARTS[part]()
            os.chdir(start)
        print()
