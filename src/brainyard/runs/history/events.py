"""TensorBoard's event files: Events, each framed as a TFRecord.

Importing TensorBoard or tensorboardX takes seconds wherever PyTorch is installed.
"""

import re
import struct
import time
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
from google.protobuf.message import DecodeError

from brainyard.core.system.protos import load_messages

_HEADER = struct.Struct("<Q4s")
_MAX_RECORD_BYTES = 2**28
_SMALL_LENGTH = re.compile(rb"(?=(?!\0{3})...\0{5})", re.DOTALL)
_END_BYTES = (2**12, 2**15, 2**18, 2**21, 2**24)
_messages = load_messages(Path(__file__).with_suffix(".binpb"))


def encode_event(**fields: object) -> bytes:
    body: bytes = _messages.Event(wall_time=time.time(), **fields).SerializeToString()
    length = struct.pack("<Q", len(body))
    return length + _checksum(length) + body + _checksum(body)


def events_in(file: BinaryIO, offset: int) -> Iterator[tuple[Any, int]]:
    """Each whole Event from `offset` on, with the offset after it. A damaged one is skipped."""
    file.seek(offset)
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        size, checksum = _HEADER.unpack(header)
        if checksum != _checksum(header[:8]) or size > _MAX_RECORD_BYTES:
            return  # with no length to trust, the next record cannot be found
        body, checksum = file.read(size), file.read(4)
        offset += _HEADER.size + size + 4
        if checksum == _checksum(body):
            try:
                yield _messages.Event.FromString(body), offset
            except DecodeError:
                continue


def last_scalars_offset(file: BinaryIO, offset: int) -> int:
    """The start of a late record with scalars after it, but none before the one at `offset`."""
    end = file.seek(0, 2)
    for size in _END_BYTES:  # histograms and pictures can be in the way
        if end - size <= offset:
            return offset
        file.seek(end - size)
        data = file.read(size)
        starts = (match.start() for match in _SMALL_LENGTH.finditer(data))
        # A record is known by the checksum of its length.
        at = next((at for at in starts if data[at + 8 : at + 12] == _checksum(data[at : at + 8])), size)
        events = (event for event, _ in events_in(BytesIO(data), at))
        if any(value.HasField("scalar") for event in events for value in event.summary.values):
            return end - size + at
    return end


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
