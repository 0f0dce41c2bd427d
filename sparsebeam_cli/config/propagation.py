"""From the sections of a config or a scene to the propagation model."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.sections import Array, MediumSection
from sparsebeam_cli.datatypes import Grid, Index, Mask, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5.transfers import Transfers
from sparsebeam_cli.physics import sphere
from sparsebeam_cli.physics.absorption import Absorbed
from sparsebeam_cli.physics.dipoles import Dipoles
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.physics.measured import NO_PLACE_M, Measured, Table
from sparsebeam_cli.physics.medium import TOUCHING_M, Medium
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.point_grids import coordinate_list
from sparsebeam_cli.physics.reflectors import Reflected
from sparsebeam_cli.settings import Range

_BEHIND_M = 1e-3  # a mesh that stands on the floor may dip into it by its rounding
_SILENT = 1e-5  # a column's norm; a dipole's rounding is below it
_ANY_WAVELENGTH_M = 0.2317


def build_model(
    section: GridSection, grid: Grid, array: Array, medium: Medium, positions_m: Real, alive: Mask
) -> Model:
    """For the microphones that are `alive`. One that dies moves neither reference nor sphere."""
    points, reference_m = grid.points, array.reference_m(positions_m)
    model: Model = FreeField(positions_m[alive], reference_m, points, grid.plane_waves, medium)
    if array.body:
        model = _on_a_sphere(model, positions_m)
    if medium.reflectors:
        _refuse_behind_a_reflector(grid, medium)
    model = with_effects(model, section.dipole_axis)
    if section.dipole_axis or any(each.reflection < 0 for each in medium.reflectors):
        _refuse_silent_points(model)
    return model


def with_effects(model: Model, dipole_axis: Sequence[float] | None) -> Model:
    """In this order, so that each pole of a dipole has its images, and each image is absorbed."""
    if model.medium.humidity_percent is not None:
        model = Absorbed(model)
    if model.medium.reflectors:
        model = Reflected(model)
    if dipole_axis:
        model = Dipoles(model, np.array(dipole_axis) / np.linalg.norm(dipole_axis))
    return model


def _on_a_sphere(model: Model, positions_m: Real) -> Model:
    if any(model.medium.mach):
        raise InputError("A rigid sphere needs still air; remove array.body or medium.mach.")
    centre_m, radius_m = sphere.sphere_through(positions_m)
    ranges_m = np.linalg.norm(model.points - centre_m, axis=1)
    if not model.plane_waves and ranges_m.min(initial=np.inf) < sphere.NEAREST * radius_m:
        raise InputError(
            f"The point {_place(model.points[ranges_m.argmin()])} lies in or on the rigid sphere; "
            f"keep sources {sphere.NEAREST * radius_m:.3g} m or more from its centre."
        )
    return sphere.RigidSphere(model, centre_m, radius_m)


def _refuse_behind_a_reflector(grid: Grid, medium: Medium) -> None:
    if grid.kind == "broadside":
        raise InputError(
            "An echo depends on the side of the line from which the sound comes, and a broadside "
            "grid does not say; use grid.kind: directions or positions, or remove the reflector."
        )
    for plane in medium.reflectors:
        heights = plane.heights(grid.points, grid.plane_waves)
        if heights.min(initial=0) < -_BEHIND_M:
            place = (f"{key} {each[heights.argmin()]:g}" for key, each in grid.coordinates.items())
            raise InputError(
                f"The place ({', '.join(place)}) lies behind the reflector at "
                f"{'xyz'[plane.axis]}_m {plane.at_m:g}; keep sources to the array's side of it."
            )


def _refuse_silent_points(model: Model) -> None:
    with np.errstate(all="ignore"):  # a point on a microphone is refused elsewhere
        norms = model.column_norms(np.array([model.medium.sound_speed_m_s / _ANY_WAVELENGTH_M]))[0]
    if (norms < _SILENT).any():
        raise InputError(
            f"No microphone can hear a source at {_place(model.points[np.nanargmin(norms)])}: they "
            "all lie in its null, or its image cancels it; move it, or turn the dipole_axis."
        )


def _place(point_m: Real) -> str:
    return str(tuple((point_m.round(6) + 0.0).tolist()))


def before_the_reflectors(section: GridSection, medium: Medium, mics_m: Real) -> GridSection:
    """Without the parts of its ranges where no source can be, or none can sound."""
    if not medium.reflectors or section.resolved_kind not in ("positions", "directions"):
        return section
    grid = section.build(mics_m)
    possible, dipole = np.ones(grid.size, bool), np.flatnonzero(section.dipole_axis or [])
    for plane in medium.reflectors:
        # In the plane an image doubles a source or cancels it.
        cancels = (plane.reflection < 0) != (dipole.tolist() == [plane.axis])
        least = TOUCHING_M if cancels and plane.side else -TOUCHING_M
        possible &= plane.heights(grid.points, grid.plane_waves) > least
    if "elevation_deg" in grid.axes and len(grid.axes) > 1:  # a pole has every azimuth
        possible &= (abs(grid.coordinates["elevation_deg"]) < 90) | np.repeat(
            possible.reshape(grid.shape)[:, 1:-1].any(axis=1), grid.shape[1]
        )
    ranges = {}
    for name, values in grid.axes.items():
        kept, step = np.isin(values, grid.coordinates[name][possible]), getattr(section, name).step
        if kept.any() and not kept.all():
            first = int((kept & ~np.roll(kept, 1)).argmax())
            start = values[first] - 360 * (first + kept.sum() > len(values))
            stop = round(start + step * (kept.sum() - 1), 9)
            ranges[name] = Range(start=float(start), stop=float(stop), step=step)
    return section.model_copy(update=ranges)


def measured_model(
    stored: Transfers,
    rows: Sequence[int] | Index,
    positions_m: Real | None,
    array: Array,
    medium: Medium,
    spread_hz: float = 0.0,
) -> tuple[Grid, Measured]:
    """For the microphones in these `rows` of the file, whose positions may be unknown."""
    if positions_m is None:
        positions_m = np.outer(np.arange(len(rows)), [0, 0, NO_PLACE_M]) + NO_PLACE_M
        positions_m = positions_m if stored.mics_m is None else stored.mics_m[rows]
    grid, whole = coordinate_list(stored.coordinates), range(stored.transfer.shape[1])
    transfer = stored.transfer if np.array_equal(rows, whole) else stored.transfer[:, rows]
    place = grid.points, grid.plane_waves, positions_m, array.reference_m(positions_m)
    table = Table(stored.frequency_hz, transfer, *place, medium, spread_hz)
    return grid, Measured(table, np.arange(grid.size))


def refuse_uncovered(model: Measured, frequency_hz: Real, name: str, keys: str) -> None:
    if (covered := model.covers(frequency_hz)).all():
        return
    missed_hz, stored_hz = frequency_hz[~covered][0], model.table.frequency_hz
    holds = f"it holds {stored_hz[0]:g}" + f" to {stored_hz[-1]:g}" * (len(stored_hz) > 1) + " Hz"
    if stored_hz[0] < missed_hz < stored_hz[-1]:
        below_hz, above_hz = stored_hz[np.searchsorted(stored_hz, missed_hz) + np.array([-1, 0])]
        holds = f"its {below_hz:g} and {above_hz:g} Hz differ too much to tell what lies between"
    raise InputError(
        f"{name} does not cover {missed_hz:g} Hz: {holds}; "
        f"choose its own frequencies with {keys}, or store more."
    )


def refuse_effects_on_measured(section: GridSection, array: Array, medium: MediumSection) -> None:
    """For a validator."""
    given = {
        "array.body": array.body,
        "medium.reflectors": medium.reflectors,
        "medium.humidity_percent": medium.humidity_percent is not None,
    }
    if section.resolved_kind == "measured" and any(given.values()):
        key = next(key for key, value in given.items() if value)
        raise ValueError(f"measured transfer functions hold all that {key} would add; remove it")
