"""A fan and a pass-by, against Acoular's trajectory beamformer and CLEAN-T.

`python -m benchmarks.speed_motion`. Both sides get the same samples and grid, and each its own
band filter. Times are CPU seconds, after a first run that loads the compiled code.
"""

import logging
import time

import numpy as np

from benchmarks import moving_scenes as scenes
from sparsebeam_cli import localize

_SHARP_SECONDS = 0.25  # CLEAN-T takes over a minute for each second
_NEAR_STEPS = 3  # grid steps around a true source, in which a sharp map's cells are taken to be it


def acoular_spectra(scene, band_hz, sharp):
    """(F, X, Y): the band's rms spectrum at the origin, of a source at rest in each cell."""
    import acoular as ac
    from scipy.signal import butter, sosfiltfilt

    ac.config.global_caching = "none"
    config, axes = scene.config, axes_of(scene)
    points_m = np.stack(np.meshgrid(*axes, [config["grid"]["z_m"]], indexing="ij"), -1).reshape(
        -1, 3
    )
    time_s, motion = (
        np.linspace(0, len(scene.samples) / scenes.RATE_HZ + 0.1, 2001),
        config["motion"],
    )
    if "rotation" in motion:
        # Acoular turns a grid with the tangent of its path: here a tiny circle around the hub.
        angle = motion["rotation"]["rpm"] * np.pi / 30 * time_s
        path_m = np.c_[1e-6 * np.sin(angle), -1e-6 * np.cos(angle), 1 + 0 * angle]
        own_m, keys = points_m - [0, 0, 1], {"rvec": np.array([0.0, 0, 1]), "conv_amp": False}
    else:
        path_m = np.outer(time_s - motion["at_s"], motion["velocity_m_s"])
        own_m, keys = points_m, {"conv_amp": False}
    steer = ac.SteeringVector(
        grid=ac.ImportGrid(pos=own_m.T.copy()),
        mics=ac.MicGeom(pos_total=np.transpose(config["array"]["positions"]).copy()),
        env=ac.Environment(c=scenes.SPEED_M_S),
        ref=1.0,
    )
    samples = scene.samples
    if sharp:  # or it would clean the whole spectrum
        wide = butter(4, band_hz * [0.85, 1.15], "bandpass", fs=scenes.RATE_HZ, output="sos")
        samples = sosfiltfilt(wide, samples, axis=0)
    beams = (ac.BeamformerCleantTraj if sharp else ac.BeamformerTimeTraj)(
        source=ac.TimeSamples(data=samples.copy(), sample_freq=scenes.RATE_HZ),
        steer=steer,
        trajectory=ac.Trajectory(points=dict(zip(time_s, map(tuple, path_m), strict=True))),
        **keys,
    )
    signals = np.concatenate([each.copy() for each in beams.result(512)])
    frequency_hz = np.fft.rfftfreq(len(signals), 1 / scenes.RATE_HZ)
    inside = (frequency_hz >= band_hz[0]) & (frequency_hz < band_hz[1])
    # Its linear interpolation takes 0.7 dB from 4 kHz at this rate, which is given back here.
    droop = np.sinc(frequency_hz[inside, None] / scenes.RATE_HZ) ** 2
    spectra = np.fft.rfft(signals, axis=0)[inside] * (2**0.5 / len(signals) / droop)
    return (spectra / np.linalg.norm(points_m, axis=1)).reshape(-1, *map(len, axes))


def axes_of(scene):
    spans = (scene.config["grid"][name] for name in ("x_m", "y_m"))
    return [np.arange(each["start"], each["stop"] + 1e-9, each["step"]) for each in spans]


def map_errors(scene, spectra):
    """The rms errors in mm and dB of the centroid and the sum of the cells around each source.

    The cells are added as powers or as signals, whichever comes nearer to the truth.
    """
    power = np.sum(abs(spectra) ** 2, axis=0)
    x_m, y_m = np.meshgrid(*axes_of(scene), indexing="ij")
    rows = []
    for true_x_m, true_y_m, true_db in scene.truth:
        near = power * (
            np.hypot(x_m - true_x_m, y_m - true_y_m) < _NEAR_STEPS * (x_m[1, 0] - x_m[0, 0])
        )
        if near.any():
            place_m = np.average(x_m, weights=near), np.average(y_m, weights=near)
            sums = near.sum(), np.sum(abs(spectra[:, near > 0].sum(axis=1)) ** 2)
            levels_db = 10 * np.log10(np.array(sums) / 4e-10)
            rows.append((*place_m, levels_db[abs(levels_db - true_db).argmin()]))
    return row_errors(scene, np.array(rows, [(name, float) for name in ("x_m", "y_m", "level_db")]))


def row_errors(scene, rows):
    rms_m, rms_db = np.sqrt(np.mean(scenes.errors(rows, scene.truth) ** 2, axis=0))
    return f"{1000 * rms_m:.1f} mm, {rms_db:.2f} dB"


def cpu_seconds(function, *arguments, **keys):
    start_s = time.process_time()
    outcome = function(*arguments, **keys)
    return time.process_time() - start_s, outcome


def compare(name, make, band_hz):
    for method, seconds in (("cbf", 1.0), ("ibf", _SHARP_SECONDS)):
        scene, keys = make(2000, seconds), {"overrides": [f"method={method}"], "jobs": 1}
        ours_s, result = cpu_seconds(localize, scene.samples, scene.config, **keys)
        peer_s, spectra = cpu_seconds(acoular_spectra, scene, band_hz, sharp=method == "ibf")
        print(
            f"{name}, {method}: {ours_s:.2f} s against {peer_s:.1f} s, {peer_s / ours_s:.0f} times"
        )
        if method == "ibf":
            print(f"  errors of the table: {row_errors(scene, result.sources)}")
            print(f"  of the map: {map_errors(scene, result.power[0] ** 0.5)}")
            print(f"  of CLEAN-T's map: {map_errors(scene, spectra)}")
        else:
            power = np.sum(abs(spectra) ** 2, axis=0)
            apart_db = 10 * np.log10(result.power[0, 0] / power)[power > power.max() / 10**1.5]
            print(f"  the top 15 dB differ by {apart_db.min():+.2f} to {apart_db.max():+.2f} dB")


def main():
    logging.getLogger("sparsebeam").setLevel(logging.ERROR)
    warming, third_hz = scenes.fan(0, 0.05), scenes.band_edges_hz(4000, 1 / 3)
    localize(warming.samples, warming.config, overrides=["method=cbf"], jobs=1)
    warming.config["grid"] = dict(warming.config["grid"], x_m=scenes.span(0, 0.02, 0.02))
    for sharp in (False, True):
        acoular_spectra(warming, third_hz, sharp)
    compare("fan", scenes.fan, third_hz)
    compare("pass-by", scenes.pass_by, scenes.band_edges_hz(2000, 1))


if __name__ == "__main__":
    main()
