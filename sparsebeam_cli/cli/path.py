from pathlib import Path
from typing import Any

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.printing import warn
from sparsebeam_cli.cli.progress import progress_bars


def _values_option(key: str) -> Any:
    return click.option(
        f"--{key.replace('_', '-')}",
        metavar="VALUES",
        help=f"The values of {key}, numbers or shares, as in 0,0.1,1 or 1%,10%.",
    )


@click.command()
@options.inputs_argument
@options.config_option
@options.set_option
@_values_option("mu_1")
@_values_option("mu_tv")
@_values_option("mu_2")
@options.output_option("The path file, which `sparsebeam plot` draws.", required=True)
@options.force_option
def path(
    inputs: tuple[Path, ...],
    config: Path | None,
    overrides: tuple[str, ...],
    output: Path,
    force: bool,
    **listed: str | None,
) -> None:
    """Solve a block-sparse method over a range of one mu, or a grid of two.

    A mu that is listed here or is `auto` varies; one that the config sets stays. If none would
    vary, all do.
    """
    from sparsebeam_cli.config.loading import load_config
    from sparsebeam_cli.pipeline.gathering import gather_one, spooled
    from sparsebeam_cli.pipeline.path import parse_values, path_to_file

    values = {key: parse_values(key, text) for key, text in listed.items() if text is not None}
    loaded = load_config(config, overrides)
    with spooled(gather_one(inputs)) as given, progress_bars() as progress:
        warnings = path_to_file(given, loaded, output, values, force, progress)
    for warning in warnings:
        warn(warning)
