"""Frames from a stream, each as soon as its samples have come."""

import hashlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from sparsebeam_cli.config.document import ConfigSource
from sparsebeam_cli.config.loading import LoadedConfig, load_config
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.io.atomic import replacing_hdf5
from sparsebeam_cli.io.audio.stream import Decoder, SampleWindow, arriving_bytes
from sparsebeam_cli.io.sources import InputMetadata, Recording
from sparsebeam_cli.pipeline.gathering import STANDARD_INPUT, InputRef, gather_one
from sparsebeam_cli.pipeline.job import open_job
from sparsebeam_cli.pipeline.localize import check_result_replaceable, result_writer, written
from sparsebeam_cli.pipeline.run import Frame, Run
from sparsebeam_cli.pipeline.workers import Workers, one_blas_thread

_FRAME_S = 0.25  # unless the config says otherwise
_LATE_S = 0.5  # of lag; less is a hiccup, which the next frames make up for
_log = logging.getLogger("sparsebeam")


@dataclass(frozen=True, eq=False)
class _StreamRef(InputRef):
    digest: Any = field(default_factory=hashlib.sha256)  # of the bytes so far

    @property
    def recorded_paths(self) -> list[str]:
        return ["-"]

    @property
    def sha256(self) -> list[str]:
        return [self.digest.hexdigest()]


