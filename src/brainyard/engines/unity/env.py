"""The Unity Editor, or builds that run side by side, as one `Env`."""

import logging
import os
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

import numpy as np

from brainyard.agents.parts import Rows
from brainyard.brains.teams import Teams, teams_from
from brainyard.core.errors import EnvClosedError, EnvError, InputError
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec, list_mismatches
from brainyard.core.steps import Actions, Steps, join_steps
from brainyard.engines.unity import wire
from brainyard.engines.unity.builds import BuildProcess, RestartLimits, find_build
from brainyard.engines.unity.channels import (
    ENGINE_DEFAULTS,
    EngineChannel,
    ParametersChannel,
    StatisticsChannel,
)
from brainyard.engines.unity.conversation import Conversation, Part
from brainyard.engines.unity.float_order import FloatOrder
from brainyard.engines.unity.port import Call, Port
from brainyard.engines.unity.settings import UnitySettings
from brainyard.engines.unity.side_channels import SideChannel, Switchboard
from brainyard.envs.vec_env import Batches, EnvCapabilities, Statistics, VecEnv

log = logging.getLogger("brainyard")

# `step` gives an empty answer after this long, so that the caller can look at its limits and at Ctrl-C.
_PATIENCE_SECONDS = 0.25
_SECONDS_TO_QUIT = 5.0
_ALL_BEHAVIORS = ""


@dataclass
class _Connection:
    """One port, and whichever player is on it now."""

    number: int
    port: Port
    limits: RestartLimits
    conversation: Conversation
    process: BuildProcess | None = None
    deadline: float = float("inf")


