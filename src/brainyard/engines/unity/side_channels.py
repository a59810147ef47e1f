"""Side channels, whose messages travel with each exchange: their framing, and who gets them."""

import struct
from collections.abc import Iterable, Sequence
from uuid import UUID

from brainyard.core.errors import BrainyardError, EnvError, InputError, describe
from brainyard.core.system.log import log
from brainyard.engines.unity.wire import MalformedError

_HEADER = struct.Struct("<16si")
# ML-Agents' trainer describes itself here, for Unity's servers.
_ANALYTICS = UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356").bytes_le


class SideChannel:
    """The Python half of a C# `SideChannel` with the same id. Subclass it to receive."""

    def __init__(self, channel_id: UUID | str) -> None:
        self.channel_id = UUID(str(channel_id))
        self.outbox: list[bytes] = []

    def send(self, message: bytes) -> None:
        """Queues a message, which goes to every player with its next exchange."""
        self.outbox.append(bytes(message))

    def receive(self, message: bytes) -> None:
        """Called with each message from the other end."""

    def greeting(self) -> Iterable[bytes]:
        """Messages for each player that starts or restarts, before its first reset."""
        return ()


class GreetingOnly(SideChannel):
    """A channel that sends the greeting of another, and nothing else."""

    def __init__(self, channel: SideChannel) -> None:
        super().__init__(channel.channel_id)
        self._channel = channel

    def greeting(self) -> Iterable[bytes]:
        return self._channel.greeting()


class ChannelRouter:
    """Frames the messages that its channels send, and hands each one that arrives to its channel."""

    def __init__(self, channels: Sequence[SideChannel]) -> None:
        if not all(isinstance(each, SideChannel) and hasattr(each, "outbox") for each in channels):
            raise InputError("A side channel must be a brainyard.SideChannel, and call super().__init__(id).")
        self._channels = {each.channel_id.bytes_le: each for each in channels}
        if len(self._channels) < len(channels):
            raise InputError("Two side channels have the same id. Give each its own.")
        self._ignored = {_ANALYTICS}

    def greetings(self) -> bytes:
        return b"".join(_framed(key, each.greeting()) for key, each in self._channels.items())

    def outgoing(self) -> bytes:
        data = b""
        for key, channel in self._channels.items():
            if channel.outbox:
                queued, channel.outbox = channel.outbox, []
                data += _framed(key, queued)
        return data

    def deliver(self, data: bytes) -> None:
        reader = Reader(data)
        while not reader.is_empty:
            key, message = reader.take(16), reader.take(reader.int32())
            if channel := self._channels.get(key):
                try:
                    channel.receive(message)
                except BrainyardError:
                    raise
                except Exception as error:
                    raise EnvError(f"Side channel {channel.channel_id} raised {describe(error)}") from error
            elif key not in self._ignored:
                self._ignored.add(key)
                log.warning(
                    "Nothing listens to side channel %s. Its messages are dropped.", UUID(bytes_le=key)
                )


def _framed(key: bytes, queued: Iterable[bytes]) -> bytes:
    return b"".join(_HEADER.pack(key, len(message)) + message for message in queued)


class Reader:
    """Reads the values that a C# `OutgoingMessage` wrote."""

    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0

    @property
    def is_empty(self) -> bool:
        return self._place == len(self._data)

    def take(self, size: int) -> bytes:
        start, self._place = self._place, self._place + size
        if size < 0 or self._place > len(self._data):
            raise MalformedError("a side-channel message is cut short")
        return self._data[start : self._place]

    def int32(self) -> int:
        return int.from_bytes(self.take(4), "little", signed=True)

    def float32(self) -> float:
        return float(struct.unpack("<f", self.take(4))[0])

    def text(self) -> str:
        return self.take(self.int32()).decode(errors="backslashreplace")


def packed(*values: int | float | str) -> bytes:
    """What a C# `IncomingMessage` reads back. Each value's Python type picks its encoding."""
    parts = []
    for value in values:
        if isinstance(value, str):
            parts += [struct.pack("<i", len(value.encode())), value.encode()]
        else:
            parts.append(struct.pack("<i" if isinstance(value, int) else "<f", value))
    return b"".join(parts)
