"""Small calls from Python, in processor time: python -m benchmarks.speed_python"""

import logging
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import sparsebeam_cli
from tests.truth import SPEED_M_S, gaussian, line

FREQUENCY_HZ = SPEED_M_S / 0.2
COLUMNS = np.exp(1j * np.pi * np.outer(np.arange(8), np.sin(np.radians(np.arange(-90, 91)))))
CONFIG = {
    "array": {"positions": line(8).tolist()},
    "grid": {"angle_deg": {"start": -90, "stop": 90, "step": 1}},
    "spectrum": {"frequencies_hz": [FREQUENCY_HZ]},
    "method": {"name": "cbf"},
}


def snapshots(seed):
    """Two sources on 8 microphones, 20 snapshots, 20 dB SNR."""
    rng = np.random.default_rng(seed)
    cells = rng.integers([30, 100], [80, 150])
    return COLUMNS[:, cells] @ gaussian(rng, 2, 20) + 0.1 * gaussian(rng, 8, 20)


def report(job, call, inputs):
    call(inputs[0])
    started_s = time.process_time()
    for each in inputs:
        call(each)
    print(f"| {job} | {1e3 * (time.process_time() - started_s) / len(inputs):.2f} ms |")


def main():
    logging.disable()
    localize, data = sparsebeam_cli.localize, [snapshots(seed) for seed in range(1000)]
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder, "spectra.h5"), "w") as file:
            file["frequency_hz"], file["snapshots"] = [FREQUENCY_HZ], data[0][None]
        report(
            "`localize`, `cbf`, a spectra file", lambda each: localize(each, CONFIG), [path] * 200
        )
    samples = np.random.default_rng(0).standard_normal((2688, 1)) * np.ones(8)
    samples += 0.1 * np.random.default_rng(1).standard_normal(samples.shape)
    keys = CONFIG | {"input": {"sample_rate_hz": 16000}}
    keys["spectrum"] = keys["spectrum"] | {"block_size": 256}
    report("`localize`, `cbf`, samples", lambda each: localize(each, keys), [samples] * 200)
    if hasattr(sparsebeam_cli, "solve"):  # the first two rows also run on 0.2.0
        from sparsebeam_cli import Spectra, solve

        report(
            "`localize`, `cbf`, `Spectra`",
            lambda each: localize(Spectra(FREQUENCY_HZ, each), CONFIG),
            data[:200],
        )
        report("`solve`, `cbf`", lambda each: solve(COLUMNS, each, method="cbf"), data)
        report("`solve`, the default", lambda each: solve(COLUMNS, each), data)


if __name__ == "__main__":
    main()
