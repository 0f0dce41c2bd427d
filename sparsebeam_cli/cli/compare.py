from pathlib import Path

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.printing import warn
from sparsebeam_cli.cli.progress import progress_bars


@click.command()
@options.inputs_argument
@options.config_option
@options.set_option
@click.option(
    "--methods",
    default="cbf,clean-sc,cmf,ibf",
    show_default=True,
    metavar="A,B,...",
    help="Set a key of one of them as in --set clean-sc.loop_gain=0.6.",
)
@click.option(
    "--truth",
    "truth_file",
    type=options.PATH,
    help="What `simulate` wrote.  [default: INPUT.truth.json, if it exists]",
)
@options.output_option("The figure: .png, .svg or .pdf.  [default: NAME.compare.png]")
@click.option(
    "--range-db", type=click.IntRange(1, 300), metavar="DB", help="The depth of the common scale."
)
@click.option("--no-marks", is_flag=True, help="Leave the sources and regions off the maps.")
@options.jobs_option
@options.json_option
@options.force_option
def compare(
    inputs: tuple[Path, ...],
    config: Path | None,
    overrides: tuple[str, ...],
    methods: str,
    truth_file: Path | None,
    output: Path | None,
    range_db: int | None,
    no_marks: bool,
    jobs: int | None,
    as_json: bool,
    force: bool,
) -> None:
    """Run several methods on the same spectra, and set them side by side."""
    from sparsebeam_cli.io.truth import read_truth, truth_path
    from sparsebeam_cli.pipeline.compare import compare_methods, load_configs
    from sparsebeam_cli.pipeline.gathering import gather_one, spooled
    from sparsebeam_cli.pipeline.workers import Workers
    from sparsebeam_cli.views.choices import Choices
    from sparsebeam_cli.views.comparison import draw_comparison
    from sparsebeam_cli.views.comparison_table import comparison_json, comparison_text
    from sparsebeam_cli.views.sheet import check_figure_path, save_figure

    loaded = load_configs(config, overrides, methods)
    with spooled(gather_one(inputs)) as given, Workers(jobs) as workers:
        if truth_file is None and truth_path(given.paths[0]).is_file():
            truth_file = truth_path(given.paths[0])
        truth = read_truth(truth_file) if truth_file else None
        figure = output or Path(f"{given.stem}.compare.png")
        check_figure_path(figure, given.paths + loaded[0].files, force)
        configs = [each.config for each in loaded]
        with progress_bars() as progress:
            entries = list(compare_methods(given, configs, truth, workers, progress))
    choices = Choices(range_db=range_db, marked=not no_marks)
    save_figure(draw_comparison([each.result for each in entries], choices), figure, force=force)
    for warning in dict.fromkeys(text for each in entries for text in each.result.warnings):
        warn(warning)
    if as_json:
        lines = comparison_json(entries, {"input": given.name, "output": str(figure)})
    else:
        lines = comparison_text(entries)
    for line in lines:
        click.echo(line)
    if output is None and not as_json:
        click.echo(f"Wrote {figure}", err=True)
