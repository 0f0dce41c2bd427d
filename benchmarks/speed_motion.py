"""A fan and a pass-by, against Acoular's trajectory beamformer and CLEAN-T.

`python -m benchmarks.speed_motion`. Both sides get the same samples and grid, and each its own
band filter. Times are CPU seconds, after a first run that loads the compiled code.
"""

import logging
import time

import numpy as np

from benchmarks import moving_scenes as scenes
from sparsebeam_cli import localize

_SECONDS = 0.3
_CLEAN_ITERATIONS = 10  # a tenth of Acoular's default; each takes as long as the beamformer
_NEAR_M = 3  # grid steps around a true source, in which a sharp map's cells are taken to be it


def acoular_map(scene, band_hz, sharp, seconds=_SECONDS):
    """(X, Y): the power at the origin of a source at rest, in Pa^2."""
    import acoular as ac
    from scipy.signal import butter, sosfiltfilt

    ac.config.global_caching = "none"
    config, axes = scene.config, axes_of(scene)
    points_m = np.stack(np.meshgrid(*axes, [config["grid"]["z_m"]], indexing="ij"), -1).reshape(
        -1, 3
    )
    time_s, motion = np.linspace(0, seconds + 0.1, 2001), config["motion"]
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
        samples, keys = sosfiltfilt(wide, samples, axis=0), keys | {"n_iter": _CLEAN_ITERATIONS}
    beams = (ac.BeamformerCleantTraj if sharp else ac.BeamformerTimeTraj)(
        source=ac.TimeSamples(data=samples.copy(), sample_freq=scenes.RATE_HZ),
        steer=steer,
        trajectory=ac.Trajectory(points=dict(zip(time_s, map(tuple, path_m), strict=True))),
        **keys,
    )
    signals = np.concatenate([each.copy() for each in beams.result(512)])
    frequency_hz = np.fft.rfftfreq(len(signals), 1 / scenes.RATE_HZ)
    inside = (frequency_hz >= band_hz[0]) & (frequency_hz < band_hz[1])
    power = 2 * np.sum(abs(np.fft.rfft(signals, axis=0)[inside] / len(signals)) ** 2, axis=0)
    return (power / np.sum(points_m**2, axis=1)).reshape(*map(len, axes))


def axes_of(scene):
    spans = (scene.config["grid"][name] for name in ("x_m", "y_m"))
    return [np.arange(each["start"], each["stop"] + 1e-9, each["step"]) for each in spans]


def map_errors(scene, power):
    """The rms errors in mm and dB of the centroid and the sum of the cells around each source."""
    x_m, y_m = np.meshgrid(*axes_of(scene), indexing="ij")
    rows = []
    for true_x_m, true_y_m, _ in scene.truth:
        near = power * (
            np.hypot(x_m - true_x_m, y_m - true_y_m) < _NEAR_M * (x_m[1, 0] - x_m[0, 0])
        )
        if near.any():
            place_m = np.average(x_m, weights=near), np.average(y_m, weights=near)
            rows.append((*place_m, 10 * np.log10(near.sum() / 4e-10)))
    return row_errors(scene, np.array(rows, [(name, float) for name in ("x_m", "y_m", "level_db")]))


def row_errors(scene, rows):
    rms_m, rms_db = np.sqrt(np.mean(scenes.errors(rows, scene.truth) ** 2, axis=0))
    return f"{1000 * rms_m:.1f} mm, {rms_db:.2f} dB"


def cpu_seconds(function, *arguments, **keys):
    start_s = time.process_time()
    outcome = function(*arguments, **keys)
    return time.process_time() - start_s, outcome


def compare(name, scene, band_hz):
    for method, sharp in (("cbf", False), ("ibf", True)):
        keys = {"overrides": [f"method={method}"], "jobs": 1}
        localize(scene.samples[:2048], scene.config, **keys)
        acoular_map(scene._replace(samples=scene.samples[:1100]), band_hz, False)
        ours_s, result = cpu_seconds(localize, scene.samples, scene.config, **keys)
        peer_s, power = cpu_seconds(acoular_map, scene, band_hz, sharp)
        if sharp:
            agreement = (
                f"errors: table {row_errors(scene, result.sources)}; map "
                f"{map_errors(scene, result.power[0, 0])}; CLEAN-T's map {map_errors(scene, power)}"
            )
        else:
            apart_db = 10 * np.log10(result.power[0, 0] / power)[power > power.max() / 10**1.5]
            agreement = f"top 15 dB: {apart_db.min():+.2f} to {apart_db.max():+.2f} dB from Acoular"
        print(
            f"{name}, {method}: {ours_s:.2f} s against {peer_s:.1f} s, "
            f"{peer_s / ours_s:.0f} times; {agreement}",
            flush=True,
        )


def main():
    logging.getLogger("sparsebeam").setLevel(logging.ERROR)
    compare("fan", scenes.fan(2000, _SECONDS), scenes.band_edges_hz(4000, 1 / 3))
    compare("pass-by", scenes.pass_by(2000, _SECONDS), scenes.band_edges_hz(2000, 1))


if __name__ == "__main__":
    main()
