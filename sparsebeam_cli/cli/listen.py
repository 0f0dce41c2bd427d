from pathlib import Path

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.printing import warn
from sparsebeam_cli.cli.progress import progress_bars


@click.command()
@options.inputs_argument
@options.array_option
@options.config_option
@options.set_option
@click.option(
    "--at",
    "places",
    multiple=True,
    metavar="PLACE",
    help="The grid's coordinates, as in 70 or 0.1,-0.2.  [default: each source found]",
)
@options.output_option("The WAV file.", required=True)
@options.jobs_option
@options.force_option
def listen(
    inputs: tuple[Path, ...],
    array: Path | None,
    config: Path | None,
    overrides: tuple[str, ...],
    places: tuple[str, ...],
    output: Path,
    jobs: int | None,
    force: bool,
) -> None:
    """Write the sound of each source, or of each place, as a channel of its own."""
    from sparsebeam_cli.config.loading import load_config
    from sparsebeam_cli.pipeline.gathering import gather_one, spooled
    from sparsebeam_cli.pipeline.listen import listen_to_file
    from sparsebeam_cli.pipeline.workers import Workers

    loaded = load_config(config, options.with_array(overrides, array))
    with spooled(gather_one(inputs)) as given, Workers(jobs) as workers, progress_bars() as bars:
        names, warnings = listen_to_file(given, loaded, places, output, workers, force, bars)
    for warning in warnings:
        warn(warning)
    for channel, name in enumerate(names):
        click.echo(f"channel {channel}: {name}")
