"""Result files with chosen contents, written without running a method."""

import h5py
import numpy as np

from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.datatypes import Dataset
from sparsebeam_cli.io.hdf5.datasets import add_axis
from sparsebeam_cli.io.results import LevelScale, Provenance
from sparsebeam_cli.io.results_writer import ResultWriter, add_grid

SPL = LevelScale("Pa^2", 4e-10, "dB re 20 uPa")
MICS_M = np.array([[0.0, 0, 0], [0.1, 0, 0]])
AWKWARD_NAMES = [
    "_fan $x^$",
    "</script><img src=x onerror=document.title='ran'>",
    '=1+1,"gear" <b>%{x}</b> &amp;',
    "Lüfter",
]


def steps(start, stop, step):
    return {"start": start, "stop": stop, "step": step}


def pascals_squared(level_db):
    return 4e-10 * 10 ** (np.asarray(level_db) / 10)


def lattice(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3).tolist()


PLANE = {"x_m": steps(-1, 1, 0.1), "y_m": steps(0, 1, 0.1), "z_m": 1}
CIRCLE = {"azimuth_deg": steps(0, 355, 5)}
FLAT_POINTS = lattice(np.linspace(-1, 1, 9), np.linspace(0, 1, 5), [1.0])
QUADS = [[i, i + 1, i + 6, i + 5] for i in range(39) if i % 5 < 4]
GRIDS = {
    "plane": PLANE,
    "circle": CIRCLE,
    "line": {"x_m": steps(-1, 1, 0.1), "y_m": steps(0, 0, 1), "z_m": 1},
    "broadside": {"angle_deg": steps(-90, 90, 2)},
    "sphere": {"azimuth_deg": steps(-180, 180, 10), "elevation_deg": steps(-90, 90, 10)},
    "volume": {"x_m": steps(-1, 1, 0.25), "y_m": steps(0, 1, 0.25), "z_m": steps(1, 2, 0.5)},
    "cloud": {"points_m": np.random.default_rng(0).uniform(1, 2, (60, 3)).tolist()},
    "points on a line": {"points_m": [[0.5, 0, 1], [-0.2, 0, 1], [0.1, 0, 1]]},
    "mesh": {"points_m": FLAT_POINTS, "faces": QUADS},
    "one point": {"x_m": 0, "y_m": 0, "z_m": 1},
}


def write_result(
    path,
    grid,
    lit=(),
    *,
    n_frames=1,
    frequency_hz=(1000.0,),
    power=None,
    regions=None,
    method="ibf",
    scale=SPL,
    recording="/home/someone/secret project/run.wav",
    warnings=(),
    diagnostics=None,
    spectrum=None,
    mics_m=MICS_M,
):
    """Each of `lit` lights the nearest cell and is a source: (frame, band, coordinates, dB).

    `regions` maps a name to (its config, its power); `power` is (T, F, N) and lies underneath.
    Coordinates may hold further columns, such as x_extent_m. `diagnostics` are powers, by name.
    """
    built, regions = GridSection(**grid).build(MICS_M), regions or {}
    time_s = 0.25 + 0.5 * np.arange(n_frames)
    shape = (n_frames, len(frequency_hz))
    power = np.zeros((*shape, built.size)) if power is None else np.array(power, float)
    rows = []
    for frame, band, place, level_db in sorted(lit, key=lambda each: (*each[:2], -each[3])):
        given = place.keys() & built.coordinates.keys()
        cell = np.argmin(sum(abs(built.coordinates[name] - place[name]) for name in given))
        power[frame, band, cell] = scale.reference_power * 10 ** (level_db / 10)
        row = {name: values[cell] for name, values in built.coordinates.items()} | place
        row |= {"time_s": time_s[frame], "frequency_hz": frequency_hz[band], "id": 0}
        rows.append(row | {"power": power[frame, band, cell], "level_db": level_db})
    maps = {
        "power": Dataset(power.reshape(shape + built.shape), scale.power_units, tuple(built.axes)),
        "diagnostics/converged": Dataset(np.ones(shape, bool), "1"),
    }
    for name, (_, level) in regions.items():
        maps[f"regions/{name}"] = Dataset(np.broadcast_to(level, shape), scale.power_units)
    for name, values in (diagnostics or {}).items():
        maps[f"diagnostics/{name}"] = Dataset(np.broadcast_to(values, shape), scale.power_units)
    config = {
        "grid": grid,
        "spectrum": ({"frame_s": 0.5} if n_frames > 1 else {}) | (spectrum or {}),
        "regions": {name: region for name, (region, _) in regions.items()},
    }
    record = {"input_paths": [recording], "input_sha256": ["ab" * 32], "background_sha256": ""}
    record |= {"channels": np.arange(len(mics_m)), "positions_m": mics_m}
    record["calibration"] = np.ones(len(mics_m))
    with h5py.File(path, "w") as file:
        add_axis(file, "time_s", time_s)
        add_axis(file, "frequency_hz", np.array(frequency_hz, float))
        if (spectrum or {}).get("bands"):
            file["band_lower_hz"], file["band_upper_hz"] = np.outer([0.89, 1.12], frequency_hz)
            file["band_lower_hz"].attrs["units"] = file["band_upper_hz"].attrs["units"] = "Hz"
        add_grid(file, built)
        columns = ["time_s", "frequency_hz", *built.coordinates, "power", "level_db", "id"]
        details = sorted({"level_error_db", *(key for row in rows for key in row)} - {*columns})
        writer = ResultWriter(file, scale, [*columns, *details])
        writer.write_maps(slice(None), slice(None), maps)
        writer.write_sources(rows)
        versions = {"sparsebeam": "0"}
        writer.finish(method, Provenance(config, versions=versions, warnings=[*warnings], **record))
    return path


def first_place(grid):
    """The coordinates of the grid's first point."""
    coordinates = GridSection(**grid).build(MICS_M).coordinates
    return {name: float(values[0]) for name, values in coordinates.items()}
