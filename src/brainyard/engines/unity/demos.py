"""ML-Agents' `.demo` files."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.parts import ALL
from brainyard.core.errors import InputError, too_new
from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.files import read_bytes, shortened
from brainyard.engines.unity import wire
from brainyard.engines.unity.decoding import AgentDecoder, ImageLayout, decode_actions
from brainyard.engines.unity.encoding import ActionEncoder, AgentEncoder, describe_behavior
from brainyard.engines.unity.float_order import FloatOrder, Order
from brainyard.engines.unity.images import png_size
from brainyard.engines.unity.wire import MalformedError, Message, messages, parse, varint

MAX_DEMO_BYTES = 2**30
_DEMO_VERSIONS = (0, 1)
_BEHAVIOR_OFFSET = 33
_MAX_NAME_BYTES = 12


@dataclass(frozen=True)
class Demo:
    """A demonstration, with its rows as they are stored.

    Unity's recorder puts in row t the action taken before row t was seen. Files converted from its
    oldest format `look_ahead`: they have the one taken after it, and so none in their last row.
    """

    name: str
    behavior: str
    spec: BehaviorSpec
    steps: Steps
    actions: Actions
    look_ahead: bool

    def decisions(self) -> tuple[NDArray[np.intp], Actions]:
        """The rows that asked for an action and got one, with those actions."""
        rows = np.flatnonzero(~self.steps.done[:-1])
        return rows, self.actions.rows(rows if self.look_ahead else rows + 1)

    def returns(self) -> NDArray[np.float64]:
        """The return of each episode. The last may be unfinished."""
        episodes: NDArray[np.intp] = np.cumsum(self.steps.done) - self.steps.done
        return np.bincount(episodes, self.steps.total_rewards).astype(float)


def demo_files(path: Path) -> list[Path]:
    """The `.demo` files of a folder, or failing those its `.json` files. Or the one file that is named."""
    if not path.is_dir():
        return [path]
    for suffix in (".demo", ".json"):
        if files := sorted(each for each in path.iterdir() if each.suffix.lower() == suffix):
            return files
    raise InputError(f"The folder {path} has no .demo file, and no recording from Godot.")


def encode_demo(name: str, behavior: str, spec: BehaviorSpec, steps: Steps, earlier: Actions) -> bytes:
    """A file of whole episodes. `earlier` has the action before each row, from -1 to 1 and from 0."""
    images = [each for each in steps.observations if each.ndim == 4]
    is_png = all(np.allclose(each, np.rint(each.clip(0, 1) * 255) / 255, atol=1e-6) for each in images)
    if not is_png:  # channels last, as `_layout` expects of our own files
        steps = copy(steps)
        steps.observations = [x.transpose(0, 2, 3, 1) if x.ndim == 4 else x for x in steps.observations]
    agents = parse(messages.AgentList, AgentEncoder(spec, png=is_png).encode(steps, ALL)).agents
    sizes = ActionSpec(spec.actions.continuous_size, spec.actions.discrete_branches)
    actions = parse(
        messages.ActionList, ActionEncoder(sizes).encode(earlier.continuous, earlier.discrete)
    ).actions
    episodes = len(steps) - steps.n_decisions + (not steps.done[-1])
    # The summary has a fixed room, which leaves this much for the name.
    short = shortened(name, _MAX_NAME_BYTES)
    mean = float(steps.total_rewards.sum()) / episodes
    summary = messages.DemoSummary(
        version=_DEMO_VERSIONS[-1], name=short, steps=len(steps), episodes=episodes, mean_reward=mean
    )
    rows = [
        messages.DemoRow(agent=agent.SerializeToString(), action=action)
        for agent, action in zip(agents, actions, strict=True)
    ]
    head, *body = (
        varint(each.ByteSize()) + each.SerializeToString()
        for each in (summary, describe_behavior(wire.wire_name(behavior, 0), sizes), *rows)
    )
    return b"".join([head.ljust(_BEHAVIOR_OFFSET, b"\0"), *body])


def read_outline(path: Path) -> Demo:
    """A demonstration whose images may be scrambled, so that their order need not be known."""
    return read_demo(path, "channels_first")


def read_demo(path: Path, float_images: Order | None = None) -> Demo:
    """Reads a file. Without `float_images`, the order of uncompressed images is told from the pictures."""
    data = read_bytes(path, "demonstration", MAX_DEMO_BYTES)
    try:
        summary = parse(messages.DemoSummary, next(_records(data, 0), b""))
        if summary.version not in _DEMO_VERSIONS:
            raise too_new(path, summary.version)
        records = _records(data, _BEHAVIOR_OFFSET)
        behavior = parse(messages.Behavior, next(records, b""))
        # Unity writes the count when it closes the file, so after a crash it is 0.
        rows = [parse(messages.DemoRow, record) for record in islice(records, max(summary.steps, 0) or None)]
        if not rows or len(rows) < summary.steps:
            raise MalformedError(f"it has {len(rows):,} of its {summary.steps:,} steps")
        first = parse(messages.Agent, rows[0].agent)
        decoder = AgentDecoder(behavior, first, _layout(path, behavior, first, float_images))
        # With its action gone, a row is an AgentList of one, and lists join end to end.
        steps = decoder.decode(b"".join(b"\n" + varint(len(row.agent)) + row.agent for row in rows))
        look_ahead = not rows[-1].action.ByteSize()
        actions = decode_actions([row.action for row in rows[: len(rows) - look_ahead]], decoder.spec.actions)
    except MalformedError as error:
        raise InputError(f"{path} is not a whole .demo file: {error}. Record it again.") from None
    return Demo(summary.name, wire.split_name(behavior.name)[0], decoder.spec, steps, actions, look_ahead)


def _records(data: bytes, place: int) -> Iterator[bytes]:
    """The messages from `place` on. Each has its length in front, as a varint."""
    while True:
        size = 0
        for shift, byte in zip(range(0, 35, 7), data[place : place + 5], strict=False):
            size, place = size | (byte & 0x7F) << shift, place + 1
            if byte < 0x80:
                break
        else:
            return
        if place + size > len(data):
            return
        yield data[place : place + size]
        place += size


def _layout(path: Path, behavior: Message, agent: Message, given: Order | None) -> ImageLayout:
    """How a file's images are laid out. It does not say which package wrote it."""
    if behavior.is_training:  # Unity's recorder never sets it, and `encode_demo` always does
        return ImageLayout(True, FloatOrder(str(path), stated="channels_last"))
    in_shape = _has_channels_first(agent)
    return ImageLayout(in_shape, FloatOrder(str(path), given, None if in_shape else "channels_last"))


def _has_channels_first(agent: Message) -> bool:
    for each in agent.observations:
        if len(shape := tuple(each.shape)) == 3:
            if each.is_png and shape[:2] != shape[1:]:
                return png_size(each.pngs) == shape[1:]
            axes = list(each.axis_kinds)
            return bool(axes[0] != wire.SPATIAL_AXIS if wire.SPATIAL_AXIS in axes else shape[0] < shape[2])
    return True
