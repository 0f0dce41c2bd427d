"""A grid around the sightings: as fine as the highest frequency needs, and as wide as is cheap."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.physics.array_shape import ArrayShape
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.pipeline.choosing.probe import Sighting

Keys = dict[str, Any]

AXES = ("x_m", "y_m", "z_m")
_PHASE_STEP_RAD = 1.2  # rms between neighbouring points; from 1.3 on the grid is warned of
_USUAL_POINTS, _MOST_POINTS = 15_000, 60_000
_LEAST_MARGIN = 8  # steps around a source
_DEFOCUS = 0.1  # of a source's output, which a plane wave may lose: half a decibel
_CLOSE = 1.5  # apertures; on a grid of directions the fitter comes no nearer than one
_SURE_NATS = math.log(100)
_FARTHEST = 100.0  # apertures, for a plane that is asked for where the waves tell no distance
_GRAZING = 0.3  # the sine below which a line of sight meets a plane at no useful place
_ALONG = 0.99  # the cosine from which an array lies along an axis
_STEPS_DEG = (3, 2, 1.5, 1, 0.75, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)  # each divides 90


def front_of(shape: ArrayShape, mics_m: Real, medium: Medium, asked: GridSection) -> Real:
    """The side on which a flat or straight array has its sources: by default the positive one."""
    along, _, normal = shape.principal_axes
    fixed_m = np.array([getattr(asked, key) if _is_fixed(asked, key) else np.nan for key in AXES])
    wish = np.nan_to_num(fixed_m - mics_m.mean(axis=0))
    if not wish.any() and medium.shear_layer:
        wish = -np.array(medium.shear_layer.normal)
    if shape.dimensions > 1:
        return normal * np.sign(wish @ normal or normal[abs(normal).argmax()])
    for towards in (wish, np.eye(3)[int(abs(along[1]) < 0.7)]):
        side = towards - towards @ along * along
        if np.linalg.norm(side) > 1e-6:
            break
    return side / np.linalg.norm(side)


def is_near(sighting: Sighting, shape: ArrayShape, n_mics: int) -> bool:
    """Whether a plane wave is a poor model of it."""
    loss = sighting.output - sighting.plane_output
    # At long waves the phases lose little, and the levels must confirm that the source is close.
    is_within = sighting.distance_m < _CLOSE * shape.aperture_m and sighting.level_fit > 0.5
    # Among four microphones, unequal gains often look like that.
    is_within &= n_mics > 4 or sighting.level_nats > _SURE_NATS
    return loss > _DEFOCUS * sighting.output or is_within


def direction_keys(
    sightings: list[Sighting], shape: ArrayShape, front: Real, step_rad: float, kind: str
) -> Keys:
    step_deg = next((each for each in _STEPS_DEG if each <= math.degrees(step_rad)), _STEPS_DEG[-1])
    if kind == "broadside":
        return {"kind": kind, "angle_deg": _span(-90, 90, min(step_deg, 1))}
    # A flat array cannot tell its two sides apart, nor a line the directions around it.
    azimuths, elevations = (0.0, 360.0), (-90.0, 90.0)
    if shape.dimensions < 3 and front[2] > _ALONG:
        elevations = (0, 90)
    elif shape.dimensions < 3 and abs(front[2]) < math.sqrt(1 - _ALONG**2):
        facing_deg = math.degrees(math.atan2(front[1], front[0]))
        azimuths = (round(facing_deg) - 90, round(facing_deg) + 90)
        elevations = elevations if shape.dimensions == 2 else (0, 0)
    x, y, z = np.array([each.direction for each in sightings] or [front]).T
    elevation_deg = np.degrees(np.arcsin(z.clip(-1, 1)))
    middle_deg = np.degrees(np.arctan2(y.sum(), x.sum())) % 360
    middle_deg = middle_deg if azimuths == (0, 360) else np.mean(azimuths)
    azimuth_deg = (np.degrees(np.arctan2(y, x)) - middle_deg + 180) % 360 - 180 + middle_deg

    def around(margin_deg: float, coarser: int) -> Keys:
        lowest = max(elevation_deg.min() - margin_deg, elevations[0])
        highest = min(elevation_deg.max() + margin_deg, elevations[1])
        sideways = margin_deg / max(math.cos(math.radians(max(-lowest, highest))), 1e-9)
        first, last = azimuth_deg.min() - sideways, azimuth_deg.max() + sideways
        rise = _STEPS_DEG[max(_STEPS_DEG.index(step_deg) - coarser, 0)]
        # Towards a pole the azimuths close up.
        width = math.cos(math.radians(max(lowest, -highest, 0)))
        turn = next(each for each in _STEPS_DEG if each * width <= rise)
        if azimuths != (0, 360):
            first, last = max(first, azimuths[0]), min(last, azimuths[1])
        elif last - first >= 360 - 2 * turn:
            first, last = 0, 360 - turn
        return {
            "kind": kind,
            "azimuth_deg": _span(first, last, turn),
            "elevation_deg": _span(lowest, highest, rise),
        }

    return _affordable(around, 180, step_deg)


def plane_keys(
    sightings: list[Sighting],
    shape: ArrayShape,
    centre_m: Real,
    front: Real,
    step_rad: float,
    asked: GridSection,
) -> Keys:
    """Through the loudest source, and parallel to the array unless that lies beside it.

    A line of microphones gets a line of points.
    """
    first = sightings[0]
    sight_m = first.direction * min(first.distance_m, _FARTHEST * shape.aperture_m)
    faces = shape.dimensions < 3 and first.direction @ front > _GRAZING
    axis = int(abs(front if faces else sight_m).argmax())
    if abs(first.direction[axis]) < _GRAZING:
        axis = int(abs(sight_m).argmax())
    fixed = [at for at, key in enumerate(AXES) if _is_fixed(asked, key)]
    if fixed:
        axis = max(fixed, key=lambda at: abs(getattr(asked, AXES[at]) - centre_m[at]))
        depth_m = getattr(asked, AXES[axis]) - centre_m[axis]
    else:
        digits = 2 - math.floor(math.log10(abs(sight_m[axis])))
        depth_m = round(centre_m[axis] + sight_m[axis], digits) - centre_m[axis]
    directions = np.array([each.direction for each in sightings])
    directions = directions[directions[:, axis] * np.sign(depth_m) > _GRAZING]
    directions = directions if len(directions) else np.eye(3)[[axis]]
    hits_m = centre_m + directions * depth_m / directions[:, axis, None]
    spanned = [at for at in range(3) if at != axis]
    if shape.dimensions == 1:
        spanned = [max(spanned, key=lambda at: np.hypot(shape.principal_axes[0, at], front[at]))]
    # Seen from closer than the array is wide, phases change no faster than along the plane itself.
    reach_m = max(abs(depth_m), shape.aperture_m / 4)
    step_m = _round_down(reach_m * min(step_rad, 0.04))

    def around(margin_m: float, coarser: int) -> Keys:
        keys: Keys = {"kind": "positions"}
        for at, key in enumerate(AXES):
            keys[key] = round(float(hits_m[0, at]), 6) + 0.0
            if at in spanned:
                lower, upper = hits_m[:, at].min() - margin_m, hits_m[:, at].max() + margin_m
                if shape.dimensions < 3 and abs(front[at]) > _ALONG:
                    beside = centre_m[at] + math.copysign(step_m, front[at])
                    bound = max if front[at] > 0 else min
                    lower, upper = bound(lower, beside), bound(upper, beside)
                keys[key] = _span(lower, upper, step_m * 1.5**coarser)
        return keys

    return _affordable(around, max(0.75 * abs(depth_m), shape.aperture_m / 2), step_m)


def step_rad(shape: ArrayShape, mics_m: Real, wavelength_m: float) -> float:
    """The angle between neighbouring grid points."""
    spread_m = (mics_m @ shape.principal_axes[0]).std()
    return float(_PHASE_STEP_RAD * wavelength_m / (2 * np.pi * spread_m))


def _affordable(around: Callable[[float, int], Keys], margin: float, step: float) -> Keys:
    """The margin shrinks first. Only sources far apart make it coarser, which is warned of."""

    def size(keys: Keys) -> int:
        return GridSection.model_validate(keys).size

    while margin > _LEAST_MARGIN * step and size(around(margin, 0)) > _USUAL_POINTS:
        margin *= 0.9
    coarser = 0
    while size(around(margin, coarser)) > _MOST_POINTS:
        coarser += 1
    return around(margin, coarser)


def _is_fixed(asked: GridSection, key: str) -> bool:
    return isinstance(getattr(asked, key), float)


def _span(lower: float, upper: float, step: float) -> Keys | float:
    """Between multiples of the step."""
    ends = math.floor(lower / step + 1e-6), math.ceil(upper / step - 1e-6)
    start, stop = (float(round(step * each, 9)) for each in ends)
    return {"start": start, "stop": stop, "step": round(step, 9)} if stop > start else start


def _round_down(value: float) -> float:
    decade = 10.0 ** math.floor(math.log10(value))
    return decade * max(
        each for each in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8) if each <= value / decade + 1e-9
    )