class _Stream:
    """A source of samples, and what is amiss with it."""

    def __init__(self, source: Any, config: Config, stop: threading.Event) -> None:
        settings, self._stop, self._frame_s = config.input, stop, config.spectrum.frame_s or 0
        self.given = _StreamRef("the stream")
        self._decoder, rate_hz, name = None, settings.sample_rate_hz, self.given.name
        if hasattr(source, "read"):
            chunks = map(self._hashed, arriving_bytes(source, stop))
            self._decoder = Decoder(chunks, name, settings.model_dump()["raw"])
            source, rate_hz = self._decoder.blocks(), rate_hz or self._decoder.rate_hz
        if rate_hz is None:
            raise InputError(
                "The stream has no header to state its rate; set input.sample_rate_hz."
            )
        skipped = round(settings.start_s * rate_hz)
        most = round(settings.duration_s * rate_hz) if settings.duration_s else None
        self._window = SampleWindow(source, name, skipped, most)
        self._waited_s, self._ended = 0.0, False
        self.warnings: list[str] = []
        length = self._window.wait_for(0, frame := round(self._frame_s * rate_hz))
        if length < max(frame, 1):
            raise InputError(
                f"The stream ended after {length / rate_hz:.3g} s, before its first frame did; "
                "check the program that writes it, or lower spectrum.frame_s."
            )
        metadata = InputMetadata("stream", "FS" if self._decoder else "unit")
        head = Recording(
            name, rate_hz, self._window.n_channels, length, metadata, self._window.read
        )
        full_scale = 1.0 if self._decoder else None
        self._head = replace(head, full_scale=full_scale, first_sample=skipped, wait_for=self._wait)
        self.given = replace(self.given, stream=self._head)

    def watched(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Says at once when the work falls behind the sound, and at the end if that was cut."""
        lag_s, since_s, is_late = 0.0, None, False
        for frame in frames:
            if since_s is not None and not is_late:  # the first frame loads the method
                busy_s = time.perf_counter() - since_s - self._waited_s
                lag_s = max(lag_s + busy_s - self._frame_s, 0)
                if is_late := lag_s > _LATE_S:
                    _log.warning(
                        f"The method cannot keep up: a frame of {self._frame_s:g} s took "
                        f"{busy_s:.2g} s, so answers come late and a recorder may drop samples; "
                        "choose fewer frequencies, a smaller grid, longer frames or method cbf."
                    )
            yield frame
            since_s, self._waited_s = time.perf_counter(), 0.0
        if self._decoder and self._decoder.left_over and not self._stop.is_set() and self._ended:
            self._warn(
                "The stream ends in the middle of a sample, which is left out; unless it was cut "
                "off, check its number of channels and its format."
            )

    def _wait(self, first: int, stop: int) -> int:
        started_s = time.perf_counter()
        length = self._window.wait_for(first, stop)
        self._waited_s += time.perf_counter() - started_s
        samples = self._head.read(first, length)
        self._ended = length < stop
        if len(samples) >= self._head.n_samples and (samples == samples[0]).all():
            self._warn("The stream is silent in some frames; check that the input is not muted.")
        return length

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            _log.warning(warning)

    def _hashed(self, chunk: bytes) -> bytes:
        self.given.digest.update(chunk)
        return chunk


@contextmanager
def _opened(
    source: Any, config: Config, workers: Workers, stop: threading.Event
) -> Iterator[tuple[_Stream, Run]]:
    config = config.with_keys(spectrum={"frame_s": config.spectrum.frame_s or _FRAME_S})
    import scipy.optimize  # noqa: F401  (now, or the tracker would load it in some later frame)

    with ExitStack() as stack:
        stack.callback(stop.set)
        if isinstance(source, Path) and source != STANDARD_INPUT:
            if not source.exists() or source.is_dir():
                raise InputError(f"There is no file or pipe {source}; check the path.")
            source = stack.enter_context(source.open("rb"))
        elif isinstance(source, Path):
            if sys.stdin.isatty():
                raise InputError("The input - is a stream, and nothing is piped in; pipe one in.")
            source = sys.stdin.buffer
        stream = _Stream(source, config, stop)
        job = stack.enter_context(open_job(stream.given, config, workers.jobs))
        yield stream, Run(job, workers)


def localize_live(
    source: Path,
    loaded: LoadedConfig,
    output: Path,
    workers: Workers,
    force: bool,
    show: Callable[[Frame], None],
    stop: threading.Event,
) -> None:
    """Until the stream ends, fails or is told to `stop`; the result holds the frames so far."""
    check_result_replaceable(output, (source, *loaded.files), force)
    failure, n_frames = None, 0
    with _opened(source, loaded.config, workers, stop) as (stream, run):
        told = _tell(run.job.provenance(run.config, []).warnings)
        with replacing_hdf5(output) as file:
            writer = result_writer(file, run)
            try:
                for frame in stream.watched(written(run, writer)):
                    n_frames += 1
                    show(frame)
            except SparsebeamError as error:
                if not n_frames:
                    raise
                failure = error
            remarks = run.remarks() + stream.warnings + [str(failure)] * bool(failure)
            provenance = run.job.provenance(run.config, remarks)
            writer.finish(run.config.method.name, provenance)
    _tell(provenance.warnings, [*told, *stream.warnings, str(failure)])
    if failure:
        raise type(failure)(f"{failure} {output} holds the {n_frames} frames before.")


def iter_frames(
    source: str | PathLike[str] | Sequence[str | PathLike[str]] | BinaryIO | Real | Iterable[Real],
    config: ConfigSource = None,
    *,
    overrides: Iterable[str] = (),
    jobs: int = 1,
) -> Iterator[Frame]:
    """Yield each frame's `time_s`, `power` and `sources` as soon as it is solved.

    `source` is what `localize` takes, or a stream: "-", a named pipe, a binary file object with
    WAV or `input.raw` in it, or an iterable of (samples, channels) blocks. Frames last
    `spectrum.frame_s`, or else 0.25 s. Nothing is written; warnings are logged.
    """
    settings = load_config(config, overrides).config
    names = [source] if isinstance(source, str | PathLike) else source
    paths = []
    if isinstance(names, Sequence) and all(isinstance(each, str | PathLike) for each in names):
        paths = [Path(cast(str, each)) for each in names]
    is_pipe = len(paths) == 1 and (paths[0] == STANDARD_INPUT or paths[0].is_fifo())
    with one_blas_thread(), Workers(jobs) as workers, ExitStack() as stack:
        if isinstance(source, np.ndarray) or (paths and not is_pipe):
            given = (
                gather_one(paths) if paths else InputRef("the array", samples=np.asarray(source))
            )
            frame_s = settings.spectrum.frame_s or _FRAME_S
            settings = settings.with_keys(spectrum={"frame_s": frame_s})
            run = Run(stack.enter_context(open_job(given, settings, workers.jobs)), workers)
            frames = run.frames()
        else:
            opened = _opened(paths[0] if paths else source, settings, workers, threading.Event())
            stream, run = stack.enter_context(opened)
            frames = stream.watched(run.frames())
        told = _tell([*run.job.measurement.warnings, *run.job.setup_warnings])
        yield from frames
        _tell([*run.job.measurement.warnings, *run.remarks()], told)


def _tell(warnings: list[str], told: Sequence[str] = ()) -> list[str]:
    for warning in warnings:
        if warning not in told:
            _log.warning(warning)
    return warnings
