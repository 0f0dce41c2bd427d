import json
from pathlib import Path

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("inputs", nargs=-1, type=options.PATH, metavar="[INPUT]...")
@options.array_option
@options.config_option
@options.set_option
@options.dataset_option
@options.sample_rate_option
def init(
    inputs: tuple[Path, ...],
    array: Path | None,
    config: Path | None,
    overrides: tuple[str, ...],
    dataset: str | None,
    sample_rate_hz: float | None,
) -> None:
    """Print the config that `localize` would choose for a recording and its array.

    INPUT is as for `localize`; of several recordings, the first is used.
    """
    from sparsebeam_cli.pipeline.choosing.starter import starter_config
    from sparsebeam_cli.pipeline.gathering import gather
    from sparsebeam_cli.views.tables import printable

    layout = {"dataset": dataset, "sample_rate_hz": sample_rate_hz}
    overrides += tuple(f"input.{key}={json.dumps(value)}" for key, value in layout.items() if value)
    found = gather(inputs)
    text = starter_config(found[0] if found else None, config, options.with_array(overrides, array))
    if len(found) > 1:
        click.echo(f"Chose from {printable(found[0].name)}, the first of {len(found)}.", err=True)
    click.echo(text, nl=False)
