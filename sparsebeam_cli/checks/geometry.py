"""Geometry and grids that would give a plausible wrong map: refused, or named in a sentence."""

from functools import lru_cache

import numpy as np

from sparsebeam_cli.checks.fit import check_fit, sampled
from sparsebeam_cli.datatypes import Band, Complex, Grid, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.physics.propagation import Propagation

__all__ = ["check_aliasing", "check_fit", "check_geometry", "check_model"]

_SAME_PLACE_M = 1e-6
_TOUCHING_M = 1e-3
_FARTHEST_M = 1e7
_FASTEST_GAS_M_S = 1000.0
_PROBES = 12
_TRIED_BANDS = 4
_TRIED_BINS = 8  # of a band
_UNWRAPPED = 64  # at this fraction of a frequency, neighbours differ by far less than a period
_GRATING_LOBE = 0.8  # of the main lobe's power
_MOST_PHASE_SPREAD_RAD = 1.3  # between neighbours, whose transfer vectors then correlate by 0.4
_FLAT = 0.01  # of the array's largest extent


def check_geometry(mics_m: Real, medium: Medium, frequency_hz: Real | None = None) -> list[str]:
    if len(mics_m) < 2:
        raise InputError("Locating a source takes at least 2 microphones; give more channels.")
    if not (abs(mics_m) < _FARTHEST_M).all():
        raise InputError("A microphone position is not a finite number of metres; correct it.")
    apart_m = _distances(mics_m, mics_m)
    aperture_m = apart_m.max()
    np.fill_diagonal(apart_m, np.inf)
    if apart_m.min() < _SAME_PLACE_M:
        place = _place(mics_m[apart_m.min(axis=1).argmin()])
        raise InputError(
            f"Two microphones are at the same position, {place}; "
            "correct array.positions, or leave one out with input.exclude_channels."
        )
    spacing_m = np.median(apart_m.min(axis=1))
    # Towed and moored arrays really are hundreds of metres long, and infrasound arrays larger.
    in_gas = medium.sound_speed_m_s < _FASTEST_GAS_M_S
    too_wide = spacing_m > 3 and aperture_m > 15 if in_gas else spacing_m > 40
    if frequency_hz is not None:
        too_wide &= spacing_m > 2 * medium.sound_speed_m_s / frequency_hz.max()
    if not too_wide:
        return []
    return [
        f"The array is {aperture_m:.0f} m across with {spacing_m:.0f} m between neighbours, so its "
        "positions look like millimetres; give metres, or name the unit in the header, as in x_mm."
    ]


def check_model(grid: Grid, model: Propagation, frequency_hz: Real) -> list[str]:
    """Call it before anything asks for columns, which a point on a microphone breaks."""
    warnings = [] if grid.plane_waves else _points_on_the_array(model)
    warnings += _coarseness(grid, model, frequency_hz.max())
    return warnings + _ambiguity(grid, model.mics_m)


def _points_on_the_array(model: Propagation) -> list[str]:
    points_m, mics_m = model.points, model.mics_m
    if (abs(points_m - model.reference_m).max(axis=1) < _SAME_PLACE_M).any():
        raise InputError(
            f"The grid point {_place(model.reference_m)} lies on the reference, where it has no "
            "level; move array.reference or the grid."
        )
    lowest_m, highest_m = mics_m.min(axis=0) - _TOUCHING_M, mics_m.max(axis=0) + _TOUCHING_M
    near_m = points_m[((points_m >= lowest_m) & (points_m <= highest_m)).all(axis=1)]
    gaps_m = [_distances(mic_m[None], near_m).min(initial=np.inf) for mic_m in mics_m]
    place = _place(mics_m[np.argmin(gaps_m)])
    if min(gaps_m) < _SAME_PLACE_M:
        raise InputError(
            f"A grid point lies on the microphone at {place}, where a source would be infinitely "
            "loud; move the grid off the array."
        )
    if min(gaps_m) < _TOUCHING_M:
        return [
            f"A grid point lies on the microphone at {place}, within 1 mm, and will take up that "
            "channel's noise; move the grid off the array."
        ]
    return []


def check_aliasing(
    model: Propagation, frequency_hz: Real, bands: list[Band], sample: Spectra | None = None
) -> list[str]:
    """A band aliases only if the sound in it does as a whole; `sample` tells where that lies."""
    power = np.ones(len(frequency_hz))
    if sample is not None and len(sample.frequency_hz):
        power = np.interp(frequency_hz, sample.frequency_hz, sample.channel_power.sum(axis=1))
    model, aliased_hz = sampled(model), []
    for index in np.unique(np.linspace(0, len(bands) - 1, _TRIED_BANDS).round().astype(int))[::-1]:
        band = bands[index]
        below = np.cumsum(power[band.bins] * band.shares)
        parts = below[-1] * (np.arange(_TRIED_BINS) + 0.5) / _TRIED_BINS
        tried_hz = frequency_hz[band.bins][np.searchsorted(below, parts)]
        if not _has_grating_lobe(model, tuple(tried_hz.tolist())):
            break
        aliased_hz.append(band.centre_hz)
    if not aliased_hz:
        return []
    span = f"{aliased_hz[-1]:.0f}" + (f" to {aliased_hz[0]:.0f}" if len(aliased_hz) > 1 else "")
    return [
        f"Spatial aliasing at {span} Hz: distant grid points look alike to the array, so a narrow "
        "band can show false sources; use lower frequencies, a wide band or a smaller grid."
    ]


