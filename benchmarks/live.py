"""How long after a frame's end its line comes: python -m benchmarks.live

Two talkers in a simulated room are piped in at the speed of the clock, as by a sound card.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import click
import numpy as np

from benchmarks.talker_scenes import RANGE_HZ, RATE_HZ, simulated, syllables
from benchmarks.talkers import CIRCLE
from tests.commands import write_config

FRAME_S, CHUNK = 0.25, 80
_LEAD_IN_S = 4  # while the program starts; these frames are not counted


def delays_s(scene, method, seconds):
    n_mics = len(scene.mics_m)
    samples = np.resize(scene.samples / abs(scene.samples).max(), (seconds * RATE_HZ, n_mics))
    with tempfile.TemporaryDirectory() as folder:
        write_config(
            config := Path(folder, "live.yaml"),
            input={"raw": {"format": "f32le", "channels": n_mics}, "sample_rate_hz": RATE_HZ},
            array={"positions": scene.mics_m.tolist()},
            grid=CIRCLE,
            spectrum={"block_size": 512, "range_hz": list(RANGE_HZ), "bands": "total"},
            method={"name": method},
        )
        command = ["-m", "sparsebeam_cli", "localize", "-", "--live", "-c", config, "-o", folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen([sys.executable, *command], **pipes) as run,
            ThreadPoolExecutor() as pool,
        ):
            lines = pool.submit(lambda: [(time.perf_counter(), each) for each in run.stdout])
            started_s = time.perf_counter()
            for stop in range(CHUNK, len(samples) + 1, CHUNK):
                time.sleep(max(started_s + stop / RATE_HZ - time.perf_counter(), 0))
                run.stdin.write(samples[stop - CHUNK : stop].astype("<f4").tobytes())
                run.stdin.flush()
            run.stdin.close()
    ends_s = np.array([json.loads(line)["time_s"] + FRAME_S / 2 for _, line in lines.result()])
    return ([at_s for at_s, _ in lines.result()] - ends_s - started_s)[ends_s > _LEAD_IN_S]


@click.command()
@click.option("--seconds", default=16, show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
def main(seconds, first_seed):
    draws = (simulated(seed, 2, syllables) for seed in count(first_seed))
    scene = next(each for each in draws if len(each.mics_m) == 8 and np.ptp(each.mics_m[:, 1]))
    print("| Method | Median, ms | 95 %, ms | Longest, ms |\n|---|---|---|---|")
    for method in ("ibf", "bbf", "srp-phat"):
        cells = 1e3 * np.percentile(delays_s(scene, method, seconds), [50, 95, 100])
        print(f"| `{method}` | {' | '.join(f'{each:.0f}' for each in cells)} |", flush=True)


if __name__ == "__main__":
    main()
