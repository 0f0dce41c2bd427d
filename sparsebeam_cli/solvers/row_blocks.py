"""Work on a large matrix a few rows at a time."""

from collections.abc import Iterator

_ENTRIES = 2**18


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of the rows of a matrix that is too large to hold at once."""
    step = max(1, _ENTRIES // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))
