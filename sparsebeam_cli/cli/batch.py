"""What `localize` prints for a batch."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sparsebeam_cli.cli.printing import print_result, warn
from sparsebeam_cli.cli.progress import bars_cleared, progress_bars

if TYPE_CHECKING:
    from sparsebeam_cli.config.loading import LoadedConfig
    from sparsebeam_cli.pipeline.batch import Outcome
    from sparsebeam_cli.pipeline.gathering import InputRef
    from sparsebeam_cli.pipeline.workers import Workers

SUMMARY_NAME = "summary.csv"
_FIRST_COLUMNS = ["input", "status", "sources"]
_LAST_COLUMNS = ["output", "error", "warnings"]


def run_batch(
    inputs: list["InputRef"],
    loaded: "LoadedConfig",
    folder: Path,
    workers: "Workers",
    force: bool,
    as_json: bool,
) -> None:
    from sparsebeam_cli.checks.coverage import OUTSIDE
    from sparsebeam_cli.errors import InputError
    from sparsebeam_cli.io.atomic import check_replaceable
    from sparsebeam_cli.pipeline.batch import localize_batch
    from sparsebeam_cli.views.tables import text_table

    if folder.exists() and not folder.is_dir():
        raise InputError(f"A batch needs a folder for its results, and {folder} is a file.")
    check_replaceable(folder / SUMMARY_NAME, loaded.files, _is_summary, force)
    rows: list[dict[str, Any]] = []
    n_outside = 0  # files whose sound lies outside the range; only the first is named
    try:
        with progress_bars() as progress:
            progress("files", lambda: len(rows) / len(inputs))
            for outcome in localize_batch(inputs, loaded, folder, workers, force):
                rows.append(_row(outcome))
                others = [note for note in outcome.notes if not note.startswith(OUTSIDE)]
                with bars_cleared():
                    _announce(replace(outcome, notes=others) if n_outside else outcome, as_json)
                n_outside += len(outcome.notes) - len(others)
    finally:
        if rows:  # also those before a closed pipe or a lost cluster
            _add_to_summary(folder / SUMMARY_NAME, rows)
    if n_outside > 1:
        click.echo(f"{OUTSIDE} lies outside the range in {n_outside} of the files.", err=True)
    if not as_json:
        columns = [*_leading_columns(rows), "output"]
        for line in text_table(columns, [list(map(row.get, columns)) for row in rows]):
            click.echo(line)
    if any(row["status"] == "failed" for row in rows):
        raise click.exceptions.Exit(1)


def _is_summary(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).startswith(",".join(_FIRST_COLUMNS) + ",")


def _row(outcome: "Outcome") -> dict[str, Any]:
    return {"input": outcome.name, "status": outcome.status, **outcome.summary} | {
        "output": outcome.output and str(outcome.output),
        "error": outcome.error,
        "warnings": " ".join(outcome.warnings),
    }


def _announce(outcome: "Outcome", as_json: bool) -> None:
    from sparsebeam_cli.views.tables import printable

    name, error = outcome.name, outcome.error or ""
    for note in outcome.notes:
        click.echo(printable(f"{name}: {note}"), err=True)
    if outcome.output is None:
        click.echo(f"Error: {printable(error if name in error else f'{name}: {error}')}", err=True)
        if as_json:
            click.echo(json.dumps({"input": name, "error": error}))
    elif as_json:
        print_result(name, outcome.output, as_json, skipped=outcome.status == "skipped")
    else:
        for warning in outcome.warnings:
            warn(f"{name}: {warning}")


def _leading_columns(rows: list[dict[str, Any]]) -> list[str]:
    known = dict.fromkeys([*_FIRST_COLUMNS, *(column for row in rows for column in row)])
    return [column for column in known if column and column not in _LAST_COLUMNS]


def _add_to_summary(path: Path, rows: list[dict[str, Any]]) -> None:
    """Earlier rows stay, unless these tell of the same result, or of the same input's failure."""
    from sparsebeam_cli.io.atomic import replacing
    from sparsebeam_cli.io.claims import claimed
    from sparsebeam_cli.views.tables import csv_cell

    rows = [{column: csv_cell(value) for column, value in row.items()} for row in rows]
    results = {Path(row["output"]).name for row in rows if row["output"]}
    tried = {row["input"] for row in rows}
    failed = {row["input"] for row in rows if not row["output"]}

    def stays(row: dict[str, Any]) -> bool:
        if not row.get("output"):
            return row["input"] not in tried
        return Path(row["output"]).name not in results and row["input"] not in failed

    with claimed(path, wait=True):
        if path.is_file() and _is_summary(path):
            with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
                rows = [*filter(stays, csv.DictReader(file)), *rows]
        with (
            replacing(path) as partial,
            partial.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
        ):
            columns = _leading_columns(rows) + _LAST_COLUMNS
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
