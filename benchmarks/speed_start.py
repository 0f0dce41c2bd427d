"""The whole quick start against the time that a peer takes to load."""

import tempfile
from pathlib import Path

from benchmarks.timing import Comparison, run
from sparsebeam_cli import load_result

ROOT = Path(__file__).parents[1]


def quick_start():
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.h5")
        sample = (ROOT / "sample_data/quickstart.wav", "-c", ROOT / "configs/quickstart.yaml")
        ours = ("-m", "sparsebeam_cli", "localize", *sample, "-o", output)
        seconds = [(run(*ours)[0], run("-c", "import acoular")[0]) for _ in range(5)]
        found = len(load_result(output).sources)
    if found != 3:
        raise AssertionError(f"The quick start lists {found} sources, not 3.")
    ours_s, peer_s = map(min, zip(*seconds, strict=True))
    return Comparison("The quick start", "`import acoular`", ours_s, peer_s, "3 sources listed")


JOBS = {"quick-start": quick_start}
