"""The Unity Editor, or builds that run side by side, as one `Env`."""

import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from brainyard.brains.teams import Teams, teams_from
from brainyard.core.errors import EnvClosedError, EnvError, InputError
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec, list_mismatches
from brainyard.core.steps import ID_STRIDE, Actions, largest_group
from brainyard.core.system.closing import Closing
from brainyard.core.system.log import log, notify
from brainyard.engines.builds import BuildProcess, RestartLimits, find_build
from brainyard.engines.unity import wire
from brainyard.engines.unity.channels import EngineChannel, ParametersChannel, StatisticsChannel
from brainyard.engines.unity.float_order import FloatOrder
from brainyard.engines.unity.port import Call, Port
from brainyard.engines.unity.session import Part, Session
from brainyard.engines.unity.settings import Engine, UnitySettings
from brainyard.engines.unity.side_channels import ChannelRouter, SideChannel
from brainyard.envs.vec_env import Batches, EnvCapabilities, Statistics, VecEnv, join_batches

# `step` gives an empty answer after this long, so that the caller can look at its limits and at Ctrl-C.
_PATIENCE_SECONDS = 0.25
_SECONDS_TO_QUIT = 5.0
_ALL_BEHAVIORS = ""
_CAPABILITIES = EnvCapabilities(
    is_in_engine=True, may_add_behaviors=True, samples_actions=True, can_reseed=False, may_wait=True
)


@dataclass(eq=False)
class _Player:
    """The Editor or one build, on its port. A restart gives it a new session and process."""

    number: int
    port: Port
    limits: RestartLimits
    session: Session = field(init=False)
    process: BuildProcess | None = None

    def stop(self, patience: float = 0.0) -> str:
        """Ends its build, if one runs, and says how that ended."""
        process, self.process = self.process, None
        return process.stop(patience) if process else ""


