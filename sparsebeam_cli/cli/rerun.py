from pathlib import Path

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.printing import print_result
from sparsebeam_cli.cli.progress import progress_bars
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import scratch_file


@click.command()
@click.argument("result", type=options.PATH, metavar="RESULT.h5")
@options.output_option("The new result.  [default: RESULT.rerun.h5; none with --check]")
@click.option("--check", is_flag=True, help="Compare with RESULT; exit 1 if they differ.")
@click.option(
    "--input",
    "moved",
    type=options.PATH,
    multiple=True,
    help="The recording, if it has moved or was piped; - is standard input.",
)
@click.option("--background", type=options.PATH, help="The background recording, if it has moved.")
@options.jobs_option
@options.json_option
@options.force_option
def rerun(
    result: Path,
    output: Path | None,
    check: bool,
    moved: tuple[Path, ...],
    background: Path | None,
    jobs: int | None,
    as_json: bool,
    force: bool,
) -> None:
    """Repeat a run from the record in its result."""
    import json
    from dataclasses import asdict, replace

    from sparsebeam_cli.io.results import open_result, read_provenance
    from sparsebeam_cli.pipeline import rerun as repeating
    from sparsebeam_cli.pipeline.gathering import spooled
    from sparsebeam_cli.pipeline.localize import localize_to_file
    from sparsebeam_cli.pipeline.workers import Workers

    with open_result(result) as file:
        record = read_provenance(file)
    if background and not record.background_sha256:
        raise InputError("This run had no background recording; leave out --background.")
    loaded = repeating.recorded_config(record, background)
    loaded = replace(loaded, files=(*loaded.files, result))
    source = repeating.recorded_input(record, moved)
    with scratch_file() as scratch:
        path = output or (scratch if check else result.with_suffix(".rerun.h5"))
        with spooled(source) as given, Workers(jobs) as workers, progress_bars() as progress:
            repeating.refuse_if_changed(given, record.input_sha256)
            localize_to_file(given, loaded, path, workers, force, progress)
        if not check:
            print_result(source.name, path, as_json)
            return
        difference = repeating.difference(result, path)
    verdict = {"input": source.name, "agrees": difference.agrees, **asdict(difference)}
    click.echo(json.dumps(verdict) if as_json else str(difference))
    if not difference.agrees:
        raise click.exceptions.Exit(1)
