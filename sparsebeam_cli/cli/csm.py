from pathlib import Path

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.printing import warn
from sparsebeam_cli.cli.progress import progress_bars


@click.command()
@options.inputs_argument
@options.config_option
@options.set_option
@options.output_option("The spectra file.", required=True)
@options.jobs_option
@options.force_option
def csm(
    inputs: tuple[Path, ...],
    config: Path | None,
    overrides: tuple[str, ...],
    output: Path,
    jobs: int | None,
    force: bool,
) -> None:
    """Compute a recording's spectra once, to be localized many times."""
    from sparsebeam_cli.config.loading import load_config
    from sparsebeam_cli.pipeline.gathering import gather_one, spooled
    from sparsebeam_cli.pipeline.spectra_export import export_spectra
    from sparsebeam_cli.pipeline.workers import available_cores

    loaded = load_config(config, overrides)
    with spooled(gather_one(inputs)) as given, progress_bars() as progress:
        warnings = export_spectra(given, loaded, output, jobs or available_cores(), force, progress)
    for warning in warnings:
        warn(warning)
