import json

import click


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from sparsebeam_cli.config.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
