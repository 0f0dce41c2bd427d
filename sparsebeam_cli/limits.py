"""Sizes past which input is refused before anything is allocated. docs/reference.md lists them."""

from sparsebeam_cli.errors import InputError

MAX_CHANNELS = 1024
MAX_GRID_POINTS = 2_000_000
MAX_TRANSFER_ENTRIES = 100_000_000  # channels x grid points
MAX_BLOCK_SIZE = 2**20
MAX_SPECTRA_BYTES = 4 * 2**30  # of one frame
MAX_RESULT_BYTES = 16 * 2**30
MAX_SIMULATED_BYTES = 2 * 2**30
MAX_TRANSFER_FILE_BYTES = 2 * 2**30
MAX_CONFIG_BYTES = 2**20
MAX_TABLE_BYTES = 128 * 2**20
MAX_CHANNEL_TABLE_BYTES = 2**20  # a geometry or a calibration
MAX_WORKBOOK_BYTES = 16 * 2**20  # also of its sheets when unpacked
MAX_LOADED_BYTES = 4 * 2**30  # of a recording whose format cannot be streamed


def refuse_above(limit: int, size: float, what: str, fix: str) -> None:
    """Refuse `size` of `what` (a plural, such as "grid points") if it is past `limit`."""
    if size > limit:
        raise InputError(f"{size:,.0f} {what} are more than the limit of {limit:,}; {fix}.")
