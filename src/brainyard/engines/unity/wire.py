"""The messages and constants that both ends share."""

import re
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf.message import DecodeError

from brainyard.core.errors import EnvError
from brainyard.core.system.protos import load_messages

# A protobuf message, or its class. The classes are made at run time, from `wire.proto`.
Message: TypeAlias = Any
messages = load_messages(Path(__file__).with_suffix(".binpb"))

SERVICE, METHOD = "communicator_objects.UnityToExternalProto", "Exchange"
API_VERSION = "1.5.0"
EDITOR_PORT, BASE_PORT = 5004, 5005
PORT_FLAG = "--mlagents-port"
OK, CLOSE = 200, 400
STEP, RESET, QUIT = 0, 1, 2
PLAIN_AXIS, SPATIAL_AXIS, VARIABLE_AXIS = 1, 2, 4
GOAL = 1
MAX_MESSAGE_BYTES = 2**28
# How our own player introduces itself.
PLAYER_NAME = "Brainyard"

GOODBYE: bytes = messages.Envelope(header={"status": CLOSE}).SerializeToString()
# No analytics: nothing about a run is sent to Unity's servers.
CAPABILITIES = dict.fromkeys(
    ("base", "joined_pngs", "channel_mapping", "hybrid_actions", "variable_length_observations", "groups"),
    True,
)


class MalformedError(EnvError):
    """Data that breaks the protocol. Whoever catches it says where it came from."""


def parse(kind: Message, data: bytes) -> Message:
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise MalformedError(f"its {len(data):,} bytes are not a valid {kind.DESCRIPTOR.name}") from None


def major_version(version: str) -> int | None:
    match = re.match(r"\d{1,6}", version)
    return int(match[0]) if match else None


def wire_name(behavior: str, team: int) -> str:
    return f"{behavior}?team={team}"


def split_name(name: str) -> tuple[str, int]:
    """The behaviour and the team."""
    match = re.fullmatch(r"(.*)\?team=(-?\d{1,10})", name, re.DOTALL)
    return (match[1], int(match[2])) if match else (name, 0)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
