"""A result as Python's users get it: one that shows itself."""

import base64
import html
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io import results
from sparsebeam_cli.views.tables import cell_text, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 20


class Result(results.Result):
    """The maps, sources and record of a run. docs/python.md lists the attributes."""

    def __repr__(self) -> str:
        grid = " x ".join(f"{len(axis)} {name}" for name, axis in self.axes.items())
        ends_hz = self.frequency_hz if self.band_edges_hz is None else self.band_edges_hz
        span = " to ".join(dict.fromkeys(f"{each:.0f}" for each in (ends_hz.min(), ends_hz.max())))
        parts = [
            _counted(len(self.time_s), "frame"),
            f"{_counted(len(self.frequency_hz), 'map')} at {span} Hz",
            grid or "1 point",
            _counted(len(self.sources), "row") + " of sources",
            *[_counted(len(self.warnings), "warning")] * bool(self.warnings),
        ]
        return f"<Result of {self.method}: {', '.join(parts)}>"

    def plot(
        self,
        kind: str | Sequence[str] = (),
        *,
        band_hz: float | Sequence[float] | None = None,
        time_s: float | Sequence[float] | None = None,
        range_db: float | None = None,
        top_db: float | None = None,
        normalise: bool = False,
        marks: bool = True,
        title: str | None = None,
        photo: str | PathLike[str] | None = None,
        fov_deg: float | None = None,
        photo_extent: tuple[float, float, float, float] | None = None,
        show: bool = False,
    ) -> "Figure":
        """The figure that `sparsebeam plot` draws with the same options; `show` opens a window.

        `band_hz` and `time_s` are a value, for the nearest map, or the two ends of a range.
        """
        from sparsebeam_cli.views.choices import Choices
        from sparsebeam_cli.views.figure import draw_result
        from sparsebeam_cli.views.photo import read_photo

        if not (range_db is None or 0 < range_db <= 1000) or not abs(top_db or 0) <= 1000:
            raise InputError("Give range_db and top_db as decibels, and range_db above 0.")
        backdrop = read_photo(Path(photo) if photo else None, photo_extent, fov_deg)
        figure = draw_result(
            self,
            [kind] if isinstance(kind, str) else kind,
            time_s=_span(time_s),
            band_hz=_span(band_hz),
            title=title,
            choices=Choices(range_db, top_db, normalise, marks, backdrop),
        )
        if show:
            from matplotlib import pyplot

            pyplot.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
            pyplot.show()
        return figure

    def _repr_html_(self) -> str:
        """For notebooks: the figure, which carries the warnings, and the loudest rows."""
        from sparsebeam_cli.views.sheet import figure_bytes

        rows = self.sources[np.sort(np.argsort(-self.sources["power"], kind="stable")[:_MOST_ROWS])]
        unwanted = {"power"} if len(self.time_s) > 1 else {"power", "time_s", "id"}
        names = [n for n in rows.dtype.names or () if n not in unwanted and any(rows[n] == rows[n])]
        cells = [names, *([cell_text(name, row[name]) for name in names] for row in rows)]
        table = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(each)}</{tag}>" for each in line) + "</tr>"
            for tag, line in zip(["th"] + ["td"] * len(rows), cells, strict=True)
        )
        caption = f"{self!r}"[1:-1] + f"; levels in {self.scale.label}"
        caption += f"; the {_MOST_ROWS} loudest rows" * (len(rows) < len(self.sources))
        picture = base64.b64encode(figure_bytes(self.plot(), "png")).decode()
        return (
            f"<p>{html.escape(printable(caption))}</p><table>{table}</table>"
            f'<img alt="The map" width="720" src="data:image/png;base64,{picture}">'
        )


def load_result(path: str | PathLike[str]) -> Result:
    """Read a whole result file into memory."""
    return Result(**vars(results.load_result(path)))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _span(given: float | Sequence[float] | None) -> tuple[float, float] | None:
    return None if given is None else (float(np.min(given)), float(np.max(given)))
