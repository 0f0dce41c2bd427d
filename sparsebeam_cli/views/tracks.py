"""Who was where, when and how loud: one row for each confirmed track."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import read_provenance, read_scale, source_pages
from sparsebeam_cli.sources.tracking import TAIL, rows_to_confirm

_Key = tuple[float, int]  # frequency and id


class _Row(NamedTuple):
    time_s: float
    length_s: float
    power: float
    place: Real


@dataclass
class _Sums:
    start_s: float
    first: Real
    last: Real
    place: Real
    end_s: float = 0.0
    heard_s: float = 0.0
    n_frames: int = 0
    energy: float = 0.0


def track_table(file: h5py.File) -> tuple[list[str], list[list[Any]]]:
    """The columns, and the rows by frequency and id.

    A place is the mean weighted by energy, and a level the mean over the frames with a row.
    """
    names = file["sources"].attrs["columns"].split()
    axes = names[2 : names.index("power")]
    config, time_s = read_provenance(file).config, file["time_s"][()]
    frame_s = config.get("spectrum", {}).get("frame_s") or float(time_s[1] - time_s[0])
    tracks: dict[_Key, _Sums] = {}
    for key, (at_s, length_s, power, place) in _rows(file, axes, frame_s):
        sums = tracks.setdefault(key, _Sums(at_s - length_s / 2, place, place, 0 * place))
        if axes[0] == "azimuth_deg":  # the short way round
            place[0] = sums.last[0] + (place[0] - sums.last[0] + 180) % 360 - 180
        sums.last, sums.end_s = place, at_s + length_s / 2
        sums.heard_s += length_s
        sums.n_frames += 1
        sums.energy += power * length_s
        sums.place += power * length_s * place
    needed, scale, rows = min(rows_to_confirm(frame_s), len(time_s)), read_scale(file), []
    lowest_deg = float(file["azimuth_deg"][0]) if "azimuth_deg" in file else None
    for (frequency_hz, identity), sums in sorted(tracks.items()):
        if sums.n_frames >= needed:
            places = np.array([sums.place / sums.energy, sums.first, sums.last])
            if lowest_deg is not None and np.ptp(file["azimuth_deg"]) > 180:
                places[:, 0] = (places[:, 0] - lowest_deg) % 360 + lowest_deg
            level_db = float(scale.level_db(sums.energy / sums.heard_s))
            when = [sums.start_s, sums.end_s, sums.heard_s]
            rows.append(
                [
                    identity,
                    frequency_hz,
                    *when,
                    *places[0].tolist(),
                    level_db,
                    *places[1:].ravel().tolist(),
                ]
            )
    ends = [f"{end}_{name}" for end in ("start", "end") for name in axes]
    return ["id", "frequency_hz", "start_s", "end_s", "heard_s", *axes, "level_db", *ends], rows


def _rows(file: h5py.File, axes: list[str], frame_s: float) -> Iterator[tuple[_Key, _Row]]:
    """Without what a loud frame spills into the pause before or after it."""
    time_s, held = file["time_s"][()], dict[_Key, _Row]()
    last_s = 2 * (time_s[-1] - time_s[-2]) - frame_s  # the last frame ends with the recording
    for page in source_pages(file):
        places = np.stack([page[name] for name in axes], axis=1)
        listed = page[["frequency_hz", "id", "time_s", "power"]].tolist()
        for (frequency_hz, identity, at_s, power), place in zip(listed, places, strict=True):
            key, length_s = (frequency_hz, identity), last_s if at_s == time_s[-1] else frame_s
            if before := held.get(key):
                is_next = at_s - before.time_s < 1.5 * frame_s
                if is_next and power < TAIL * before.power:
                    continue
                if not (is_next and before.power < TAIL * power):
                    yield key, before
            held[key] = _Row(at_s, length_s, power, place)
    yield from held.items()
