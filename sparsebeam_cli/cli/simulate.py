from pathlib import Path

import click

from sparsebeam_cli.cli import options


@click.command()
@click.argument("scene", type=options.PATH, metavar="SCENE.yaml")
@options.set_option
@options.output_option("A recording (.wav) or spectra (.h5).", required=True)
@options.force_option
def simulate(scene: Path, overrides: tuple[str, ...], output: Path, force: bool) -> None:
    """Simulate known sources. Their truth is written to OUTPUT.truth.json."""
    from sparsebeam_cli.config.scene import load_scene
    from sparsebeam_cli.pipeline.simulation import simulate_to_file

    loaded, files = load_scene(scene, overrides)
    simulate_to_file(loaded, output, files, force)
