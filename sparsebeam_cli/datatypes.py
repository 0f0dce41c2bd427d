"""The few frozen types that data passes through.

Axes: T frames, F frequencies, M microphones, N grid points, L snapshots, R columns of a CSM
factor, K chosen grid points ("cells"), E edges.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.floating[Any]]
Complex = NDArray[np.complexfloating[Any, Any]]
Index = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


class Leakage(NamedTuple):
    """What the window moves between the bins of a frame. Each is (F,)."""

    tone_hz: Real  # of the tone that fills the bin; NaN if none does
    tone_share: Real  # how much of that tone's power the bin holds
    power: Real  # that a mean channel gets from tones, and from far louder bins


class Onsets(NamedTuple):
    """A bounded choice of a frame's blocks, which shows what its CSM averages away."""

    snapshots: Complex  # (F, M, T), of the blocks in which most sound sets in
    novelty: Real  # (F, T), the share of their power that the blocks before do not account for
    lulls: Complex  # (F, M, L), the snapshots of quiet blocks, from all parts of the frame
    left: Real  # (F,), the frame's power over that just before it; infinite for the first

    def select(self, bins: slice | Index) -> "Onsets":
        return Onsets(self.snapshots[bins], self.novelty[bins], self.lulls[bins], self.left[bins])


@dataclass(frozen=True, eq=False)
class Spectra:
    """The bins of one frame, as snapshots or as CSMs: exactly one of the two is stored."""

    frequency_hz: Real  # (F,), ascending
    n_snapshots: int
    snapshots: Complex | None = None  # (F, M, L), Pa rms
    stored_csm: Complex | None = None  # (F, M, M), Pa^2
    time_s: float = 0.0  # the frame's centre
    bin_width_hz: float | None = None  # unknown for a user's own spectra
    # Overlapping blocks and a window's leakage make snapshots and bins worth less than one each.
    snapshot_worth: float = 1.0
    bin_worth: float = 1.0
    phase_csm: Complex | None = None  # (F, M, M), of the blocks' phases alone, where asked for
    leakage: Leakage | None = None  # of a recording's window
    onsets: Onsets | None = None  # of a recording, where asked for
    chance: "Spectra | None" = None  # other sound, which a reference channel lets in by chance

    @cached_property
    def csm(self) -> Complex:
        """mean(X_i conj(X_j)), (F, M, M), Pa^2."""
        if self.stored_csm is not None:
            return self.stored_csm
        assert self.snapshots is not None
        return self.snapshots @ self.snapshots.conj().mT / self.n_snapshots

    @cached_property
    def channel_power(self) -> Real:
        """The CSM's diagonal, (F, M), Pa^2."""
        if self.snapshots is None:
            return np.diagonal(self.csm, axis1=1, axis2=2).real
        return np.vecdot(self.snapshots, self.snapshots).real / self.n_snapshots

    @cached_property
    def factor(self) -> Complex:
        """Y with CSM = Y Y^H, (F, M, R), R <= M. One snapshot is its own factor, phase and all."""
        if self.snapshots is not None and self.n_snapshots <= self.snapshots.shape[1]:
            return self.snapshots / np.sqrt(self.n_snapshots)
        values, vectors = np.linalg.eigh(self.csm)
        strongest_first = slice(None, -self.n_snapshots - 1, -1)
        return (vectors * np.sqrt(values.clip(min=0))[:, None, :])[..., strongest_first]

    @property
    def sounding(self) -> Index:
        """The bins that are not silent."""
        return np.flatnonzero(self.channel_power.mean(axis=1) > np.finfo(float).tiny ** 0.5)

    @property
    def n_independent(self) -> float:
        """The number of independent snapshots that the CSM's scatter corresponds to."""
        return max(1.0, self.n_snapshots * self.snapshot_worth)

    @property
    def n_independent_bins(self) -> float:
        """The same for the bins: a window correlates neighbours, but not those further apart."""
        span = 1 + np.ptp(self.frequency_hz) / self.bin_width_hz if self.bin_width_hz else np.inf
        return float(min(len(self.frequency_hz), max(1, span * self.bin_worth)))

    def select(self, bins: slice | Index) -> Self:
        return replace(
            self,
            frequency_hz=self.frequency_hz[bins],
            snapshots=None if self.snapshots is None else self.snapshots[bins],
            stored_csm=None if self.stored_csm is None else self.stored_csm[bins],
            phase_csm=None if self.phase_csm is None else self.phase_csm[bins],
            chance=self.chance and self.chance.select(bins),
            leakage=self.leakage and Leakage(*(each[bins] for each in self.leakage)),
            onsets=self.onsets and self.onsets.select(bins),
        )


@dataclass(frozen=True, eq=False)
class Band:
    """The bins that are summed into one map."""

    centre_hz: float
    lower_hz: float
    upper_hz: float
    bins: slice  # into the chosen frequencies
    shares: Real  # of each of those bins' power that falls in the band


# sparse: power stands where the sources are. beam: it is smeared by a point-spread function.
# pseudo: peaks mark the sources, but their height is no level.
MapKind = Literal["sparse", "beam", "pseudo"]
GridKind = Literal["positions", "directions", "broadside", "points"]


def unit_vectors(azimuth_deg: Real, elevation_deg: Real) -> Real:
    """(..., 3), with azimuth from +x towards +y, and elevation towards +z."""
    azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


