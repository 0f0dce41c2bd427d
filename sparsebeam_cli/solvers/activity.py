"""How much has been solved, by this process and those forked from it, for a progress display.

Nothing else may depend on the counts: two workers that count at once can lose one.
"""

import mmap

_COUNTS = memoryview(mmap.mmap(-1, 16)).cast("Q")  # in memory that a fork shares


def count_step() -> None:
    """For the outer loop of a solver that can run for seconds."""
    _COUNTS[0] += 1


def count_bins(count: int) -> None:
    _COUNTS[1] += count


def steps_done() -> int:
    return _COUNTS[0]


def bins_done() -> int:
    return _COUNTS[1]
