"""Who was where, when and how loud: one row for each confirmed track."""

from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import SourceTable, read_provenance, read_scale, source_pages
from sparsebeam_cli.sources.tracking import rows_to_confirm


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
    last_s = 2 * (time_s[-1] - time_s[-2]) - frame_s  # the last frame ends with the recording
    tracks: dict[tuple[float, int], _Sums] = {}
    for page in source_pages(file):
        _add(tracks, page, axes, np.where(page["time_s"] == time_s[-1], last_s, frame_s))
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


def _add(
    tracks: dict[tuple[float, int], _Sums], page: SourceTable, axes: list[str], lengths_s: Real
) -> None:
    places = np.stack([page[name] for name in axes], axis=1)
    rows = page[["frequency_hz", "id", "time_s", "power"]].tolist()
    for (frequency_hz, identity, time_s, power), place, length_s in zip(
        rows, places, lengths_s.tolist(), strict=True
    ):
        sums = tracks.setdefault(
            (frequency_hz, identity), _Sums(time_s - length_s / 2, place, place, 0 * place)
        )
        if axes[0] == "azimuth_deg":  # the short way round
            place[0] = sums.last[0] + (place[0] - sums.last[0] + 180) % 360 - 180
        sums.last, sums.end_s = place, time_s + length_s / 2
        sums.heard_s += length_s
        sums.n_frames += 1
        sums.energy += power * length_s
        sums.place += power * length_s * place
