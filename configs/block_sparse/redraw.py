"""Redraw the figures of Xenaki, Fernandez-Grande and Gerstoft: python redraw.py FOLDER"""

import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from matplotlib.figure import Figure

from sparsebeam_cli import localize
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.config.scene import load_scene
from sparsebeam_cli.io.truth import read_truth, truth_path
from sparsebeam_cli.pipeline.gathering import file_input
from sparsebeam_cli.pipeline.path import path_to_file
from sparsebeam_cli.pipeline.simulation import simulate_to_file
from sparsebeam_cli.views.path import draw_path
from sparsebeam_cli.views.sheet import WIDTH_IN, house_style, save_figure

HERE = Path(__file__).parent
FUSED = {"name": "fused-lasso", "mu_1": 1, "mu_tv": 1}
COMPARED = {
    "Delay-and-sum": {"name": "cbf"},
    "LASSO": {"name": "lasso", "mu_1": 1},
    "TV": {"name": "tv", "mu_tv": 1},
    "Elastic net": {"name": "elastic-net", "mu_1": 1, "mu_2": 1},
    "Fused LASSO": FUSED,
    "Fused LASSO, auto": {"name": "fused-lasso"},
}
THREE = [0, 0.1, 1]


class Experiment:
    """A simulated scene on one of the paper's grids. Amplitudes are those of unit-norm columns."""

    def __init__(self, scratch, scene_name, grid_name="fine"):
        scene, _ = load_scene(HERE / f"{scene_name}-scene.yaml")
        self.config, self.n_mics = HERE / f"{grid_name}.yaml", len(scene.array.positions)
        self.spectra = Path(scratch, f"{scene_name}.h5")
        simulate_to_file(scene, self.spectra, [], force=False)
        self.angles_deg = load_config(self.config).config.grid.angle_deg.values
        self.truth = np.zeros(len(self.angles_deg))
        for source in read_truth(truth_path(self.spectra)).sources:
            cells = np.searchsorted(self.angles_deg, source.coordinates["angle_deg"])
            self.truth[cells] = np.sqrt(self.n_mics * np.array(source.point_power[0]))

    def path(self, name, marks=None, **values):
        output = self.spectra.with_suffix(".path")
        loaded = load_config(self.config, [f"method.name={name}"])
        path_to_file(file_input(self.spectra), loaded, output, values)
        with h5py.File(output) as file:
            return draw_path(file, marks, self.truth)

    def draw(self, axes, title, method, bin_index=-1):
        """Returns the number of non-zero points."""
        overrides = [f"method.{key}={value}" for key, value in method.items()]
        power = localize(self.spectra, self.config, overrides=overrides, jobs=1).power[0, bin_index]
        amplitude = np.sqrt(self.n_mics * power.clip(min=0))
        axes.plot(self.angles_deg, amplitude, drawstyle="steps-mid", linewidth=1)
        axes.plot(self.angles_deg, np.where(self.truth > 0, self.truth, np.nan), "k.", ms=2)
        axes.set(title=title, xlabel="angle (°)", ylabel="|x|", ylim=(0, None))
        return np.count_nonzero(amplitude)

    def comparison(self, title, bin_index=-1):
        figure = _sheet(f"{title}; every mu is 1 but in the last map", 5.4)
        places = figure.subplot_mosaic("abc;def;ggg", height_ratios=[1, 1, 0.8])
        counts = [
            self.draw(places[place], name, method, bin_index)
            for place, (name, method) in zip("abcdef", COMPARED.items(), strict=True)
        ]
        bars = places["g"].bar(["Truth", *COMPARED], [np.count_nonzero(self.truth), *counts])
        places["g"].bar_label(bars)
        places["g"].axhline(self.n_mics, color="k", linestyle=":", linewidth=1)
        places["g"].set(title="Non-zero points; dotted: the number of sensors", ylim=(0, 220))
        return figure


def _sheet(title, height_in):
    figure = Figure(figsize=(WIDTH_IN, height_in), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", weight="bold")
    return figure


def coherence(scratch):
    figure = _sheet("Fused LASSO, mu_1 = mu_tv = 1", 2.6)
    left, right = figure.subplots(1, 2)
    Experiment(scratch, "blocks").draw(left, "Each source in phase", FUSED)
    Experiment(scratch, "incoherent-blocks").draw(right, "Random phases", FUSED)
    return figure


def tuned(scratch):
    figure = _sheet("Simulated loudspeaker and fan at 2 kHz", 4.2)
    for row, name, mu_1 in zip(
        figure.subplots(2, 3), ("loudspeaker", "fan"), (2.4, 1.4), strict=True
    ):
        experiment = Experiment(scratch, name)
        experiment.draw(row[0], f"The {name}: delay-and-sum", {"name": "cbf"})
        experiment.draw(row[1], f"mu_1 = {mu_1}, mu_tv = 0.8", FUSED | {"mu_1": mu_1, "mu_tv": 0.8})
        experiment.draw(row[2], "auto", {"name": "fused-lasso"})
    return figure


def figures(scratch):
    """Each of the paper's figure numbers, with the figure. Fig. 7 is a photograph."""
    points, blocks = (Experiment(scratch, name, "coarse") for name in ("points", "coarse-blocks"))
    yield 1, points.path("lasso", [0, 0.38, 1.14, 1.76], mu_1=np.arange(0, 2.21, 0.02).tolist())
    yield 2, blocks.path("tv", [0, 1, 5, 9], mu_tv=np.arange(0, 10.1, 0.125).tolist())
    mixed = Experiment(scratch, "mixed")
    yield 3, mixed.path("fused-lasso", mu_1=THREE, mu_tv=THREE)
    yield 4, coherence(scratch)
    yield 5, mixed.path("elastic-net", mu_1=THREE, mu_2=THREE)
    yield 6, Experiment(scratch, "blocks").comparison("Two extended sources")
    for first, name in ((8, "loudspeaker"), (10, "fan")):
        experiment = Experiment(scratch, name)
        yield first, experiment.comparison(f"Simulated {name} at 200 Hz", 0)
        yield first + 1, experiment.comparison(f"Simulated {name} at 2 kHz", 1)
    yield 12, tuned(scratch)


def redraw(folder):
    with tempfile.TemporaryDirectory() as scratch, house_style():
        for number, figure in figures(scratch):
            save_figure(figure, Path(folder, f"block-sparse-{number}.png"))


if __name__ == "__main__":
    redraw(sys.argv[1] if len(sys.argv) > 1 else ".")
