"""Positions among the variables of a NumPy, MATLAB or HDF5 file."""

import re
from pathlib import Path
from posixpath import basename, dirname, join

import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.formats import Format
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.tables.channel_order import refuse_unless_ascending
from sparsebeam_cli.io.tables.coordinates import Points
from sparsebeam_cli.io.tables.lengths import axis_of, unit_in_name
from sparsebeam_cli.io.variables import Variables, read_variables

_POSITIONS_NAME = re.compile("mic|pos|coord|geom|xyz|array|sensor", re.IGNORECASE)
_MICROPHONE_NAME = re.compile("mic|sensor", re.IGNORECASE)
_CHANNEL_NAME = re.compile("(.*_)?(channels?|chan|ch)(_.*)?", re.IGNORECASE)


def stored_points(path: Path, kind: Format, most_bytes: int) -> Points:
    """From a matrix with a row or a column for each point, or from vectors x, y and z."""
    if kind == "HDF5":
        variables = _hdf5_variables(path, most_bytes)
    else:
        variables = read_variables(path, kind, most_bytes)
    real = {name: each for name, each in variables.items() if each.dtype.kind in "fiu"}
    candidates = {
        name: each if each.shape[1] <= 3 else each.T
        for name, each in real.items()
        if each.ndim == 2 and min(each.shape) in (2, 3)
    } | _joined_axes(real)
    names = list(candidates)
    for likelier in (_POSITIONS_NAME, _MICROPHONE_NAME):
        names = list(filter(likelier.search, names)) or names
    if len(names) > 1:
        raise InputError(
            f"{path} has several variables that could be positions ({', '.join(names[:5])}); "
            "save the one that is meant in a file of its own."
        )
    if not names or not np.isfinite(values := candidates[names[0]].astype(float)).all():
        raise InputError(
            f"{path} holds no positions within the limit of {most_bytes:,} bytes; "
            "save finite numbers of shape (points, 3)."
        )
    for name, each in real.items():
        if _CHANNEL_NAME.fullmatch(basename(name)) and each.size == len(values):
            refuse_unless_ascending(list(map(str, each.flat)), path, name, "remove that variable")
    scopes = (names[0], dirname(names[0]))
    unit_keys = [join(scope, key) for scope in scopes for key in ("units", "unit")]
    stated = [str(variables[key]) for key in unit_keys if key in variables]
    # The name of an NPY file's array is the file's, which is no statement of its unit.
    labels = stated if kind == "NPY" and names[0] == path.stem else [basename(names[0]), *stated]
    unit = next(filter(None, map(unit_in_name, labels)), None)
    return Points(np.pad(values, ((0, 0), (0, 3 - values.shape[1]))), unit)


def _joined_axes(variables: Variables) -> Variables:
    """Vectors x, y and perhaps z as one matrix, under the name of x."""
    axes = {(dirname(name), axis_of(basename(name))): name for name in variables}
    joined = {}
    for (scope, axis), name in axes.items():
        if axis == "x" and (scope, "y") in axes and variables[name].size > 1:
            vectors = [
                variables[axes[scope, each]].ravel() for each in "xyz" if (scope, each) in axes
            ]
            if {len(vector) for vector in vectors} <= {1, len(vectors[0])}:
                joined[name] = np.column_stack(np.broadcast_arrays(*vectors))
    return joined


def _hdf5_variables(path: Path, most_bytes: int) -> Variables:
    variables = {}
    with reading.open_hdf5(path) as file, reading.refusing_damage(str(path)):
        for name, dataset in reading.numeric_datasets(file).items():
            if dataset.nbytes <= most_bytes:
                values = reading.read(reading.find(file, name), ())
                variables[name] = values.T if reading.is_matlab(dataset) else values
                for node in (dataset, dataset.parent):
                    if unit := reading.text(node, "units", "unit"):
                        variables[join(node.name, "units")] = np.array(unit)
    return variables
