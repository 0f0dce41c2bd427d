"""What every speed job returns, and how it is timed."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

# A process inherits its parent's peak memory, so a small one stands between.
_LAUNCHER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Comparison(NamedTuple):
    job: str
    peer: str
    ours_s: float
    peer_s: float
    agreement: str  # what was checked, with the measured figure; raise if the answers differ


def timed(function: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """Median seconds of a call and its result, after one call that warms the caches."""
    result = function()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def compile_to_bytecode():
    """As pip has done for the peers. An editable install may never get to it."""
    compileall.compile_dir(Path(__file__).parents[1] / "sparsebeam_cli", quiet=1)


def run(*arguments, environment=os.environ):
    """Wall seconds of a Python command, and the peak megabytes of its largest process."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    kilobytes = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return time.perf_counter() - start, int(kilobytes) / 1000
