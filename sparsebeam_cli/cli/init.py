from pathlib import Path

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("recording", type=options.PATH, required=False)
@click.option("--array", type=options.PATH, help="The geometry file.")
@options.dataset_option
@options.sample_rate_option
def init(
    recording: Path | None, array: Path | None, dataset: str | None, sample_rate_hz: float | None
) -> None:
    """Print a commented config that fits a recording and its array."""
    from sparsebeam_cli.pipeline.starter import starter_config

    click.echo(starter_config(recording, array, dataset, sample_rate_hz), nl=False)
