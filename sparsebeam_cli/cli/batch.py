"""What `localize` prints for a batch."""

import csv
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sparsebeam_cli.cli.printing import print_result, warn
from sparsebeam_cli.cli.progress import progress_bars

if TYPE_CHECKING:
    from sparsebeam_cli.config.loading import LoadedConfig
    from sparsebeam_cli.pipeline.gathering import InputRef
    from sparsebeam_cli.pipeline.workers import Workers

SUMMARY_NAME = "summary.csv"
_FIRST_COLUMNS = ["input", "status", "sources"]


def run_batch(
    inputs: list["InputRef"],
    loaded: "LoadedConfig",
    folder: Path,
    workers: "Workers",
    force: bool,
    as_json: bool,
) -> None:
    from sparsebeam_cli.errors import InputError
    from sparsebeam_cli.io.atomic import check_replaceable
    from sparsebeam_cli.pipeline.batch import localize_batch
    from sparsebeam_cli.views.tables import printable, text_table

    if folder.exists() and not folder.is_dir():
        raise InputError(f"A batch needs a folder for its results, and {folder} is a file.")
    check_replaceable(folder / SUMMARY_NAME, loaded.files, _is_summary, force)
    rows = []
    with progress_bars() as progress:
        for outcome in localize_batch(inputs, loaded, folder, workers, force):
            name = outcome.name
            if outcome.error:
                named = outcome.error if name in outcome.error else f"{name}: {outcome.error}"
                click.echo(f"Error: {printable(named)}", err=True)
                if as_json:
                    click.echo(json.dumps({"input": name, "error": outcome.error}))
            elif as_json:
                print_result(name, outcome.output, as_json, skipped=outcome.status == "skipped")
            else:
                for warning in outcome.warnings:
                    warn(f"{name}: {warning}")
            rows.append(
                {"input": name, "status": outcome.status, **outcome.summary}
                | ({"error": outcome.error} if outcome.error else {"output": str(outcome.output)})
            )
            progress("files", len(rows) / len(inputs))
    known = dict.fromkeys([*_FIRST_COLUMNS, *(column for row in rows for column in row)])
    columns = [column for column in known if column not in ("output", "error")]
    _write_summary(folder / SUMMARY_NAME, [*columns, "output", "error"], rows)
    if not as_json:
        columns.append("output")
        for line in text_table(columns, [list(map(row.get, columns)) for row in rows]):
            click.echo(line)
    if any(row["status"] == "failed" for row in rows):
        raise click.exceptions.Exit(1)


def _is_summary(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).startswith(",".join(_FIRST_COLUMNS) + ",")


def _write_summary(path: Path, columns: list[str], rows: list[dict[str, Any]]) -> None:
    from sparsebeam_cli.io.atomic import replacing
    from sparsebeam_cli.views.tables import csv_cell

    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([csv_cell(row.get(column)) for column in columns] for row in rows)
