"""A first config, fitted to a recording and its array."""

import json
import math
from pathlib import Path

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import Recording, StoredSpectra, open_input
from sparsebeam_cli.io.tables.geometry import read_geometry, read_positions, size_doubt
from sparsebeam_cli.physics.array_shape import ArrayShape, array_shape
from sparsebeam_cli.physics.medium import AIR
from sparsebeam_cli.pipeline.gathering import gather_one, spooled

_CAMERA_MICS = 12  # a flat array with fewer is for directions, not for pictures
_TYPICAL_SHAPE = ArrayShape(2, np.eye(3), aperture_m=1.0, spacing_m=0.1)


def starter_config(
    recording: Path | None, array: Path | None, dataset: str | None, sample_rate_hz: float | None
) -> str:
    source = None
    if array is not None and (doubt := size_doubt(read_geometry(array), str(array))):
        raise InputError(doubt)
    mics_m = None if array is None else read_positions(array)
    if recording is not None:
        with (
            spooled(gather_one([recording])) as given,
            open_input(
                given.paths, name=given.name, dataset=dataset, sample_rate_hz=sample_rate_hz
            ) as source,
        ):
            mics_m = source.metadata.positions_m if mics_m is None else mics_m
        if mics_m is not None and len(mics_m) != source.n_channels:
            raise InputError(
                f"{source.name} has {source.n_channels} channels, but the geometry has "
                f"{len(mics_m)}; give one position for each channel."
            )
    shape = _TYPICAL_SHAPE if mics_m is None else array_shape(mics_m)
    stored_speed_m_s = source and source.metadata.sound_speed_m_s
    speed_m_s = stored_speed_m_s or AIR.sound_speed_m_s
    is_camera = shape.dimensions == 2 and (mics_m is None or len(mics_m) >= _CAMERA_MICS)
    is_camera &= abs(shape.principal_axes[2]).max() > 0.99  # it faces along an axis

    lines = ["# A sparsebeam config. Paths are relative to this file.", "input:"]
    if dataset:
        lines.append(f"  dataset: {json.dumps(dataset)}")
    if sample_rate_hz:
        lines.append(f"  sample_rate_hz: {sample_rate_hz}")
    lines += [
        "  # calibration: 1.0          # Pa per stored unit: a number, a list or a file",
        "  exclude_channels: []        # counted from 0",
        "array:",
    ]
    if array is not None:
        lines.append(f"  positions: {json.dumps(str(array.absolute()))}")
    elif mics_m is None:
        lines.append(
            "  positions: mics.csv         # EDIT: x, y, z in metres, a row for each channel"
        )
    lines += [
        "  reference: centroid         # where levels refer to",
        "medium:",
        f"  sound_speed_m_s: {speed_m_s:<10g} # or temperature_c; under water add fluid: water",
        "grid:",
        *(_plane(shape, mics_m) if is_camera else _directions(shape)),
        "spectrum:",
        *_spectrum(source, shape, speed_m_s, is_camera),
        "method:",
    ]
    if is_camera or isinstance(source, StoredSpectra):
        lines.append("  name: ibf                   # point sources; cbf is delay-and-sum")
    else:
        lines.append("  name: bbf                   # all bins together; cbf is delay-and-sum")
    return "\n".join(lines) + "\n"


def _round(value: float) -> float:
    """The nearest of 1, 2, 5, 10, 20 ..."""
    decade = 10 ** math.floor(math.log10(value))
    return min((1, 2, 5, 10), key=lambda each: abs(math.log(each * decade / value))) * decade


def _plane(shape: ArrayShape, mics_m: Real | None) -> list[str]:
    step_m = _round(shape.aperture_m / 40)
    half_width_m = step_m * math.ceil(shape.aperture_m / 2 / step_m)
    centre_m = np.zeros(3) if mics_m is None else step_m * np.round(mics_m.mean(axis=0) / step_m)
    lines = ["  kind: positions"]
    for axis, (name, middle_m) in enumerate(zip(("x_m", "y_m", "z_m"), centre_m, strict=True)):
        if axis == abs(shape.principal_axes[2]).argmax():
            distance = f"{middle_m + 2 * half_width_m:.6g}"
            lines.append(f"  {name}: {distance:22} # EDIT: where the source plane really is")
        else:
            start_m, stop_m = middle_m - half_width_m, middle_m + half_width_m
            lines.append(
                f"  {name}: {{start: {start_m:.6g}, stop: {stop_m:.6g}, step: {step_m:g}}}"
            )
    return lines


def _directions(shape: ArrayShape) -> list[str]:
    if shape.dimensions == 1:
        return ["  kind: broadside", "  angle_deg: {start: -90, stop: 90, step: 1}"]
    # A flat array cannot tell its two sides apart.
    lowest_deg = 0 if shape.dimensions == 2 and abs(shape.principal_axes[2, 2]) > 0.99 else -80
    return [
        "  kind: directions",
        "  azimuth_deg: {start: 0, stop: 356, step: 4}",
        f"  elevation_deg: {{start: {lowest_deg}, stop: 80, step: 10}}",
    ]


def _spectrum(
    source: Recording | StoredSpectra | None, shape: ArrayShape, speed_m_s: float, is_camera: bool
) -> list[str]:
    if isinstance(source, StoredSpectra):
        held_hz = source.frequency_hz
        return [f"  # range_hz: [{held_hz[0]:g}, {held_hz[-1]:g}]    # all bins, unless narrowed"]
    rate_hz = source.sample_rate_hz if source else 48000
    # From where the array has some resolution to where it aliases; irregular ones reach higher.
    highest_hz = min(speed_m_s / shape.spacing_m * (1.0 if is_camera else 0.5), 0.35 * rate_hz)
    lowest_hz = min(speed_m_s / shape.aperture_m * (2.0 if is_camera else 0.5), highest_hz / 4)
    lowest_hz, highest_hz = (float(f"{each:.2g}") for each in (lowest_hz, highest_hz))
    block_size = 2 ** math.ceil(math.log2(rate_hz / lowest_hz * 10))
    while source and block_size > max(source.n_samples, 4):
        block_size //= 2
    thirds = is_camera and rate_hz / block_size < 0.2 * lowest_hz
    return [
        f"  block_size: {block_size}",
        f"  range_hz: [{lowest_hz:g}, {highest_hz:g}]",
        f"  bands: {'third-octave' if thirds else 'total':20} # octave, third-octave or total",
        "  # frame_s: 0.25             # one map for each frame of time",
    ]
