import click


@click.command()
def path() -> None:
    """Solve over a range of regularisation values."""
