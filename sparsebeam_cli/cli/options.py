"""Arguments and options that several commands share."""

import json
from pathlib import Path
from typing import Any

import click

# Existence is checked where a file is opened, which has the better message.
PATH = click.Path(path_type=Path, readable=False)

inputs_argument = click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
config_option = click.option("-c", "--config", type=PATH, help="The YAML config.")
array_option = click.option(
    "--array", type=PATH, help="The geometry file; what no config sets is chosen from the data."
)
set_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override one key, as in method.name=cbf; the value is YAML.",
)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), help="Cores to use.  [default: all]"
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, one object a line, instead of a table."
)
force_option = click.option(
    "--force", is_flag=True, help="Replace an output that is read-only or not sparsebeam's."
)
dataset_option = click.option("--dataset", help="The samples in an HDF5 file of no known layout.")
sample_rate_option = click.option(
    "--sample-rate-hz",
    type=click.FloatRange(min=0, min_open=True),
    help="For a file that does not state it.",
)


def output_option(description: str, required: bool = False) -> Any:
    return click.option("-o", "--output", type=PATH, required=required, help=description)


def with_array(overrides: tuple[str, ...], array: Path | None) -> tuple[str, ...]:
    """`--array` is an override like the others. Its name is quoted, so that it stays text."""
    if array is None:
        return overrides
    name = json.dumps(str(array), ensure_ascii=False)
    return (*overrides, f"array.positions={name}")
