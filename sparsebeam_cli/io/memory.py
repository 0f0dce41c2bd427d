"""Arrays that a user hands over in Python."""

import hashlib
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsebeam_cli.datatypes import Index, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5.spectra_file import checked_frequencies, checked_positions
from sparsebeam_cli.io.sources import InputMetadata, StoredSpectra


@dataclass(frozen=True, eq=False, repr=False)
class GivenSpectra:
    """Spectra from memory, in Pa rms and for the time factor exp(+j omega t), as `rfft` gives it.

    Give `snapshots` (F, M, L), or else `csm` (F, M, M), the mean of X_i conj(X_j) over
    `n_snapshots` blocks. With a single frequency the first axis may be left out.
    """

    frequency_hz: ArrayLike
    snapshots: ArrayLike | None = None
    _: KW_ONLY
    csm: ArrayLike | None = None
    n_snapshots: int | None = None
    positions_m: ArrayLike | None = None  # (M, 3), unless the config has them
    bin_width_hz: float | None = None

    def __post_init__(self) -> None:
        self.stored()  # refuses the arrays where they are given

    def __repr__(self) -> str:
        stored = self.stored()
        counts = len(stored.frequency_hz), stored.n_channels, stored.n_snapshots
        return "<Spectra: frequencies {}, microphones {}, snapshots {}>".format(*counts)

    def stored(self, name: str = "the spectra") -> StoredSpectra:
        given_hz = numbers(self.frequency_hz, "frequency_hz", float)
        frequency_hz = checked_frequencies(given_hz, "frequency_hz", name)
        whole = numbered_spectra(self.snapshots, self.csm, self.n_snapshots)
        n_bins, n_mics = whole.channel_power.shape
        if n_bins != len(frequency_hz):
            raise InputError(
                f"There are {len(frequency_hz)} frequencies, but spectra for {n_bins}; give "
                "snapshots as (frequencies, microphones, snapshots), or a CSM for each frequency."
            )
        width_hz, order = self.bin_width_hz, np.argsort(frequency_hz)
        if width_hz is not None and not numbers(width_hz, "bin_width_hz", float) > 0:
            raise InputError(f"bin_width_hz is {width_hz}; give a positive number.")
        positions_m = self.positions_m
        if positions_m is not None:
            positions_m = numbers(positions_m, "positions_m", float)
        whole = replace(whole, frequency_hz=frequency_hz, bin_width_hz=width_hz)

        def read(bins: Index) -> Spectra:
            return whole.select(order[bins])

        metadata = InputMetadata("spectra", "Pa", checked_positions(positions_m, n_mics, name))
        return StoredSpectra(
            name, frequency_hz[order], n_mics, whole.n_snapshots, metadata, read, width_hz
        )

    def sha256(self) -> str:
        given = (np.ascontiguousarray(each) for each in vars(self).values() if each is not None)
        return hashlib.sha256(b"".join(each.tobytes() for each in given)).hexdigest()


def numbers(given: Any, name: str, dtype: type = complex) -> NDArray[Any]:
    """As an array, refused unless it holds finite numbers."""
    try:
        values = np.asarray(np.ma.filled(given, np.nan) if np.ma.is_masked(given) else given)
        values = values.astype(dtype, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        kind = {complex: "numbers", float: "real numbers", int: "whole numbers"}[dtype]
        raise InputError(f"{name} is no array of {kind}; give a dense NumPy array.") from None
    if not np.isfinite(values).all():
        index = ", ".join(map(str, np.argwhere(~np.isfinite(np.atleast_1d(values)))[0]))
        raise InputError(f"{name}[{index}] is NaN or infinite; leave out what is missing.")
    return values


def numbered_spectra(snapshots: Any, csm: Any, n_snapshots: Any) -> Spectra:
    """At the "frequencies" 1 to F. Arrays without that axis are one bin."""
    if (snapshots is None) == (csm is None):
        raise InputError("Give either snapshots, or csm and n_snapshots.")
    if csm is None:
        values = numbers(snapshots, "snapshots")
        if not (1 <= values.ndim <= 3 and values.size):
            raise InputError(
                f"snapshots has the shape {values.shape}; give (microphones, snapshots), "
                "or (frequencies, microphones, snapshots)."
            )
        values = np.array(values[:, None] if values.ndim == 1 else values, copy=None, ndmin=3)
        if n_snapshots not in (None, values.shape[2]):
            raise InputError(f"n_snapshots is not the {values.shape[2]} given; leave it out.")
        return Spectra(np.arange(len(values)) + 1.0, values.shape[2], values)
    values = numbers(csm, "csm")
    if not (values.ndim in (2, 3) and values.size and values.shape[-1] == values.shape[-2]):
        raise InputError(
            f"csm has the shape {values.shape}; give (microphones, microphones), "
            "or (frequencies, microphones, microphones)."
        )
    if not (isinstance(n_snapshots, int | float | np.number) and 1 <= n_snapshots < np.inf):
        raise InputError(
            f"n_snapshots is {n_snapshots}; give the number of blocks that the CSM averages."
        )
    if values.any() and not np.einsum("...ii->...i", values).any():
        raise InputError("The diagonal of csm is zero; keep it, and use remove_diagonal instead.")
    values = np.array(values, copy=None, ndmin=3)
    return Spectra(np.arange(len(values)) + 1.0, round(float(n_snapshots)), stored_csm=values)
