"""The trainer's side of the protocol, for one player from its first call to its last."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from brainyard import __version__
from brainyard.agents.parts import Rows
from brainyard.core.errors import EnvError, InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.log import log
from brainyard.engines.unity import wire
from brainyard.engines.unity.decoding import AgentDecoder, ImageLayout
from brainyard.engines.unity.encoding import ActionEncoder
from brainyard.engines.unity.float_order import FloatOrder
from brainyard.engines.unity.port import Call
from brainyard.engines.unity.side_channels import ChannelRouter
from brainyard.engines.unity.wire import MalformedError, Message, messages

# Parsing this is several times quicker than building it.
_EMPTY_ANSWER = messages.Envelope(header={"status": wire.OK}, from_trainer={"orders": {}}).SerializeToString()


class Part(NamedTuple):
    """The agents of one behaviour and team in one message."""

    behavior: str
    wire_name: str
    steps: Steps
    encoder: ActionEncoder


class Session:
    """Reads a player's calls and answers them. One that has agents stays open until `answer` or `reset`."""

    def __init__(
        self,
        welcome: Mapping[str, int],
        channels: ChannelRouter,
        id_offset: int,
        floats_of: Callable[[str], FloatOrder],
    ) -> None:
        self._welcome, self._channels, self._id_offset = welcome, channels, id_offset
        self._floats_of = floats_of  # by package version
        self._layout: ImageLayout  # known from the handshake on
        self._announced: dict[str, Message] = {}
        self._coders: dict[str, tuple[str, AgentDecoder, ActionEncoder]] = {}
        self._refused_peers: set[str] = set()
        self.open_call: Call | None = None
        self._must_reset = True
        self.outgoing = b""  # side-channel messages for its next answer
        self.new_specs: list[tuple[str, BehaviorSpec]] = []  # by wire name, until someone takes them
        self.has_called = self.has_reported = self.has_left = False
        self.active_at = time.monotonic()  # when a call last came or was answered

    def receive(self, call: Call) -> list[Part]:
        """The agents that this call asks for, if any."""
        self.active_at = time.monotonic()
        envelope = wire.parse(messages.Envelope, call.data)
        introduction = envelope.from_player.introduction
        is_hello = bool(introduction.api_version)
        if is_hello and self.has_called and call.peer not in self._refused_peers:
            log.warning("A second player called port %d, and was turned away.", call.port)
            self._refused_peers.add(call.peer)
        # Before a hello, a call can only be left over from an earlier player.
        if call.peer in self._refused_peers or not (is_hello or self.has_called):
            call.answers.put(wire.GOODBYE)
        elif envelope.header.status != wire.OK:
            if not envelope.header.status:
                raise MalformedError("it has no status")
            self.has_left = True
            call.answers.put(wire.GOODBYE)
        elif is_hello:
            self._handshake(call, introduction)
        else:
            return self._read_report(call, envelope.from_player)
        return []

    def answer(self, parts: Iterable[tuple[Part, Actions, int]], command: int = wire.STEP) -> None:
        """Answers the open call. Each part comes with its behaviour's actions, and its first row in them."""
        envelope = wire.parse(messages.Envelope, _EMPTY_ANSWER)
        orders = envelope.from_trainer.orders
        for part, actions, start in parts:
            rows: Rows = slice(start, start + len(part.steps))
            if part.steps.n_decisions < len(part.steps):  # finished agents get no action
                rows = start + np.flatnonzero(~part.steps.done)
            if data := part.encoder.encode(actions.continuous[rows], actions.discrete[rows]):
                orders.actions[part.wire_name] = data
        orders.command, orders.side_channels, self.outgoing = command, self.outgoing, b""
        assert self.open_call
        self.open_call.answers.put(envelope.SerializeToString())
        self.open_call, self.active_at = None, time.monotonic()

    def reset(self) -> None:
        """Resets the player: now if it is waiting, or else at its next call."""
        self._must_reset, self.active_at = not self.open_call, time.monotonic()
        if self.open_call:
            self.answer([], wire.RESET)

    def end(self) -> None:
        if self.open_call:
            self.open_call.answers.put(wire.GOODBYE)

    def _handshake(self, call: Call, hello: Message) -> None:
        if wire.major_version(hello.api_version) != wire.major_version(wire.API_VERSION):
            raise EnvError(
                f"The player speaks communication API {hello.api_version!r:.40}, and Brainyard "
                f"{wire.API_VERSION}. Use the com.unity.ml-agents package 2.0 or later."
            )
        major = wire.major_version(hello.package_version)
        if not hello.capabilities.hybrid_actions:  # older packages read other fields, and other models
            raise EnvError(
                f"The player has com.unity.ml-agents {hello.package_version!r:.40}, which is too old. "
                "Upgrade it to 2.0 or later in Unity's Package Manager."
            )
        if hello.name == wire.PLAYER_NAME:
            floats = FloatOrder("The player", stated="channels_first")
        else:
            floats = self._floats_of(hello.package_version)
        self._layout, self.has_called = ImageLayout(major is None or major >= 3, floats), True
        log.info(
            "Connected to Unity environment with package version %.40s and communication version %.40s",
            hello.package_version,
            hello.api_version,
        )
        versions = {"api_version": wire.API_VERSION, "package_version": __version__}
        welcome = {**self._welcome, **versions, "capabilities": wire.CAPABILITIES}
        envelope = messages.Envelope(header={"status": wire.OK}, from_trainer={"welcome": welcome})
        call.answers.put(envelope.SerializeToString())
        self.outgoing = self._channels.greetings() + self.outgoing

    def _read_report(self, call: Call, sent: Message) -> list[Part]:
        if self.open_call:
            raise MalformedError("it came before the last one was answered")
        self.open_call = call
        for behavior in sent.introduction.behaviors:
            self._announced[behavior.name] = behavior
        if sent.report.side_channels:
            self._channels.deliver(sent.report.side_channels)
        parts, lists = [], sent.report.agents
        for name in sorted(lists):
            if data := lists[name]:
                behavior, decoder, encoder = self._coders.get(name) or self._add_behavior(name, data)
                parts.append(Part(behavior, name, decoder.decode(data), encoder))
        self.has_reported |= bool(parts)
        if self._must_reset:
            self.reset()
            return []
        if not parts:
            self.answer([])
        return parts

    def _add_behavior(self, name: str, data: bytes) -> tuple[str, AgentDecoder, ActionEncoder]:
        behavior, team = wire.split_name(name)
        if not behavior.strip(". ") or not behavior.isprintable() or {"/", "\\"} & set(behavior):
            raise EnvError(
                f"The Behavior Name {behavior!r:.80} cannot name a folder. Change it in the agent's "
                "Behavior Parameters to one without slashes."
            )
        agents = wire.parse(messages.AgentList, data).agents
        if name not in self._announced or not agents:
            raise MalformedError(f"it has data for {name!r:.80}, which the player never described")
        try:
            decoder = AgentDecoder(
                self._announced[name], agents[0], self._layout, team=team, id_offset=self._id_offset
            )
            if len(decoder.spec.observations) < len(agents[0].observations):
                raise InputError("One of its sensors has size 0. Remove that sensor.")
        except InputError as error:
            raise EnvError(f"Behaviour {behavior!r:.80} cannot be trained. {error}") from None
        self._coders[name] = behavior, decoder, ActionEncoder(decoder.spec.actions)
        self.new_specs.append((name, decoder.spec))
        return self._coders[name]
