"""Time records in Universal Files (datasets 58 and 58b), through pyuff."""

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.formats import refusing_faults
from sparsebeam_cli.io.recordings.channels import Channel, channels_recording
from sparsebeam_cli.io.recordings.layout import Layout, rate_of_step_hz
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.limits import MAX_LOADED_BYTES, refuse_above

_FUNCTION_DATASET = 58
_GENERAL_FUNCTION, _TIME_RESPONSE = 0, 1
_TIME_AXIS = 17
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6}


def uff_recording(path: Path, name: str, layout: Layout) -> Recording:
    size = path.stat().st_size
    refuse_above(MAX_LOADED_BYTES, size, f"bytes in {name}", "export a shorter part, or WAV")
    with opened(path) as file:
        file.seek(max(0, size - 256))
        # pyuff passes over a dataset that lacks its closing line, and a channel would vanish.
        if not file.read().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
            raise InputError(f"{name} is cut short; get a whole copy.")
    with refusing_faults(name, "Universal File"):
        universal = pyuff.UFF(str(path))
        numbers = np.flatnonzero(universal.get_set_types() == _FUNCTION_DATASET).tolist()
        records = filter(_is_time_record, map(universal.read_sets, numbers))
        channels = [_channel(record, name) for record in records]
    if not channels:
        raise InputError(
            f"{name} holds no time records in datasets 58; export the time data, not its spectra."
        )
    return channels_recording(channels, name, "UFF 58", layout)


def _is_time_record(record: dict[str, Any]) -> bool:
    over_time = (
        record["abscissa_spec_data_type"] == _TIME_AXIS
        or record["abscissa_axis_units_lab"].lower() in _SECONDS
    )
    kinds = (_TIME_RESPONSE, _GENERAL_FUNCTION) if over_time else (_TIME_RESPONSE,)
    return record["func_type"] in kinds and np.isrealobj(record["data"])


def _channel(record: dict[str, Any], name: str) -> Channel:
    label, samples = f"node {record['rsp_node']}", record["data"][: record["num_pts"]]
    time_s = record["x"][: len(samples)] * _SECONDS.get(
        record["abscissa_axis_units_lab"].lower(), 1
    )
    step_s = (time_s[-1] - time_s[0]) / (len(time_s) - 1)
    # Times that are listed one by one have six digits.
    deviation_s = abs(time_s - time_s[0] - step_s * np.arange(len(time_s))).max()
    if not step_s > 0 or deviation_s > 0.1 * step_s + 1e-5 * abs(time_s).max():
        raise InputError(f"{label} in {name} is not evenly sampled; export it at a fixed rate.")
    return Channel(
        label,
        len(samples),
        samples.dtype,
        samples.__getitem__,
        rate_of_step_hz(step_s),
        record["ordinate_axis_units_lab"],
        float(time_s[0]),
        f"lacks samples of {label}" if len(samples) < record["num_pts"] else None,
    )
