"""A figure that is filled from the top down, in inches, and then cut to what it holds."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import check_replaceable, replacing

Size = tuple[float, float]  # inches
Style = dict[str, Any]  # matplotlib's keywords

WIDTH_IN = 8.6
INK, MUTED = "#1d2733", "#5b6673"

_MARGIN_IN = 0.2
_BELOW_AXES_IN = 0.6
SIGNATURE = "sparsebeam figure"
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": SIGNATURE},
    "svg": {"Creator": SIGNATURE, "Date": None},
    "pdf": {"Creator": SIGNATURE, "CreationDate": None},
}
_STYLE = {
    "figure.dpi": 150,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a given place saves measuring every tick label to find one
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#dde1e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # users' names may hold $
    "svg.fonttype": "none",
    "svg.hashsalt": SIGNATURE,
    "pdf.fonttype": 42,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], MUTED),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], 8),
}


@contextmanager
def house_style() -> Iterator[None]:
    """The same look whatever the user's matplotlibrc holds."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `figure_bytes` reports them
        yield


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain `Figure` only once pyplot has drawn one."""
        return figure_bytes(self, "png")


class Sheet:
    def __init__(self) -> None:
        # Until `finish`, the figure is one inch square, so that its coordinates are inches.
        self.figure: Figure = _Figure(figsize=(1, 1))
        self.canvas = FigureCanvasAgg(self.figure)
        self.top_in = 0.0
        self._shift = Affine2D()
        self._inches = self._shift + self.figure.dpi_scale_trans

    def text(self, left_in: float, top_in: float, text: str, **style: Any) -> None:
        style.setdefault("va", "top")
        self.figure.text(left_in, top_in, text, transform=self._inches, **style)

    def line(self, text: str, size: float = 9, **style: Any) -> None:
        self.text(0, self.top_in, text, size=size, **style)
        self.top_in -= size / 72 * (1.6 + 1.2 * text.count("\n"))

    def heading(self, title: str, detail: str = "") -> None:
        self.top_in -= 0.12
        self.line(title, 10.5, weight="bold")
        if detail:
            self.line(detail, 8.5, color=MUTED)

    def row(
        self,
        sizes: Sequence[Size],
        gap_in: float = 0.8,
        above_in: float = 0.08,
        polar: bool = False,
    ) -> list[Axes]:
        """Axes side by side, with their tops in line."""
        left_in = 0.3 * polar
        self.top_in -= above_in + 0.25 * polar
        row = []
        for width, height in sizes:
            place = (left_in, self.top_in - height, width, height)
            row.append(self.figure.add_axes(place, polar=polar))
            left_in += width + gap_in
        self.top_in -= max(height for _, height in sizes) + _BELOW_AXES_IN
        return row

    def colour_bar(
        self, beside: Axes, colours: ScalarMappable, label: str = "", floor_db: float = math.nan
    ) -> None:
        place = beside.get_position(original=True)
        height = max(place.height, 1.1)
        bar = self.figure.add_axes((place.x1 + 0.1, place.y1 - height, 0.12, height))
        ticks = MaxNLocator("auto", steps=[1, 2, 5, 10])
        self.figure.colorbar(colours, cax=bar, label=label, ticks=ticks)
        if bar.get_ylim()[0] < floor_db < bar.get_ylim()[1]:
            bar.axhline(floor_db, color=MUTED, gapcolor="white", lw=1.4, linestyle=(0, (1.5, 1)))
        self.top_in = min(self.top_in, place.y1 - height - 0.3)

    def legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        if not entries:
            return
        widths_in = [0.55 + 0.065 * len(label) for _, label in entries]
        fit = sum(widths_in) <= WIDTH_IN
        columns = len(entries) if fit else max(1, int(WIDTH_IN / max(widths_in)))
        legend = self.figure.legend(
            [handle for handle, _ in entries],
            ["" for _ in entries],
            loc="upper left",
            bbox_to_anchor=(0, self.top_in + 0.08),
            bbox_transform=self._inches,
            ncols=columns,
            borderpad=0,
            borderaxespad=0,
        )
        # Set afterwards, since a legend takes a leading underscore for "leave this out".
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(label)
        self.top_in -= 0.17 * -(-len(entries) // columns)

    def finish(self) -> Figure:
        used = self.figure.get_tightbbox().padded(_MARGIN_IN)
        to_page = Affine2D().translate(*-used.p0).scale(1 / used.width, 1 / used.height)
        for axes in self.figure.axes:
            axes.set_position(Bbox(to_page.transform(axes.get_position(original=True))))
        self._shift.translate(*-used.p0)
        self.figure.set_size_inches(*used.size)
        return self.figure


def size_in(axes: Axes) -> Size:
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


def nudged(axes: Axes, transform: Any, right_pt: float, up_pt: float) -> Any:
    return transform + ScaledTranslation(right_pt / 72, up_pt / 72, axes.figure.dpi_scale_trans)


def check_figure_path(path: Path, inputs: Iterable[Path] = (), force: bool = False) -> None:
    """Before the work: only a figure that sparsebeam drew is replaced unasked, never a photo."""
    if path.suffix[1:].lower() not in _METADATA:
        raise InputError(f"A figure cannot be saved as {path}; end the name in .png, .svg or .pdf.")
    check_replaceable(path, inputs, is_signed, force)


def is_signed(path: Path) -> bool:
    return SIGNATURE.encode() in path.read_bytes()


def save_figure(
    figure: Figure, path: Path, inputs: Iterable[Path] = (), force: bool = False
) -> None:
    check_figure_path(path, inputs, force)
    with replacing(path) as partial:
        partial.write_bytes(figure_bytes(figure, path.suffix[1:].lower()))


def figure_bytes(figure: Figure, form: str) -> bytes:
    picture = BytesIO()
    with house_style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        figure.savefig(picture, format=form, dpi=150, metadata=_METADATA[form])
    if form != "svg" and any("Glyph" in str(each.message) for each in caught):
        logging.getLogger("sparsebeam").warning(
            "The figure's font lacks some letters of a name; an .svg file keeps them."
        )
    return picture.getvalue()
