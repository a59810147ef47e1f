"""Frames on a socket: a little-endian count of bytes, and then JSON, or our addon's numbers."""

import json
import socket
from collections.abc import Iterator

from brainyard.core.errors import JsonObject

MAX_FRAME_BYTES = 2**28
# No JSON begins with it.
BINARY = b"\0\0\0\0"
_HEAD = 4


class MalformedError(Exception):
    """What a game sent cannot be used. The message completes "The game sent ..."."""


def reported_error(message: JsonObject) -> MalformedError:
    """What an agent of our addon says is wrong with it."""
    return MalformedError(f"an error: {str(message['message'])[:2000].rstrip('.')}")


class Link:
    """One game's connection. `receive` never waits, if it is called only when there is something to read."""

    def __init__(self, connection: socket.socket, seconds_to_send: float) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(seconds_to_send)
        self.socket, self.is_closed = connection, False
        self._unread = bytearray()

    @property
    def is_within_a_frame(self) -> bool:
        return bool(self._unread)

    def send(self, message: JsonObject | bytes) -> None:
        # The games read ASCII.
        data = message if isinstance(message, bytes) else json.dumps(message, separators=(",", ":")).encode()
        try:
            self.socket.sendall(len(data).to_bytes(_HEAD, "little") + data)
        except OSError:
            self.is_closed = True

    def receive(self) -> Iterator[JsonObject | bytes]:
        """The frames that are whole by now."""
        try:
            data = self.socket.recv(2**16)
        except OSError:
            data = b""
        self.is_closed |= not data
        self._unread += data
        while len(self._unread) >= _HEAD:
            if (size := int.from_bytes(self._unread[:_HEAD], "little")) > MAX_FRAME_BYTES:
                raise MalformedError(
                    f"a frame of {size:,} bytes, and the limit is {MAX_FRAME_BYTES >> 20} MiB"
                )
            if len(self._unread) < _HEAD + size:
                return
            frame = bytes(self._unread[_HEAD : _HEAD + size])
            del self._unread[: _HEAD + size]
            yield frame if frame.startswith(BINARY) else _parsed(frame)


def _parsed(frame: bytes) -> JsonObject:
    try:
        message = json.loads(frame.decode(errors="replace"), strict=False)
    except (RecursionError, ValueError) as error:
        raise MalformedError(f"a frame that is not JSON ({error})") from None
    if not isinstance(message, dict) or "type" not in message:
        raise MalformedError("a message without a type")
    return message
