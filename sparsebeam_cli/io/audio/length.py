"""How many bytes of samples an audio file declares, and how many it holds.

libsndfile reads a cut file or one with a stale header without complaint, and it stops at
the length that a pipe's header only guesses.
"""

import re
import struct
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

# What writers put where they cannot yet know the length, or that rounded to whole frames.
_PLACEHOLDERS = (0x7F000000, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)
_HUGE = 2**62
_MOST_CHUNKS = 1000
_EXTENSIBLE, _IEEE_FLOAT = 0xFFFE, 3
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


class _Container(NamedTuple):
    first_chunk: int
    chunk_header: str  # struct format of the name and the size
    alignment: int
    samples_chunk: bytes = b"data"
    samples_offset: int = 0  # bytes of the samples' chunk that come before the samples
    size_counts_header: bool = False


_CONTAINERS = {
    b"RIFF": _Container(12, "<4sI", 2),
    b"RF64": _Container(12, "<4sI", 2),
    b"RIFX": _Container(12, ">4sI", 2),
    b"riff": _Container(40, "<4s12xQ", 8, size_counts_header=True),  # W64
    b"FORM": _Container(12, ">4sI", 2, b"SSND", 8),  # AIFF
    b"caff": _Container(8, ">4sQ", 1, b"data", 4),
}


@dataclass(frozen=True)
class SampleBytes:
    offset: int
    present: int
    declared: int | None  # None: the header says "to the end"
    frame_bytes: int | None = None  # as a WAV header states it
    byte_order: str | None = None  # < or >, known for WAV and its relatives
    is_float: bool = False  # by the SubFormat of an extensible header


def locate_samples(file: BinaryIO, frame_bytes: int) -> SampleBytes | None:
    """None if the format is not one that gives its length in bytes."""
    file_bytes = file.seek(0, 2)
    file.seek(0)
    magic, offset, size = struct.unpack(">4sII", file.read(12).ljust(12))
    if magic == b".snd":
        declared = None if is_placeholder(size, frame_bytes) else size
        return SampleBytes(offset, file_bytes - offset, declared, byte_order=">")
    container = _CONTAINERS.get(magic)
    if container is None:
        return None
    chunks = _chunks(file, container, container.first_chunk)
    if container.samples_chunk not in chunks:
        return None
    offset, size = chunks[container.samples_chunk]
    if b"ds64" in chunks:
        size = _field(file, chunks[b"ds64"][0] + 8, "<Q") or _HUGE
    offset, size = offset + container.samples_offset, size - container.samples_offset
    present = max(0, file_bytes - offset)
    if 0 < size <= present and _only_metadata_follows(file, container, offset + size, frame_bytes):
        present = size
    unknown = is_placeholder(size, frame_bytes) or (size <= 0 and magic == b"FORM")
    declared = None if unknown else size
    if b"fmt " not in chunks:
        return SampleBytes(offset, present, declared)
    order = container.chunk_header[0]
    tag, stated_frame_bytes, sub_format = (
        _field(file, chunks[b"fmt "][0] + at, order + "H") for at in (0, 12, 24)
    )
    is_float = (tag, sub_format) == (_EXTENSIBLE, _IEEE_FLOAT)
    return SampleBytes(offset, present, declared, stated_frame_bytes, order, is_float)


def is_placeholder(size: int, frame_bytes: int) -> bool:
    return size >= _HUGE or any(abs(size - guess) <= frame_bytes + 8 for guess in _PLACEHOLDERS)


def _chunks(file: BinaryIO, container: _Container, position: int) -> dict[bytes, tuple[int, int]]:
    """The offset and size of each chunk's content, up to the samples."""
    chunks: dict[bytes, tuple[int, int]] = {}
    for _ in range(_MOST_CHUNKS):
        chunk = _chunk_at(file, container, position)
        if chunk is None:
            break
        name, offset, size = chunk
        chunks[name] = offset, size
        if name == container.samples_chunk or not 0 <= size < _HUGE:
            break
        position = offset + size + -size % container.alignment
    return chunks


def _chunk_at(
    file: BinaryIO, container: _Container, position: int
) -> tuple[bytes, int, int] | None:
    header_bytes = struct.calcsize(container.chunk_header)
    file.seek(position)
    header = file.read(header_bytes)
    if len(header) < header_bytes:
        return None
    name, size = struct.unpack(container.chunk_header, header)
    return name, position + header_bytes, size - header_bytes * container.size_counts_header


def _only_metadata_follows(
    file: BinaryIO, container: _Container, position: int, frame_bytes: int
) -> bool:
    """Whether what lies past the declared samples is padding or a chunk, not further samples."""
    file_bytes = file.seek(0, 2)
    if file_bytes - position < max(frame_bytes, 8):
        return True
    # Not every writer pads an odd length as it should.
    for start in (position + -position % container.alignment, position):
        file.seek(start)
        if file.read(3) in (b"ID3", b"TAG"):
            return True
        chunk = _chunk_at(file, container, start)
        if chunk and _CHUNK_NAME.fullmatch(chunk[0]) and chunk[1] + chunk[2] <= file_bytes + 1:
            return True
    return False


def _field(file: BinaryIO, position: int, layout: str) -> int:
    size = struct.calcsize(layout)
    file.seek(position)
    return int(struct.unpack(layout, file.read(size).ljust(size, b"\0"))[0])