@dataclass(frozen=True, eq=False)
class Grid:
    """Candidate sources and which of them are neighbours. N runs over `axes` in C order."""

    kind: GridKind
    axes: dict[str, Real]  # the axes that were given as ranges; {"point": ...} for a point list
    coordinates: dict[str, Real]  # each (N,), fixed ones too: x_m y_m z_m, azimuth_deg ...
    edges: Index  # (E, 2), each pair once
    cell_size: Real  # (N,), length, area, volume or solid angle, scaled to mean 1
    wraps: bool = False  # azimuth covers the full circle
    array_frame: Real | None = None  # broadside only: (2, 3), along the array and normal to it

    @property
    def size(self) -> int:
        return len(self.cell_size)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes.values())

    @property
    def plane_waves(self) -> bool:
        is_listed = self.kind == "points" and "azimuth_deg" in self.coordinates
        return is_listed or self.kind in ("directions", "broadside")

    @cached_property
    def points(self) -> Real:
        """(N, 3): positions in metres, or unit vectors that point at the sources."""
        return self.points_at(self.coordinates)

    def points_at(self, coordinates: Mapping[str, Real]) -> Real:
        """Like `points`, for any values of `coordinates`, on the grid or off it."""
        if self.array_frame is not None:
            angle = np.radians(coordinates["angle_deg"])
            return np.stack([np.sin(angle), np.cos(angle)], axis=-1) @ self.array_frame
        if self.plane_waves:
            return unit_vectors(coordinates["azimuth_deg"], coordinates["elevation_deg"])
        names = self.coordinates if self.kind == "points" else ("x_m", "y_m", "z_m")
        values = [coordinates[name] for name in names]  # a measured grid may have fewer than three
        return np.stack(values + [0 * values[0]] * (3 - len(values)), axis=-1)


@dataclass(frozen=True, eq=False)
class RowField:
    """A source factor X, stored by its non-zero rows: the sources' CSM at the reference is X X^H.

    Where the data is one snapshot, R = 1 and the column is the complex amplitude.
    """

    cells: Index  # (K,), ascending
    rows: Complex  # (K, R), Pa rms at the reference


@dataclass(frozen=True, eq=False)
class FilterField:
    """A dense source factor, stored by its filter: X = gains[:, None] * (A^H mixer Y).

    A is `Propagation.transfer` and Y is `Spectra.factor`.
    """

    gains: Real  # (N,)
    mixer: Complex | None = None  # (M, M); None is the identity
    blurs: bool = False  # a sum over cells must be divided by the filter's point-spread sum
    diagonal_removed: bool = False


@dataclass(frozen=True, eq=False)
class FittedPlaces:
    """Where the K sources stand that the likelihood finds in some bins, on the grid."""

    coordinates: Real  # (K, C), the values of `Grid.coordinates`
    errors: Real  # (K, C), their standard errors
    distance_m: Real  # (K,), from the reference; NaN where the data does not tell it
    cells: Index  # (K,), the nearest grid points
    overlaps: Complex  # (K, K), of their unit wavefronts
    gap_snr: Real  # (K, K), how clearly a source as loud half way between two would show
    shared_variance: Real  # (K,), of each power, relative, by errors that all bins share
    repetition: Real  # (K,), in how many bins the other errors repeat
    # With the number of bins in a map these give its floor.
    misfit: float
    needed_nats: float
    n_bins: int  # that were fitted together
    is_blurred: bool = False  # by turbulence, or by the sources' own size
    points: Real | None = None  # (K, 3), as `Grid.points`, but at `distance_m` where that is told
    by_onsets: bool = False  # their number is then not bounded by that of the microphones


@dataclass(frozen=True, eq=False)
class FittedBin:
    """What the likelihood finds in one bin. Powers are in Pa^2, at the reference."""

    places: FittedPlaces
    csm: Complex  # (K, K), of the sources
    errors: Real  # (K,), the standard error of each power
    beam_noise: float  # what a beam towards a typical grid point takes in of everything else
    noise_power: float  # in a mean channel
    listed_power: float  # likewise, of the sources on the grid
    outside_power: float  # and of those outside it


class Radiators(NamedTuple):
    field: RowField | FilterField | None
    places: FittedPlaces | None = None  # of a `RowField`'s sources, if they stand off its cells
    dipole_axis: Real | None = None  # if they are dipoles, on a grid of monopoles


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a method makes of one bin. Plain data, so that it can travel between processes."""

    power: Real  # (N,), Pa^2 at the reference, or a pseudo-spectrum
    # converged, iterations, explained, then the method's own
    diagnostics: dict[str, float] = field(default_factory=dict)
    field: RowField | FilterField | None = None  # None: the cells' powers simply add
    maps: Mapping[str, Real] | None = None  # further (N,) results to store, such as the aperture
    warning: str | None = None
    radiators: Radiators | None = None  # for holography, where `field` will not do
    fitted: FittedBin | None = None  # from a method that has maximised the likelihood itself
    fairness: Real | None = None  # (N,): the map times this peaks at a lone source


@dataclass(frozen=True)
class Source:
    """One row of the source table."""

    coordinates: dict[str, float]  # the keys of `Grid.coordinates`
    power: float
    # Standard errors and extents by column name: x_error_m, level_error_db, x_extent_m ...
    details: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Values for the result file. `dims` names their axes after time and frequency."""

    values: NDArray[Any]
    units: str
    dims: tuple[str, ...] = ()
