"""The trainer's side of one player's life, from its first call to its last."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from brainyard import __version__
from brainyard.agents.parts import Rows
from brainyard.core.errors import EnvError, InputError
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.engines.unity import wire
from brainyard.engines.unity.decoding import AgentDecoder, ImageLayout
from brainyard.engines.unity.encoding import ActionEncoder
from brainyard.engines.unity.float_order import FloatOrder
from brainyard.engines.unity.port import Call
from brainyard.engines.unity.side_channels import Switchboard
from brainyard.engines.unity.wire import MalformedError, messages

log = logging.getLogger("brainyard")

# Parsing this is several times quicker than building it.
_NO_ORDERS = messages.Envelope(header={"status": wire.OK}, from_trainer={"orders": {}}).SerializeToString()


@dataclass
class Part:
    """The agents of one behaviour and team in one message."""

    behavior: str
    wire_name: str
    steps: Steps


class Conversation:
    """Takes each call with `hear`. One that has agents stays open until `answer` or `reset`."""

    def __init__(
        self,
        welcome: Mapping[str, int],
        channels: Switchboard,
        id_offset: int,
        floats_of: Callable[[str], FloatOrder],
    ) -> None:
        self._welcome, self._channels, self._id_offset = welcome, channels, id_offset
        self._floats_of = floats_of  # by package version
        self._layout: ImageLayout | None = None
        self._announced: dict[str, Any] = {}
        self._coders: dict[str, tuple[str, AgentDecoder, ActionEncoder]] = {}
        self._strangers: set[str] = set()
        self._open_call: Call | None = None
        self._must_reset = True
        self.mail = b""  # side-channel messages for its next answer
        self.newcomers: list[tuple[str, BehaviorSpec]] = []  # by wire name, until someone takes them
        self.has_reported = self.has_left = False

    @property
    def is_waiting(self) -> bool:
        return self._open_call is not None

    @property
    def has_called(self) -> bool:
        return self._layout is not None

    def hear(self, call: Call) -> list[Part]:
        envelope = wire.parse(messages.Envelope, call.data)
        introduction = envelope.from_player.introduction
        is_hello = bool(introduction.api_version)
        if is_hello and self._layout and call.peer not in self._strangers:
            log.warning("A second player called port %d, and was turned away.", call.port)
            self._strangers.add(call.peer)
        # Before a hello, a call can only be left over from an earlier player.
        if call.peer in self._strangers or not (is_hello or self._layout):
            call.answers.put(wire.GOODBYE)
        elif envelope.header.status != wire.OK:
            if not envelope.header.status:
                raise MalformedError("it has no status")
            self.has_left = True
            call.answers.put(wire.GOODBYE)
        elif is_hello:
            self._greet(call, introduction)
        else:
            return self._hear_report(call, envelope.from_player)
        return []

    def answer(self, actions: Mapping[str, tuple[Actions, Rows]]) -> None:
        """By wire name: the behaviour's actions, and the rows of them that this player asked for."""
        envelope = self._envelope()
        lists = envelope.from_trainer.orders.actions
        for name, (each, rows) in actions.items():
            if data := self._coders[name][2].encode(each.continuous[rows], each.discrete[rows]):
                lists[name] = data
        self._send(envelope)

    def reset(self) -> None:
        """Now if the player is waiting, or else at its next call."""
        self._must_reset = not self._open_call
        if self._open_call:
            envelope = self._envelope()
            envelope.from_trainer.orders.command = wire.RESET
            self._send(envelope)

    def end(self) -> None:
        if self._open_call:
            self._open_call.answers.put(wire.GOODBYE)

    def _greet(self, call: Call, hello: Any) -> None:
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
        self._layout = ImageLayout(major is None or major >= 3, floats)
        log.info(
            "Connected to Unity environment with package version %.40s and communication version %.40s",
            hello.package_version,
            hello.api_version,
        )
        versions = {"api_version": wire.API_VERSION, "package_version": __version__}
        welcome = {**self._welcome, **versions, "capabilities": wire.CAPABILITIES}
        envelope = messages.Envelope(header={"status": wire.OK}, from_trainer={"welcome": welcome})
        call.answers.put(envelope.SerializeToString())
        self.mail = self._channels.greetings() + self.mail

    def _hear_report(self, call: Call, said: Any) -> list[Part]:
        if self._open_call:
            raise MalformedError("it came before the last one was answered")
        self._open_call = call
        for behavior in said.introduction.behaviors:
            self._announced[behavior.name] = behavior
        if said.report.side_channels:
            self._channels.deliver(said.report.side_channels)
        parts, lists = [], said.report.agents
        for name in sorted(lists):
            if data := lists[name]:
                behavior, decoder, _ = self._coders.get(name) or self._meet(name, data)
                parts.append(Part(behavior, name, decoder.decode(data)))
        self.has_reported |= bool(parts)
        if self._must_reset:
            self.reset()
            return []
        if not parts:
            self.answer({})
        return parts

    def _meet(self, name: str, data: bytes) -> tuple[str, AgentDecoder, ActionEncoder]:
        behavior, team = wire.split_name(name)
        if not behavior.strip(". ") or not behavior.isprintable() or {"/", "\\"} & set(behavior):
            raise EnvError(
                f"The Behavior Name {behavior!r:.80} cannot name a folder. Change it in the agent's "
                "Behavior Parameters to one without slashes."
            )
        agents = wire.parse(messages.AgentList, data).agents
        if name not in self._announced or not agents:
            raise MalformedError(f"it has data for {name!r:.80}, which the player never described")
        assert self._layout
        try:
            decoder = AgentDecoder(
                self._announced[name], agents[0], self._layout, team=team, id_offset=self._id_offset
            )
            if len(decoder.spec.observations) < len(agents[0].observations):
                raise InputError("One of its sensors has size 0. Remove that sensor.")
        except InputError as error:
            raise EnvError(f"Behaviour {behavior!r:.80} cannot be trained. {error}") from None
        self._coders[name] = behavior, decoder, ActionEncoder(decoder.spec.actions)
        self.newcomers.append((name, decoder.spec))
        return self._coders[name]

    def _envelope(self) -> Any:
        envelope = wire.parse(messages.Envelope, _NO_ORDERS)
        if self.mail:
            envelope.from_trainer.orders.side_channels, self.mail = self.mail, b""
        return envelope

    def _send(self, envelope: Any) -> None:
        call, self._open_call = self._open_call, None
        assert call
        call.answers.put(envelope.SerializeToString())
