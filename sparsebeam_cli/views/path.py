"""The picture of a solution path over one mu, or of a grid of solutions over two."""

from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN
from sparsebeam_cli.views.wording import axis_label, frequency_text

_MOST_PANELS = 6  # along each mu
_MOST_CURVES = 300
_COLOURS = "inferno_r"


def draw_path(
    file: h5py.File, marks: Sequence[float] | None = None, truth: Real | None = None
) -> Figure:
    """The loudest bin. `marks` are the mus whose maps are shown; `truth` is drawn over curves."""
    keys = file.attrs["mu_axes"].split()
    frequency_hz = file["frequency_hz"][:]
    loudest = int(np.argmax([file["dual"][f].max() for f in range(len(frequency_hz))]))
    draw = _draw_one_mu if len(keys) == 1 else _draw_two_mus
    figure = Figure(layout="constrained")
    draw(figure, _Bin(file, loudest, truth), keys, marks)
    which = f", the loudest of {len(frequency_hz)} bins" if len(frequency_hz) > 1 else ""
    title = f"{file.attrs['method']} at {frequency_text(frequency_hz[loudest])}{which}"
    figure.suptitle(title, x=0.01, ha="left", weight="bold")
    return figure


class _Bin:
    def __init__(self, file: h5py.File, index: int, truth: Real | None) -> None:
        self.file, self.truth = file, truth
        self.coefficient, self.dual, self.sparsity = (
            file[name][index] for name in ("coefficient", "dual", "sparsity")
        )
        self.grid_axes = file.attrs["grid_axes"].split()
        self.label = f"|x| ({file['coefficient'].attrs['units']})"

    def draw_maps(self, figure: Any, panels: Any, maps: Sequence[Real]) -> None:
        """A volume shows its strongest value along the last axis."""
        names = self.grid_axes
        if names == ["point"]:
            names = sorted(("x_m", "y_m", "z_m"), key=lambda name: -np.ptp(self.file[name]))
        if len(names) < 2:
            along = self.file[names[0]][:] if names else np.zeros(1)
            for axes, values in zip(panels.flat, maps, strict=True):
                axes.plot(along, values, drawstyle="steps-mid", linewidth=1)
                if self.truth is not None:
                    axes.plot(along, np.where(self.truth > 0, self.truth, np.nan), "k.", ms=2)
                axes.update_datalim([(along[0], 0)])
            labels = axis_label(names[0]) if names else "", self.label
        else:
            across, up = (self.file[name][:] for name in names[:2])
            colours: dict[str, Any] = {
                "cmap": _COLOURS,
                "norm": Normalize(0, float(np.max(maps)) or 1),
            }
            for axes, values in zip(panels.flat, maps, strict=True):
                if values.ndim == 1:
                    order = np.argsort(values)
                    drawn = axes.scatter(across[order], up[order], 6, values[order], **colours)
                else:
                    flat = values.reshape(len(across), len(up), -1).max(axis=2)
                    drawn = axes.pcolormesh(across, up, flat.T, rasterized=True, **colours)
                axes.set_aspect("equal")
            figure.colorbar(drawn, ax=panels, label=self.label, shrink=0.8)
            labels = axis_label(names[0]), axis_label(names[1])
        figure.supxlabel(labels[0], size=9)
        for axes in panels[:, 0]:
            axes.set_ylabel(labels[1])


def _draw_one_mu(figure: Figure, one: _Bin, keys: list[str], marks: Sequence[float] | None) -> None:
    mu = one.file[keys[0]][:]
    shown = _spread(len(mu), 5)[:4] if marks is None else [abs(mu - m).argmin() for m in marks]
    figure.set_size_inches(WIDTH_IN, 5.2)
    halves = figure.add_gridspec(2, 1)
    upper, lower = (figure.add_subfigure(halves[k]) for k in (0, 1))
    primal, dual, sparsity = panels = upper.subplots(1, 3, sharex=True)
    _draw_curves(primal, mu, one.coefficient)
    _draw_curves(dual, mu, one.dual)
    if keys == ["mu_1"]:
        dual.plot(mu, mu, "k:", linewidth=1)
    sparsity.plot(mu, one.sparsity, ".-", markersize=3, linewidth=1)
    sparsity.yaxis.set_major_locator(MaxNLocator(integer=True))
    titles = (
        f"Solution, {one.label}",
        "Dual vector, |2 Aᴴ (y \N{MINUS SIGN} A x)|",
        "Non-zero points",
    )
    for axes, title in zip(panels, titles, strict=True):
        scale = "log" if mu[0] > 0 and mu[-1] > 30 * mu[0] else "linear"
        axes.set(title=title, xlabel=keys[0], xscale=scale, ylim=(0, None))
        for index in shown:
            axes.axvline(mu[index], color=MUTED, linestyle="--", linewidth=0.6)
    maps = lower.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)
    one.draw_maps(lower, maps, [one.coefficient[index] for index in shown])
    for axes, index in zip(maps.flat, shown, strict=True):
        axes.set_title(f"{keys[0]} = {mu[index]:.3g}")


def _draw_two_mus(figure: Figure, one: _Bin, keys: list[str], marks: object) -> None:
    first, second = (one.file[key][:] for key in keys)
    rows, columns = (_spread(len(mu), _MOST_PANELS) for mu in (first, second))
    figure.set_size_inches(max(WIDTH_IN, 1.9 * len(columns)), 0.8 + 1.6 * len(rows))
    panels = figure.subplots(
        len(rows), len(columns), sharex=True, sharey=one.coefficient.ndim > 3, squeeze=False
    )
    pairs = [(row, column) for row in rows for column in columns]
    one.draw_maps(figure, panels, [one.coefficient[pair] for pair in pairs])
    for axes, (row, column) in zip(panels.flat, pairs, strict=True):
        values = f"{keys[0]} = {first[row]:.3g}, {keys[1]} = {second[column]:.3g}"
        axes.set_title(f"{values}\n{one.sparsity[row, column]} non-zero", size=8)


def _draw_curves(axes: Axes, mu: Real, values: Real) -> None:
    """One curve for each of the strongest grid points."""
    curves = values.reshape(len(mu), -1).T
    curves = curves[np.argsort(curves.max(axis=1))[-_MOST_CURVES:]]
    colours = [f"C{k}" for k in range(10)]
    lines = [np.column_stack([mu, curve]) for curve in curves]
    axes.add_collection(LineCollection(lines, linewidths=0.7, colors=colours))
    axes.autoscale_view()


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
