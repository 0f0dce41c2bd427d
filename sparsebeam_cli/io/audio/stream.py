"""Samples as they arrive: a WAV stream, headerless PCM, or blocks from Python."""

import io
import os
import queue
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import soundfile

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.audio.length import is_placeholder
from sparsebeam_cli.io.audio.raw import SAMPLE_BYTES, subtype_of
from sparsebeam_cli.io.sources import Precision

_CHUNK_BYTES = 2**16
_WAITING_CHUNKS = 256  # so that a slow frame does not make the recorder overrun
_MOST_HEADER_BYTES = 2**20
_POLL_S = 0.05


def arriving_bytes(file: BinaryIO, stop: threading.Event) -> Iterator[bytes]:
    """Read ahead by a thread, until the file ends or `stop` is set."""
    read: Callable[[int], bytes] = getattr(file, "read1", file.read)
    with suppress(OSError, AttributeError):
        if not file.seekable():  # a thread that waits inside a buffered file aborts Python's exit
            read = partial(os.read, file.fileno())
    waiting: queue.Queue[bytes | Exception] = queue.Queue(_WAITING_CHUNKS)

    def fill() -> None:
        chunk: bytes | Exception = b" "
        while chunk and isinstance(chunk, bytes) and not stop.is_set():
            try:
                chunk = read(_CHUNK_BYTES)
            except Exception as error:
                chunk = error
            while not stop.is_set():
                with suppress(queue.Full):
                    waiting.put(chunk, timeout=_POLL_S)
                    break

    threading.Thread(target=fill, daemon=True).start()
    while not stop.is_set():
        with suppress(queue.Empty):
            chunk = waiting.get(timeout=_POLL_S)
            if isinstance(chunk, Exception):
                raise InputError(f"The stream broke off ({chunk}); check what writes it.")
            if not chunk:
                return
            yield chunk


class Decoder:
    """Bytes to blocks of (samples, channels). `raw` is the config's `input.raw`."""

    def __init__(self, chunks: Iterator[bytes], name: str, raw: dict[str, Any] | None) -> None:
        self._chunks, self._name, self._held = chunks, name, b""
        self.rate_hz: float | None = None
        self.left_over = 0  # bytes of a last sample that was cut
        self._declared: int | None = None
        is_wav = self._peek(12)[:4] in (b"RIFF", b"RF64") and self._held[8:12] == b"WAVE"
        if not self._held:
            raise InputError(f"{name} is empty; check the program that writes it.")
        if is_wav and raw:
            raise InputError(f"{name} has a header of its own (WAV); leave out input.raw.")
        if raw:
            endian = "BIG" if raw["format"].endswith("be") else "LITTLE"
            self._coding = raw["channels"], subtype_of(raw["format"]), endian
        elif is_wav:
            self._coding = *self._header(), "LITTLE"
        else:
            raise InputError(
                f"{name} is no WAV stream; for headerless PCM set input.raw, as in "
                "{format: s16le, channels: 4}, and input.sample_rate_hz."
            )

    def blocks(self) -> Iterator[Real]:
        size, held = self._coding[0] * SAMPLE_BYTES[self._coding[1]], b""
        left = None if is_placeholder(self._declared or 2**62, size) else self._declared
        for chunk in chain([self._held], self._chunks):
            if left is not None:  # what follows the declared samples is metadata
                chunk, left = chunk[:left], max(left - len(chunk), 0)
            held += chunk
            self.left_over = len(held) % size
            if whole := len(held) - self.left_over:
                content, held = io.BytesIO(held[:whole]), held[whole:]
                with soundfile.SoundFile(content, "r", 1, *self._coding, "RAW") as sound:
                    block = sound.read(whole // size, always_2d=True)
                yield block
            if left == 0:
                return

    def _peek(self, count: int) -> bytes:
        while len(self._held) < count and (chunk := next(self._chunks, b"")):
            self._held += chunk
        return self._held[:count]

    def _header(self) -> tuple[int, str]:
        end = 12
        with suppress(struct.error, soundfile.LibsndfileError):
            while end < _MOST_HEADER_BYTES:
                name, size = struct.unpack("<4sI", self._peek(end + 8)[end:])
                end += 8
                if name == b"data":
                    header, self._held = self._held[:end], self._held[end:]
                    with soundfile.SoundFile(io.BytesIO(header)) as sound:
                        self.rate_hz, self._declared = float(sound.samplerate), size
                        if sound.subtype in SAMPLE_BYTES:
                            return sound.channels, sound.subtype
                    break
                end += size + size % 2
        raise InputError(f"{self._name} has a WAV header that is cut or not of PCM; send PCM.")


class SampleWindow:
    """The part of a stream that is still needed: the `reader` and `wait_for` of a `Recording`."""

    def __init__(self, blocks: Iterable[Real], name: str, skipped: int, most: int | None) -> None:
        self._blocks, self._name, self._skipped, self._most = iter(blocks), name, skipped, most
        self._held = np.zeros((0, 0))
        self._first = 0  # of the stream's samples, the first that is held
        self.n_channels = 0

    def wait_for(self, first: int, stop: int) -> int:
        first += self._skipped
        stop = self._skipped + (stop if self._most is None else min(stop, self._most))
        parts, end = [self._held] if len(self._held) else [], self._first + len(self._held)
        while end < stop and (given := next(self._blocks, None)) is not None:
            block = np.array(given, float)  # a copy: a sound card's buffer is used again
            self.n_channels = self.n_channels or (block.shape or (0,))[-1]
            if block.shape[1:] != (self.n_channels,):
                raise InputError(
                    f"A block of {self._name} has the shape {block.shape}; "
                    "give each as (samples, channels), with the same channels."
                )
            parts.append(block)
            end += len(block)
            if end <= first:
                parts, self._first = [], end
        start = min(max(first, self._first), end)
        held = np.concatenate(parts) if len(parts) > 1 else parts[0] if parts else self._held[:0]
        self._held, self._first = held[start - self._first :], start
        return max(min(end, stop) - self._skipped, 0)

    def read(self, start: int, stop: int, precision: Precision) -> Real:
        return self._held[start - self._first : stop - self._first].astype(precision, copy=False)
