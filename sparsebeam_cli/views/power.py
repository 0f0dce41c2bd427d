"""Sound power as tables: of each map, region and source."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import read_scale, source_pages

TOTAL, BY_REGION = "holography/sound_power", "holography/region_sound_power"


def region_powers(names: Any, powers: Any) -> dict[str, Real]:
    """Each (T, F), from the datasets `holography/region` and `BY_REGION`."""
    return dict(zip(map(str, names[()]), np.moveaxis(powers[()], 2, 0), strict=True))


def _of_regions(file: h5py.File) -> dict[str, Real]:
    if BY_REGION not in file:
        return {}
    return region_powers(file["holography/region"].asstr(), file[BY_REGION])


def whole_levels_db(file: h5py.File) -> tuple[float, dict[str, float]]:
    """Of all sources and of each region: summed over frequency, and averaged over time."""

    def level_db(power: Real) -> float:
        whole = math.nan if np.isnan(power).all() else np.nansum(power, axis=1).mean()
        return float(read_scale(file).of_sound_power.level_db(whole or math.nan))

    by_region = {name: level_db(power) for name, power in _of_regions(file).items()}
    return level_db(file[TOTAL][()]), by_region


def power_rows(file: h5py.File) -> Iterator[Sequence[Any]]:
    """The header, then each map's total, each region's share of it, and each source's."""
    scale, place = read_scale(file).of_sound_power, ["x_m", "y_m", "z_m"]
    yield ["kind", "name", "time_s", "frequency_hz", *place, "sound_power_w", "sound_power_db"]
    times_s, bands_hz = (file[name][()].tolist() for name in ("time_s", "frequency_hz"))
    groups = [("total", "", file[TOTAL][()])]
    groups += [("region", *each) for each in _of_regions(file).items()]
    for kind, name, power in groups:
        for time_s, of_bands in zip(times_s, power, strict=True):
            levels = zip(bands_hz, of_bands.tolist(), scale.level_db(of_bands), strict=True)
            yield from ([kind, name, time_s, hz, "", "", "", *both] for hz, *both in levels)
    if "sound_power_db" in file["sources"]:  # results of 0.2.0 have the totals only
        for page in source_pages(file):
            for *row, level_db in page[
                ["id", "time_s", "frequency_hz", *place, "sound_power_db"]
            ].tolist():
                yield ["source", *row, scale.reference_power * 10 ** (level_db / 10), level_db]
