import json
import os
from pathlib import Path
from typing import BinaryIO

import click

from sparsebeam_cli.cli import options
from sparsebeam_cli.cli.printing import print_result
from sparsebeam_cli.cli.progress import progress_bars
from sparsebeam_cli.errors import InputError, SparsebeamError


@click.command()
@click.argument("inputs", nargs=-1, type=options.PATH, metavar="INPUT...")
@options.array_option
@options.config_option
@options.set_option
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    help="The result file, or the folder for a batch.  [default: NAME.result.h5, results/]",
)
@click.option(
    "--files-from",
    type=click.File("rb"),
    help="Read more inputs from this list, one a line; - is standard input.",
)
@options.jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Send the work to this dask scheduler.")
@options.json_option
@click.option("--live", is_flag=True, help="Follow a stream: print a line of JSON for each frame.")
@click.option(
    "--force",
    is_flag=True,
    help="Replace an output that is read-only or no result; in a batch, redo every result.",
)
def localize(
    inputs: tuple[Path, ...],
    array: Path | None,
    config: Path | None,
    overrides: tuple[str, ...],
    output: str | None,
    files_from: BinaryIO | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    live: bool,
    force: bool,
) -> None:
    """Map the sources in recordings or spectra files, and list them.

    INPUT is an audio or HDF5 file, a folder of them, or - for a WAV stream on standard input.
    Mono files that are given together are the channels of one recording.
    Without a grid, the grid, the frequencies and the method are chosen from each recording.
    """
    from sparsebeam_cli.io.digests import HashingAhead
    from sparsebeam_cli.io.files import inputs_by_name

    if files_from:
        lines = files_from.read().removeprefix(b"\xef\xbb\xbf").splitlines()
        inputs += tuple(Path(os.fsdecode(line)) for line in lines if line.strip())
    if not inputs:
        raise InputError("No INPUT is given; name a recording, or see sparsebeam localize --help.")
    # A gigabyte takes about as long to hash as the imports below take to load.
    files = (f for path in inputs for f in (inputs_by_name(path) if path.is_dir() else [path]))
    hashing = HashingAhead(files if jobs != 1 and not live else ())

    from dataclasses import replace

    from sparsebeam_cli.cli.batch import run_batch
    from sparsebeam_cli.config.loading import load_config
    from sparsebeam_cli.pipeline.gathering import gather, spooled, with_digests
    from sparsebeam_cli.pipeline.localize import localize_to_file
    from sparsebeam_cli.pipeline.naming import named_result, result_path
    from sparsebeam_cli.pipeline.workers import Workers

    loaded = load_config(config, options.with_array(overrides, array))
    found = gather(inputs)
    one_recording = len(found) == 1 and len(found[0].paths) >= len(inputs)
    from_folder = inputs[0].is_dir() and len(found[0].paths) == 1
    if live:
        from sparsebeam_cli.cli.live import run_live

        return run_live(inputs, loaded, output, Workers(jobs or 1, scheduler), force)
    with Workers(jobs, scheduler) as workers:
        if files_from or from_folder or not one_recording:
            found = with_digests(found, hashing.stop())
            run_batch(found, loaded, Path(output or "results"), workers, force, as_json)
            return
        try:
            with (
                spooled(replace(found[0], sha256_of=hashing.sha256)) as given,
                progress_bars() as progress,
            ):
                path = Path(output or ".")
                is_folder = path.is_dir() or str(output).endswith(("/", os.sep))
                with result_path(given, path) if is_folder else named_result(path) as path:
                    localize_to_file(given, loaded, path, workers, force, progress)
        except SparsebeamError as error:
            if as_json:
                click.echo(json.dumps({"input": found[0].name, "error": str(error)}))
            raise
    print_result(found[0].name, path, as_json)
    if output is None and not as_json:
        click.echo(f"Wrote {path}", err=True)
