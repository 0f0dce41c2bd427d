"""Talkers in rooms, measured and simulated: python -m benchmarks.talkers"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import logging
from collections import Counter
from functools import partial

import click
import numpy as np

from benchmarks import talker_scenes as scenes
from benchmarks.field_scenes import span
from sparsebeam_cli import localize

FOUND_DEG = 10
CIRCLE = {"azimuth_deg": span(0, 358, 2)}
_CHECKED = {
    "azimuth_deg": "azimuth_error_deg",
    "elevation_deg": "elevation_error_deg",
    "level_db": "level_error_db",
}


def rows_of(scene, method="bbf", **spectrum):
    """A line gets half a circle of azimuths. Without a `method`, the product chooses all else."""
    config = {
        "input": {"sample_rate_hz": scenes.RATE_HZ},
        "array": {"positions": scene.mics_m.tolist()},
    }
    if method:
        spectrum = {
            "block_size": 512,
            "range_hz": list(scenes.RANGE_HZ),
            "bands": "total",
        } | spectrum
        dome = CIRCLE | {"elevation_deg": span(-85 if np.ptp(scene.mics_m[:, 2]) else 0, 85, 5)}
        grid = dome if np.ptp(scene.mics_m[:, 1]) else {"azimuth_deg": span(0, 180, 2)}
        config |= {"grid": grid, "spectrum": spectrum, "method": {"name": method}}
    rows = localize(scene.samples, config, jobs=1).sources
    # In a range of the product's own choice, the true level is another.
    names = (name for name in rows.dtype.names if method or name != "level_error_db")
    return {name: rows[name] for name in names} | _as_azimuths(rows)


def _as_azimuths(rows):
    if "angle_deg" in rows.dtype.names:
        return {"azimuth_deg": 90 - rows["angle_deg"], "azimuth_error_deg": rows["angle_error_deg"]}
    if "x_m" in rows.dtype.names:
        return {"azimuth_deg": np.degrees(np.arctan2(rows["y_m"], rows["x_m"]))}
    return {}


def norm_music(scene):
    """pyroomacoustics' NormMUSIC, which is told the count."""
    import pyroomacoustics as pra

    spectra = pra.transform.stft.analysis(scene.samples, 512, 256, pra.hann(512)).T
    turns = np.radians(np.arange(0, 360 if np.ptp(scene.mics_m[:, 1]) else 181, 2))
    count, mics_m = len(scene.azimuths_deg), scene.mics_m.T
    peer = pra.doa.NormMUSIC(mics_m, scenes.RATE_HZ, 512, num_src=count, azimuth=turns)
    peer.locate_sources(spectra, freq_range=list(scenes.RANGE_HZ))
    return {"azimuth_deg": np.degrees(peer.azimuth_recon)}


def score(scene, rows):
    """Counts, and the errors of the azimuths that are found."""
    turns_deg = (rows["azimuth_deg"][:, None] - scene.azimuths_deg + 180) % 360 - 180
    found = np.flatnonzero(abs(turns_deg).min(axis=0, initial=180) <= FOUND_DEG)
    own = np.array([abs(turns_deg[:, talker]).argmin() for talker in found], int)
    talkers = len(scene.azimuths_deg)
    counts = Counter(talkers=talkers, missed=talkers - len(found), false=len(turns_deg) - len(own))
    errors = {"azimuth_deg": turns_deg[own, found]}
    for name, truth in (("elevation_deg", scene.elevations_deg), ("level_db", scene.levels_db)):
        if truth is not None and _CHECKED[name] in rows:
            errors[name] = rows[name][own] - truth[found]
    for name in (name for name in errors if _CHECKED[name] in rows):
        counts[name] = len(found)
        counts[name, "held"] = int(np.sum(abs(errors[name]) <= 1.96 * rows[_CHECKED[name]][own]))
    return counts, errors


def line_of(name, scored):
    counts, errors = zip(*scored, strict=True)
    total = sum(counts, Counter())
    cells = [name, *(total[key] for key in ("talkers", "missed", "false"))]
    for column in _CHECKED:
        values = np.concatenate([each.get(column, []) for each in errors])
        held = f" ({total[column, 'held'] / total[column]:.0%})" if total[column] else ""
        cells.append(f"{np.sqrt(np.mean(values**2)):.1f}{held}" if len(values) else "")
    return f"| {' | '.join(map(str, cells))} |"


@click.command()
@click.option("--seeds", default=40, show_default=True, help="Draws for each number of talkers.")
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--method", default="bbf", show_default=True, help="Or norm-music, or no-config.")
@click.option("--voice", default="kinect", show_default=True, type=click.Choice(scenes.VOICES))
@click.option("--only", default="", help="The sets whose names hold this text.")
def main(seeds, first_seed, method, voice, only):
    logging.disable()
    solve = {"norm-music": norm_music, "no-config": partial(rows_of, method=None)}
    solve = solve.get(method, partial(rows_of, method=method))
    draws, voice = range(first_seed, first_seed + seeds), scenes.VOICES[voice]
    takes = sorted((scenes.data_folder() / "respeaker-4mic-speech").glob("*/*.wav"))
    sets = {
        "simulated": (scenes.simulated(seed, n, voice) for seed in draws for n in (1, 2, 3)),
        "with a fan": (
            scenes.simulated(seed, 2 + seed % 2, voice, last=scenes.fan) for seed in draws
        ),
        "r3vival": (scenes.r3vival(seed, n, voice) for seed in draws for n in (1, 2, 3)),
        "respeaker": map(scenes.respeaker, takes),
    }
    print("| Set | Sources | Missed | False rows | Azimuth, ° | Elevation, ° | Level, dB |")
    print("|---" * 7 + "|")
    for name in (name for name in sets if only in name):
        print(line_of(name, [score(scene, solve(scene)) for scene in sets[name]]), flush=True)


if __name__ == "__main__":
    main()