@lru_cache(maxsize=1)  # for many small runs on one array and grid
def _has_grating_lobe(model: Propagation, frequency_hz: tuple[float, ...]) -> bool:
    """Whether two points' columns agree at these frequencies, though not an octave lower."""
    middle_hz = float(np.median(frequency_hz))
    columns = _phases(model, middle_hz)
    probes = np.linspace(0, columns.shape[1] - 1, _PROBES).astype(int)
    alike = abs(columns[:, probes].conj().T @ columns) ** 2 > _GRATING_LOBE * len(columns) ** 2
    probe, other = np.nonzero(alike)
    pairs = np.array([probes[probe], other])

    def overlap(at_hz: float) -> Real:
        cells, places = np.unique(pairs, return_inverse=True)
        columns = _phases(model.at(model.points[cells]), at_hz)
        first, second = places.reshape(pairs.shape)
        return abs((columns[:, first].conj() * columns[:, second]).mean(axis=0)) ** 2

    pairs = pairs[:, overlap(middle_hz / 2) < _GRATING_LOBE]  # the main lobe only widens
    if pairs.size == 0:
        return False
    # The lobe's peak must lie inside the grid: half a wavelength between microphones is sound.
    has_peaked = overlap(middle_hz / 1.004) > overlap(middle_hz)
    values_hz, counts = np.unique(frequency_hz, return_counts=True)
    in_the_band = np.average(list(map(overlap, values_hz)), axis=0, weights=counts)
    return bool((has_peaked & (in_the_band > _GRATING_LOBE)).any())


def _phases(model: Propagation, frequency_hz: float) -> Complex:
    columns = model.transfer(frequency_hz)
    return columns * (1 / (abs(columns) + 1e-300))


def _coarseness(grid: Grid, model: Propagation, highest_hz: float) -> list[str]:
    if len(grid.edges) == 0 or grid.kind == "points":  # a list of points may be all there is
        return []
    ends = grid.edges[:: len(grid.edges) // 500 + 1].T
    first, second = (model.at(grid.points[end]).transfer(highest_hz / _UNWRAPPED) for end in ends)
    spread_rad = _UNWRAPPED * np.quantile(np.angle(first * second.conj()).std(axis=0), 0.75)
    excess = spread_rad / _MOST_PHASE_SPREAD_RAD
    if excess <= 1:
        return []
    return [
        f"The grid is too coarse above {highest_hz / excess:.0f} Hz: a source between its points "
        f"may be missed or get a wrong level; use a step {np.ceil(excess):.0f} times smaller, or "
        "lower frequencies."
    ]


def _ambiguity(grid: Grid, mics_m: Real) -> list[str]:
    """A flat array cannot tell its two sides apart, nor a straight one the points around it."""
    centre_m = mics_m.mean(axis=0)
    variances, axes = np.linalg.eigh((mics_m - centre_m).T @ (mics_m - centre_m))
    n_blind = int((variances < _FLAT**2 * variances[-1]).sum())
    if n_blind == 0 or len(grid.edges) == 0:
        return []
    points = (grid.points if grid.plane_waves else grid.points - centre_m) @ axes
    seen = np.c_[np.linalg.norm(points[:, :n_blind], axis=1), points[:, n_blind:]]
    sides = points[grid.edges[:: len(grid.edges) // 500 + 1]]
    step = np.quantile(np.linalg.norm(sides[:, 0] - sides[:, 1], axis=1), 0.9)
    probes = np.linspace(0, grid.size - 1, _PROBES).astype(int)
    for probe in probes:
        alike = np.flatnonzero(_distances(seen[probe, None], seen)[0] <= 0.51 * step)
        apart = _distances(points[probe, None], points[alike])[0]
        if apart.max() > 2.5 * step:
            pair = (_cell_name(grid, cell) for cell in (probe, alike[apart.argmax()]))
            shape = "lie on a line" if n_blind == 2 else "lie in a plane"
            what = "directions" if grid.plane_waves else "points"
            return [
                f"The grid is ambiguous: microphones that {shape} cannot tell apart {what} such as "
                f"{' and '.join(pair)}; keep the grid to one side of the array."
            ]
    return []


def _distances(first: Real, second: Real) -> Real:
    squares = ((a[:, None] - b) ** 2 for a, b in zip(first.T, second.T, strict=True))
    return np.asarray(np.sqrt(sum(squares)))


def _place(point_m: Real) -> str:
    return "(" + ", ".join(f"{value:g}" for value in point_m.round(6) + 0.0) + ") m"


def _cell_name(grid: Grid, cell: int) -> str:
    named = (
        f"{name} {round(values[cell], 6) + 0.0:g}" for name, values in grid.coordinates.items()
    )
    return f"({', '.join(named)})"