class UnityEnv(VecEnv):
    """With no `build` it waits for the Editor. `settings` are those of `UnitySettings`.

    It listens at once, and starts its builds when `specs` or `reset` is first used. A Unity player
    takes its seed only then. `specs` grows as behaviours appear; the teams of one share a batch.
    """

    def __init__(
        self,
        build: str | os.PathLike[str] | None = None,
        *,
        num_envs: int = 1,
        side_channels: Sequence[SideChannel] = (),
        **settings: Any,
    ) -> None:
        self.settings = UnitySettings(**settings).checked(is_editor=build is None, num_envs=num_envs)
        self.num_envs = num_envs
        super().__init__(
            {},
            EnvCapabilities(
                num_envs, may_add_behaviors=True, samples_actions=True, can_reseed=False, may_wait=True
            ),
        )
        self._command = None if build is None else find_build(build)
        self._parameters, self._statistics = ParametersChannel(), StatisticsChannel()
        self._statistics.subscribe(_ALL_BEHAVIORS)
        engine = EngineChannel({**ENGINE_DEFAULTS, **self.settings.engine})
        self._channels = Switchboard([engine, self._parameters, self._statistics, *side_channels])
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        self._roles: set[tuple[str, int]] = set()
        self._seed = self.settings.seed
        self._lives = count()
        # What one player's pictures have shown also holds for the other builds, and after a restart.
        self._floats_of = cache(partial(FloatOrder.of_package, given=self.settings.float_images))
        self._players: dict[int, _Connection] = {}
        self._asked: dict[str, list[tuple[_Connection, Part]]] = {}
        self._fresh: Mapping[str, Steps] | None = None  # the first batches, until someone takes them
        self._is_launched = self._has_started = False
        self._next_check = 0.0
        self._ports: list[Port] = []
        try:
            for number in range(num_envs):
                self._ports.append(
                    Port(self.settings.port_of(number, build is None), self.settings.host, self._inbox)
                )
        except BaseException:
            self.close()
            raise

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        if not self._has_started:
            self._fresh = self.reset(0)
        return self._specs

    def launch(self, seed: int = 0) -> None:
        """Start the builds, without waiting for them."""
        if self._is_launched:
            return
        self._is_launched, settings = True, self.settings
        self._seed = seed if self._seed is None else self._seed
        self._parameters.outbox.clear()  # the greeting has them
        for number, port in enumerate(self._ports):
            limits = RestartLimits(
                settings.max_lifetime_restarts,
                settings.restarts_rate_limit_n,
                settings.restarts_rate_limit_period_s,
            )
            self._players[port.number] = player = _Connection(number, port, limits, self._new_conversation())
            self._launch(player)

    def reset(self, seed: int) -> Batches:
        fresh, self._fresh = self._fresh, None
        if not self._has_started:
            self._has_started = True
            self.launch(seed)
            self._post_mail()
        elif self._post_mail() or fresh is None:
            for player in self._players.values():
                player.conversation.reset()
                self._expect(player)
        else:
            return fresh
        self._asked = {}
        while not (batches := self._collect()):
            pass
        return batches

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        """Answers the players that asked, and gives the agents of those that are ready by now."""
        if not self._has_started or self._fresh:
            raise InputError("Call reset() before step().")
        answers: dict[int, dict[str, tuple[Actions, Rows]]] = {}
        for behavior, parts in self._asked.items():
            given, start = self._checked(actions.get(behavior), behavior), 0
            for player, part in parts:
                end, steps = start + len(part.steps), part.steps
                rows = (
                    slice(start, end)
                    if steps.n_decisions == len(steps)
                    else start + np.flatnonzero(~steps.done)
                )
                answers.setdefault(player.port.number, {})[part.wire_name] = given, rows
                start = end
        self._asked = {}
        self._post_mail()
        for port, own in answers.items():
            self._players[port].conversation.answer(own)
            self._expect(self._players[port])
        return self._collect()

    @property
    def agent_counts(self) -> Mapping[str, int]:
        """An estimate, from the agents that ask now."""
        return {
            name: self.num_envs * sum(len(part.steps) for _, part in parts) // len({id(s) for s, _ in parts})
            for name, parts in self._asked.items()
        }

    def teams(self) -> Teams:
        return teams_from(self._roles) if self.specs else {}

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters.set(values)

    def statistics(self) -> dict[str, float]:
        """What the players recorded since the last call."""
        return self._statistics.take(_ALL_BEHAVIORS)

    def statistics_for(self, behaviors: Collection[str]) -> Mapping[str, Statistics]:
        """The same, since the last call for each behaviour."""
        return {name: self._statistics.take(name) for name in behaviors}

    def close(self) -> None:
        for port in self._ports:
            port.say_goodbye()
        deadline = time.monotonic() + _SECONDS_TO_QUIT
        while self._players:
            if process := (player := self._players.popitem()[1]).process:
                process.stop(deadline - time.monotonic() if player.conversation.has_reported else 0.0)
        while self._ports:
            self._ports.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self, actions: Actions | None, behavior: str) -> Actions:
        spec, rows = self._specs[behavior].actions, sum(len(part.steps) for _, part in self._asked[behavior])
        wanted = ((rows, spec.continuous_size), (rows, len(spec.discrete_branches)))
        if actions is None or (actions.continuous.shape, actions.discrete.shape) != wanted:
            raise InputError(f"{behavior!r} needs continuous and discrete actions of the shapes {wanted}.")
        return actions

    def _new_conversation(self) -> Conversation:
        life, settings = next(self._lives), self.settings
        # A restarted build gets a new seed, or it would repeat its first episodes.
        welcome = {"seed": ((self._seed or 0) + life) % 2**31, "num_areas": settings.num_areas}
        return Conversation(welcome, self._channels, life << 32, self._floats_of)

    def _launch(self, player: _Connection) -> None:
        if self._command:
            if self.settings.log_dir:
                Path(self.settings.log_dir).mkdir(parents=True, exist_ok=True)
            player.process = BuildProcess([*self._command, *self.settings.arguments_for(player.number)])
        else:
            log.warning(
                "Listening on port %d. Start training by pressing the Play button in the Unity Editor.",
                player.port.number,
                extra={"is_notice": True},
            )
        self._expect(player)

    def _expect(self, player: _Connection) -> None:
        player.deadline = time.monotonic() + self.settings.timeout_wait

    def _post_mail(self) -> bool:
        if mail := self._channels.outgoing():
            for player in self._players.values():
                player.conversation.mail += mail
        return bool(mail)

    def _collect(self) -> Batches:
        if not self._players:
            raise EnvError("This Unity environment is closed.")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            # Everyone who is ready joins the batch, but nobody is waited for once there is one.
            while not (self._asked and self._inbox.empty()) and (self._asked or time.monotonic() < deadline):
                self._hear(self._inbox.get(timeout=_PATIENCE_SECONDS))
        except Empty:
            pass
        if time.monotonic() > self._next_check:
            self._check_players()
        return {name: join_steps([part.steps for _, part in parts]) for name, parts in self._asked.items()}

    def _hear(self, call: Call) -> None:
        player = self._players[call.port]
        try:
            parts = player.conversation.hear(call)
        except wire.MalformedError as error:
            raise EnvError(f"{self._name(player)} sent a malformed message: {error}.") from None
        self._expect(player)
        if player.conversation.has_left:
            if not player.process:
                raise EnvClosedError("The Editor left Play mode.")
            self._restart(player, "quit", EnvClosedError)
        while player.conversation.newcomers:
            self._register(*player.conversation.newcomers.pop(0))
        for part in parts:
            self._asked.setdefault(part.behavior, []).append((player, part))

    def _register(self, wire_name: str, spec: BehaviorSpec) -> None:
        behavior, team = wire.split_name(wire_name)
        self._roles.add((behavior, team))
        if behavior not in self._specs:
            log.info("Connected new brain: %s", wire_name)
            self._specs = {**self._specs, behavior: spec}
            self._statistics.subscribe(behavior)
        elif problems := list_mismatches(self._specs[behavior], spec.unnamed(), ("one", "another")):
            raise EnvError(
                f"The agents of {behavior!r} differ: {'; '.join(problems)}. Give them the same sensors "
                "and actions, or different Behavior Names."
            )

    def _check_players(self) -> None:
        now = time.monotonic()
        self._next_check = now + _PATIENCE_SECONDS
        for player in self._players.values():
            if player.process and player.process.has_ended:
                ending, player.process = player.process.stop(), None
                self._restart(player, ending, EnvError)
            elif now > player.deadline and not player.conversation.is_waiting and self._inbox.empty():
                self._restart(player, self._silence(player), EnvError)

    def _silence(self, player: _Connection) -> str:
        waited = f"for {self.settings.timeout_wait:g} s (--timeout-wait)"
        if player.conversation.has_reported:
            return f"sent nothing {waited}: it is paused, has hung or has crashed"
        if not player.conversation.has_called:
            fix = "" if self._command else "Press Play, and check the Editor Port in Project Settings. "
            return f"did not connect {waited}. {fix}The scene needs an agent with the Behavior Type 'Default'"
        return f"sent no agents {waited}. They need the Behavior Type 'Default', and must request decisions"

    def _restart(self, player: _Connection, what: str, kind: type[EnvError]) -> None:
        """Its agents' episodes are abandoned, and the new build's have other ids."""
        if player.process:
            player.process.stop(_SECONDS_TO_QUIT if player.conversation.has_left else 0.0)
            player.process = None
        player.conversation.end()
        log_file = self._command and self.settings.log_file(player.number)
        event = f"{self._name(player)} {what}.{f' Its log is {log_file}.' if log_file else ''}"
        if not self._command:
            raise kind(event)
        if not self._specs:  # no build has ever worked, so another try is unlikely to
            raise EnvError(event)
        if refusal := player.limits.refusal():
            raise kind(f"{event} It is not restarted again: {refusal}.")
        log.warning("%s Restarting it.", event)
        remaining = {
            name: [each for each in parts if each[0] is not player] for name, parts in self._asked.items()
        }
        self._asked = {name: parts for name, parts in remaining.items() if parts}
        player.conversation = self._new_conversation()
        self._launch(player)

    def _name(self, player: _Connection) -> str:
        return f"The {'build' if self._command else 'Editor'} on port {player.port.number}"
