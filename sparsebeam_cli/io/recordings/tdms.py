"""LabVIEW's TDMS files, through npTDMS."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile
from nptdms.log import log_manager

from sparsebeam_cli.errors import SparsebeamError
from sparsebeam_cli.io.files import folded_name
from sparsebeam_cli.io.formats import refusing_faults
from sparsebeam_cli.io.recordings.channels import Channel, channels_recording
from sparsebeam_cli.io.recordings.layout import (
    UNIT_NAMES,
    Layout,
    find_samples,
    rate_of_step_hz,
    stated_rate_hz,
)
from sparsebeam_cli.io.sources import Recording

# npTDMS reads a whole chunk for any part of it, so longer ones are unpacked once, on disk.
_MOST_CHUNK_SAMPLES = 2**18


@contextmanager
def tdms_recording(path: Path, name: str, layout: Layout) -> Iterator[Recording]:
    log_manager.set_level(logging.ERROR)  # it warns of a cut file, which is refused here
    with ExitStack() as stack:
        with refusing_faults(name, "TDMS file"):
            file = TdmsFile.open(stack.enter_context(path.open("rb")))
            stored = _numeric_channels(file)
            shapes = {key: (len(channel),) for key, channel in stored.items()}
            keys = find_samples(shapes, layout, name, keeps_order=True)
            lock = threading.Lock()  # the channels share one file position
            channels = []
            for key in keys:
                channel = _channel(file, key, stored[key], lock, name, layout)
                if len(next(stored[key].data_chunks(), ())) > _MOST_CHUNK_SAMPLES:
                    channel = replace(channel, take=_unpacked(stored[key], stack))
                channels.append(channel)
        yield channels_recording(channels, name, "TDMS", layout)


def _numeric_channels(file: TdmsFile) -> dict[str, Any]:
    # DAQmx names its channels like Dev1/ai0, and that slash begins no group.
    return {
        f"{group.name}/{channel.name.replace('/', '_')}": channel
        for group in file.groups()
        for channel in group.channels()
        if channel.dtype.kind in "fiu"
    }


def _channel(
    file: TdmsFile, key: str, stored: Any, lock: Any, name: str, layout: Layout
) -> Channel:
    def take(part: slice) -> Any:
        with lock, refusing_faults(name, "TDMS file"):
            return stored.read_data(part.start, part.stop - part.start)

    owners = (stored, file[stored.group_name], file)
    lookups = [partial(_property, owner.properties) for owner in owners]
    step_s = stored.properties.get("wf_increment", 1)  # LabVIEW writes 1 where it has no timing
    rate_hz = rate_of_step_hz(step_s) if 0 < step_s != 1 else layout.sample_rate_hz
    return Channel(
        key,
        len(stored),
        stored.dtype,
        take,
        rate_hz or stated_rate_hz(lookups, name),
        str(lookups[0](*UNIT_NAMES, "NI_UnitDescription") or ""),
        float(stored.properties.get("wf_start_offset", 0)),
        "is cut short" if file.file_status.incomplete_final_segment else None,
    )


def _unpacked(stored: Any, stack: ExitStack) -> Callable[[slice], Any]:
    """Reads from a temporary copy of the channel, which lasts as long as `stack`."""
    try:
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        for chunk in stored.data_chunks():
            copy.write(np.ascontiguousarray(chunk[:], stored.dtype).data)
        copy.flush()
    except OSError as error:
        raise SparsebeamError(
            f"Cannot unpack {stored.name} in {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to a folder with more space."
        ) from None
    lock, item_bytes = threading.Lock(), stored.dtype.itemsize

    def take(part: slice) -> Any:
        with lock:
            copy.seek(part.start * item_bytes)
            return np.frombuffer(copy.read((part.stop - part.start) * item_bytes), stored.dtype)

    return take


def _property(properties: Mapping[str, Any], *names: str) -> Any:
    held = {folded_name(key): value for key, value in properties.items()}
    return next((held[name] for name in map(folded_name, names) if name in held), None)
