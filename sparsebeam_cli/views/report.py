"""A result as one HTML page that needs no network."""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from io import BytesIO, StringIO
from pathlib import Path
from string import Template
from typing import Any

import h5py

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.results import Result, read_result
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.export import source_rows, write_csv, write_rows
from sparsebeam_cli.views.figure import draw_result
from sparsebeam_cli.views.holography import has_holography
from sparsebeam_cli.views.photo import Backdrop, Photo, with_photo
from sparsebeam_cli.views.power import whole_levels_db
from sparsebeam_cli.views.report_data import ReportData, report_data
from sparsebeam_cli.views.selection import select
from sparsebeam_cli.views.sheet import figure_bytes
from sparsebeam_cli.views.tables import printable

_SIGNATURE = b'<meta name="generator" content="sparsebeam">'
_SCRIPTS = ("spots.js", "charts.js", "sweeps.js", "viewer.js", "report.js")
_MOST_REGION_ROWS = 100_000
_MOST_LISTED_VALUES = 12


def report_html(file: h5py.File, title: str | None = None, photo: Photo | None = None) -> str:
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        raise InputError(
            "A report needs the plotly package, which is missing; run pip install plotly."
        ) from None
    result = read_result(file, on_disk=True)
    whole, backdrop = with_photo(select(result), photo)
    data = report_data(whole, see_through=bool(photo))
    description = data.description | {"downloads": _downloads(file, result, data)}
    description["stem"] = printable(Path(file.filename).stem)
    if backdrop:
        description["photo"] = {"source": _photo_address(backdrop), "extent": backdrop.extent}
    summary = wording.joined(
        f"method {result.method}",
        f"{len(result.provenance.channels)} microphones",
        f"levels in {description['label']}",
    )
    if data.reductions:
        data.reductions.append(
            "The result file holds everything: see the commands sparsebeam plot and export."
        )
    template, style, *scripts = (
        (files(__package__) / "page" / name).read_text(encoding="utf-8")
        for name in ("report.html", "report.css", *_SCRIPTS)
    )
    # Users' text is either escaped here or packed, and the script sets it only as text.
    return Template(template).substitute(
        title=_text(title or wording.recording_name(result)),
        summary=_text(summary),
        warnings=_notice("warnings", "Warnings", result.warnings),
        reductions=_notice("reductions", "Reduced to keep this page small", data.reductions),
        holography=_holography(file, result),
        provenance=_rows(_provenance(result)),
        settings=_rows(_settings(result.provenance.config)),
        description=_packed(json.dumps(description).encode()),
        levels=_packed(data.levels.astype("<i2").tobytes()),
        style=style,
        plotly=get_plotlyjs(),
        script="\n".join(scripts),
    )


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1024)


def _packed(content: bytes) -> str:
    return b64encode(zlib.compress(content, 4)).decode()


def _photo_address(photo: Backdrop) -> str:
    """Of the pixels alone: a camera's notes, such as its position, stay behind."""
    picture = BytesIO()
    photo.image.save(picture, "JPEG", quality=85, comment="")
    return f"data:image/jpeg;base64,{b64encode(picture.getvalue()).decode()}"


def _text(text: str) -> str:
    return escape(printable(text))


def _downloads(file: h5py.File, result: Result, data: ReportData) -> dict[str, str]:
    tables = {"sources": StringIO()}
    write_rows(source_rows([data.sources]), result.scale.label, tables["sources"])
    n_rows = sum(each.size for each in result.regions.values())
    if n_rows > _MOST_REGION_ROWS:
        data.reductions.append(f"The regions' {n_rows:,} levels are not offered for download.")
    names = ["ranking"] * (n_rows > 0) + ["regions"] * (0 < n_rows <= _MOST_REGION_ROWS)
    if has_holography(result) and n_rows + len(result.sources) <= _MOST_REGION_ROWS:
        names.append("power")
    for table in names:
        write_csv(file, table, tables.setdefault(table, StringIO()))
    return {table: stream.getvalue() for table, stream in tables.items()}


def _notice(name: str, heading: str, lines: list[str]) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return items and f'<section id="{name}"><h2>{heading}</h2><ul>{items}</ul></section>'


def _holography(file: h5py.File, result: Result) -> str:
    if not has_holography(result):
        return ""
    picture = figure_bytes(draw_result(result, ["holography"], title="Holography"), "png")
    total_db, regions_db = whole_levels_db(file)
    levels = [("all sources", total_db), *regions_db.items()]
    label = result.scale.of_sound_power.label
    return (
        '<section id="holography"><h2>Sound power <button data-table="power">CSV</button></h2>'
        '<p class="detail">Of all bands together, as a mean over time. '
        "Each source's stands in the table of sources.</p>"
        f"<table>{_rows((name, wording.level_text(each, label)) for name, each in levels)}</table>"
        '<img alt="Sound power, field and directivity" '
        f'src="data:image/png;base64,{b64encode(picture).decode()}"></section>'
    )


def _rows(pairs: Iterable[tuple[str, str]]) -> str:
    return "".join(f"<tr><th>{_text(name)}</th><td>{_text(text)}</td></tr>" for name, text in pairs)


def _provenance(result: Result) -> Iterator[tuple[str, str]]:
    """Files go by their names: the folders are no business of whoever gets the page."""
    record = result.provenance
    for path, digest in zip(record.input_paths, record.input_sha256, strict=True):
        yield "input", f"{wording.input_name(path)}, SHA-256 {digest}"
    if record.background_sha256:
        yield "background", f"SHA-256 {record.background_sha256}"
    converged = result.diagnostics["converged"]
    yield "converged", f"{converged.sum():,} of {converged.size:,} maps"
    yield "versions", ", ".join(f"{name} {version}" for name, version in record.versions.items())


def _settings(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for section, keys in config.items():
        for key, value in (keys or {}).items():
            is_path = (section, key) in (("input", "background"), ("grid", "file"))
            yield f"{section}.{key}", wording.input_name(value) if is_path else _value_text(value)


def _value_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_value_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, float):
        return f"{value:.10g}"
    if not isinstance(value, list):
        return value if isinstance(value, str) else json.dumps(value)
    if len(value) <= _MOST_LISTED_VALUES:
        return f"[{', '.join(map(_value_text, value))}]"
    if value.count(value[0]) == len(value):
        return f"{len(value):,} times {_value_text(value[0])}"
    return f"{len(value):,} entries, stored in the result file"
