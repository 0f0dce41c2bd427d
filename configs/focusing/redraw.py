"""Redraw the experiments of Antoni, Le Magueresse and Leclere: python redraw.py FOLDER"""

import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from sparsebeam_cli import localize
from sparsebeam_cli.config.scene import load_scene
from sparsebeam_cli.pipeline.simulation import simulate_to_file

HERE = Path(__file__).parent
RANGE_DB = 40
AS_PRINTED = {"aperture": "hann", "noise": "white", "start": "gaussian"}
POWER_LAW = {"prior": "generalized-gaussian", **AS_PRINTED}
BEAMFORMING = ("Delay-and-sum", {"name": "cbf"})
FOCUSING = ("bf", {"name": "bf", "aperture": "hann", "noise": "white"})
TWO_MONOPOLES = (
    BEAMFORMING,
    FOCUSING,
    ("ibf as printed, p = 1", {"name": "ibf", "p": 1, **POWER_LAW}),
    ("ibf as printed, p = 0", {"name": "ibf", "p": 0, **POWER_LAW}),
    ("ibf as printed, Student-t", {"name": "ibf", **AS_PRINTED}),
    ("ibf, defaults", {"name": "ibf"}),
)
FOUR_MONOPOLES = (
    BEAMFORMING,
    FOCUSING,
    ("ibf as printed", {"name": "ibf", **AS_PRINTED}),
    ("bbf as printed", {"name": "bbf", **AS_PRINTED}),
    ("ibf, defaults", {"name": "ibf"}),
    ("bbf, defaults", {"name": "bbf"}),
)


def results(experiment, methods):
    """The scene, and each method's title and result."""
    scene, _ = load_scene(HERE / f"{experiment}-scene.yaml")
    with tempfile.TemporaryDirectory() as folder:
        spectra = Path(folder, "spectra.h5")
        simulate_to_file(scene, spectra, [], force=False)
        for title, method in methods:
            overrides = [f"method.{key}={value}" for key, value in method.items()]
            yield scene, title, localize(spectra, HERE / f"{experiment}.yaml", overrides=overrides)


def two_monopoles():
    figure = Figure(figsize=(13, 5.5), layout="constrained")
    panels = figure.subplots(2, len(TWO_MONOPOLES), sharex=True, sharey=True)
    runs = results("two-monopoles", TWO_MONOPOLES)
    for column, (scene, title, result) in zip(panels.T, runs, strict=True):
        top_db = scene.sources[0].level_db + 5
        for axes, bin_hz, level_db in zip(
            column, result.frequency_hz, result.level_db[0], strict=True
        ):
            axes.plot(result.axes["x_m"], level_db.clip(min=0), label="Map")
            truth = [(each.x_m, each.level_db) for each in scene.sources]
            axes.plot(*zip(*truth, strict=True), "ko", fillstyle="none", label="Truth")
            axes.set(xlim=(-0.5, 0.5), ylim=(top_db - RANGE_DB - 10, top_db))
            axes.set_title(f"{title}\n{bin_hz:g} Hz", fontsize=10)
    panels[0, 0].legend(loc="lower left")
    figure.supxlabel("x (m)")
    figure.supylabel(f"Level ({result.scale.label})")
    return figure


def four_monopoles():
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels = figure.subplots(3, 2, sharex=True, sharey=True)
    runs = results("four-monopoles", FOUR_MONOPOLES)
    for axes, (_, title, result) in zip(panels.flat, runs, strict=True):
        relative_db = (result.level_db[0] - result.level_db[0].max(axis=1, keepdims=True)).T
        image = axes.pcolormesh(
            result.frequency_hz,
            result.axes["x_m"],
            relative_db.clip(min=-RANGE_DB),
            vmin=-RANGE_DB,
            vmax=0,
            shading="nearest",
        )
        axes.set(title=title, xscale="log", xlim=result.frequency_hz[[0, -1]], ylim=(-0.2, 0.3))
    figure.colorbar(image, ax=panels, label="dB re each bin's maximum")
    figure.supxlabel("Frequency (Hz)")
    figure.supylabel("x (m)")
    return figure


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    two_monopoles().savefig(folder / "focusing-two-monopoles.png", dpi=80)
    four_monopoles().savefig(folder / "focusing-four-monopoles.png", dpi=80)
