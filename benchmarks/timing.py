"""What every speed job returns, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple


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
