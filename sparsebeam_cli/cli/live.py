"""`localize --live`: a line of JSON for each frame."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.live import localize_live
from sparsebeam_cli.pipeline.naming import named_result, result_path
from sparsebeam_cli.pipeline.run import Frame
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.views.tables import without_nan


def run_live(
    inputs: Sequence[Path], loaded: LoadedConfig, output: str | None, workers: Workers, force: bool
) -> None:
    if len(inputs) != 1:
        raise InputError("--live follows one stream; give - for standard input, or one pipe.")
    stop = threading.Event()

    def show(frame: Frame) -> None:
        names = frame.sources.dtype.names or ()
        rows = [without_nan(zip(names, row, strict=True)) for row in frame.sources.tolist()]
        try:
            print(json.dumps({"time_s": frame.time_s, "sources": rows}), flush=True)
        except BrokenPipeError:  # the reader has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            stop.set()

    path, piped = Path(output or "."), InputRef("-", (inputs[0].absolute(),), piped=True)
    is_folder = path.is_dir() or str(output).endswith(("/", os.sep))
    with (
        _stopping_on_signals(stop),
        workers,
        result_path(piped, path) if is_folder else named_result(path) as path,
    ):
        localize_live(inputs[0], loaded, path, workers, force, show, stop)
    if output is None:
        click.echo(f"Wrote {path}", err=True)


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first signal ends the stream. A second Ctrl-C ends the program, as it does elsewhere."""
    numbers = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))
    earlier = {each: signal.getsignal(each) for each in numbers}

    def end_the_stream(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, earlier[signal.SIGINT])

    for number, handler in earlier.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, end_the_stream)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
