from pathlib import Path

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("file", type=options.PATH)
@options.dataset_option
@options.sample_rate_option
def info(file: Path, dataset: str | None, sample_rate_hz: float | None) -> None:
    """Say what a recording, spectra file, geometry, calibration, mesh or result holds."""
    from sparsebeam_cli.pipeline.describing import describe
    from sparsebeam_cli.views.tables import printable

    for name, text in list(describe(file, dataset, sample_rate_hz)):
        click.echo(f"{name + ':':15}{printable(text)}")