class UnityEnv(VecEnv, Closing):
    """Unity as an environment: copies of a `build`, or else the Editor. `UnitySettings` has the `settings`.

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
        self.settings = own = UnitySettings(**settings)
        ports = own.ports(num_envs, is_editor=build is None)
        super().__init__({}, replace(_CAPABILITIES, num_envs=num_envs))
        self._command = None if build is None else find_build(build)
        self._parameters, self._statistics = ParametersChannel(), StatisticsChannel()
        self._statistics.subscribe(_ALL_BEHAVIORS)
        engine = EngineChannel({**Engine().model_dump(), **own.engine})
        self._channels = ChannelRouter([engine, self._parameters, self._statistics, *side_channels])
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        self._roles: set[tuple[str, int]] = set()
        self._seed = own.seed
        self._launches = count()
        # What one player's pictures have shown also holds for the other builds, and after a restart.
        self._floats_of = cache(partial(FloatOrder.of_package, given=own.float_images))
        self._players: dict[int, _Player] = {}  # by port
        self._asking: dict[_Player, list[Part]] = {}  # in the order of their rows
        self._batches: Batches = {}  # those rows, joined
        self._fresh: Batches | None = None  # the first batches, until someone takes them
        self._is_launched = self._has_started = False
        self._next_check = 0.0
        try:
            for number, port in enumerate(ports):
                self._players[port] = _Player(number, Port(port, own.host, self._inbox), own.restart_limits())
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
        self._is_launched = True
        self._seed = seed if self._seed is None else self._seed
        self._parameters.outbox.clear()  # the greeting has them
        for player in self._players.values():
            self._launch(player)

    def reset(self, seed: int) -> Batches:
        fresh, self._fresh = self._fresh, None
        if not self._has_started:
            self._has_started = True
            self.launch(seed)
            self._queue_side_channels()
        elif self._queue_side_channels() or fresh is None:
            for player in self._players.values():
                player.session.reset()
        else:
            return fresh
        self._asking, self._batches = {}, {}
        while not (batches := self._collect()):
            pass
        return batches

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        """Answers the players that asked, and gives the agents of those that are ready by now."""
        if not self._has_started or self._fresh:
            raise InputError("Call reset() before step().")
        self._check_shapes(actions)
        asking, self._asking, self._batches = self._asking, {}, {}
        self._queue_side_channels()
        used = dict.fromkeys(actions, 0)  # rows, by behaviour
        for player, parts in asking.items():
            answers = []
            for part in parts:
                answers.append((part, actions[part.behavior], used[part.behavior]))
                used[part.behavior] += len(part.steps)
            player.session.answer(answers)
        return self._collect()

    @property
    def agent_counts(self) -> Mapping[str, int]:
        """An estimate of each behaviour's agents, from the players that ask now."""
        players = Counter(name for parts in self._asking.values() for name in {x.behavior for x in parts})
        return {name: self.num_envs * len(steps) // players[name] for name, steps in self._batches.items()}

    @property
    def group_sizes(self) -> Mapping[str, int]:
        return {name: largest_group(steps.group_ids) for name, steps in self._batches.items()}

    def teams(self) -> Teams:
        return teams_from(self._roles) if self.specs else {}

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters.set(values)

    def statistics(self) -> dict[str, float]:
        """What the players recorded since the last call."""
        return self._statistics.take(_ALL_BEHAVIORS)

    def statistics_for(self, behaviors: Collection[str]) -> Mapping[str, Statistics]:
        """What the players recorded since the last call for each of these behaviours."""
        return {name: self._statistics.take(name) for name in behaviors}

    def close(self) -> None:
        for player in self._players.values():
            player.port.say_goodbye()
        deadline = time.monotonic() + _SECONDS_TO_QUIT
        for player in self._players.values():
            if player.process:
                player.stop(deadline - time.monotonic() if player.session.has_reported else 0.0)
        while self._players:
            self._players.popitem()[1].port.close()

    def _check_shapes(self, actions: Mapping[str, Actions]) -> None:
        for behavior, steps in self._batches.items():
            spec, given, rows = self._specs[behavior].actions, actions.get(behavior), len(steps)
            wanted = ((rows, spec.continuous_size), (rows, len(spec.discrete_branches)))
            if given is None or (given.continuous.shape, given.discrete.shape) != wanted:
                raise InputError(
                    f"{behavior!r} needs continuous and discrete actions of the shapes {wanted}."
                )

    def _launch(self, player: _Player) -> None:
        serial = next(self._launches)
        # A restarted build gets a new seed, or it would repeat its first episodes.
        welcome = {"seed": ((self._seed or 0) + serial) % 2**31, "num_areas": self.settings.num_areas}
        player.session = Session(welcome, self._channels, serial * ID_STRIDE, self._floats_of)
        if self._command:
            if self.settings.log_dir:
                Path(self.settings.log_dir).mkdir(parents=True, exist_ok=True)
            player.process = BuildProcess([*self._command, *self.settings.arguments_for(player.number)])
        else:
            notify(
                "Listening on port %d. Start training by pressing the Play button in the Unity Editor.",
                player.port.number,
            )

    def _queue_side_channels(self) -> bool:
        """Hands every player what the side channels have to send, and says whether there was anything."""
        if data := self._channels.outgoing():
            for player in self._players.values():
                player.session.outgoing += data
        return bool(data)

    def _collect(self) -> Batches:
        if not self._players:
            raise EnvError("This Unity environment is closed.")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            # Everyone who is ready joins the batch, but nobody is waited for once there is one.
            while (not self._inbox.empty()) if self._asking else time.monotonic() < deadline:
                self._receive(self._inbox.get(timeout=_PATIENCE_SECONDS))
        except Empty:
            pass
        if time.monotonic() > self._next_check:
            self._check_players()
        self._batches = join_batches({x.behavior: x.steps} for parts in self._asking.values() for x in parts)
        return dict(self._batches)

    def _receive(self, call: Call) -> None:
        player = self._players[call.port]
        try:
            parts = player.session.receive(call)
        except wire.MalformedError as error:
            raise EnvError(f"{self._name(player)} sent a malformed message: {error}.") from None
        if player.session.has_left:
            if not player.process:
                raise EnvClosedError("The Editor left Play mode.")
            self._restart(player, "quit", EnvClosedError)
        while player.session.new_specs:
            self._register(*player.session.new_specs.pop(0))
        if parts:
            self._asking[player] = parts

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
            is_overdue = now > player.session.active_at + self.settings.timeout_wait
            if player.process and player.process.has_ended:
                self._restart(player, player.stop(), EnvError)
            elif is_overdue and not player.session.open_call and self._inbox.empty():
                self._restart(player, self._silence(player), EnvError)

    def _silence(self, player: _Player) -> str:
        waited = f"for {self.settings.timeout_wait:g} s (--timeout-wait)"
        if player.session.has_reported:
            return f"sent nothing {waited}: it is paused, has hung or has crashed"
        if not player.session.has_called:
            fix = "" if self._command else "Press Play, and check the Editor Port in Project Settings. "
            return f"did not connect {waited}. {fix}The scene needs an agent with the Behavior Type 'Default'"
        return f"sent no agents {waited}. They need the Behavior Type 'Default', and must request decisions"

    def _restart(self, player: _Player, what: str, kind: type[EnvError]) -> None:
        """Restarts a build, or raises `kind`. Its episodes are abandoned, and new agents have other ids."""
        player.stop(_SECONDS_TO_QUIT if player.session.has_left else 0.0)
        player.session.end()
        log_file = self._command and self.settings.log_file(player.number)
        event = f"{self._name(player)} {what}.{f' Its log is {log_file}.' if log_file else ''}"
        if not self._command:
            raise kind(event)
        if not self._specs:  # no build has ever worked, so another try is unlikely to
            raise EnvError(event)
        if refusal := player.limits.refusal():
            raise kind(f"{event} It is not restarted again: {refusal}.")
        log.warning("%s Restarting it.", event)
        self._asking.pop(player, None)
        self._launch(player)

    def _name(self, player: _Player) -> str:
        return f"The {'build' if self._command else 'Editor'} on port {player.port.number}"
