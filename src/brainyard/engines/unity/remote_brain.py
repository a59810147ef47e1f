"""The player's end: a trainer in another process decides for a scene, as it would for a Unity build."""

import atexit
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import grpc
import numpy as np

from brainyard import __version__
from brainyard.agents.parts import ALL, Rows
from brainyard.agents.scene import Scene
from brainyard.core.errors import EnvError, InputError
from brainyard.core.protocols import Env
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.closing import Closing
from brainyard.core.system.log import log
from brainyard.engines.unity import wire
from brainyard.engines.unity.channels import EngineChannel, ParametersChannel, StatisticsChannel
from brainyard.engines.unity.decoding import decode_actions
from brainyard.engines.unity.encoding import AgentEncoder, describe_behavior, layout_of
from brainyard.engines.unity.side_channels import ChannelRouter, SideChannel
from brainyard.engines.unity.wire import MalformedError, Message, messages
from brainyard.envs.user_env import as_vec_env
from brainyard.envs.vec_env import Batches, VecEnv

# Trainers tell the layout of images by the Unity package's version.
_PACKAGE_VERSION = f"3.0.0-brainyard.{__version__}"
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
]


class RemoteBrain(Closing):
    """A connection to a trainer, which asked for `engine`, `seed` and `num_areas`. `connect` makes one."""

    def __init__(
        self, port: int, *, wait: float = 0.0, png: bool = False, side_channels: Sequence[SideChannel] = ()
    ) -> None:
        if not 1 <= port <= 65_535:
            raise InputError(f"The port must be from 1 to 65535, not {port}.")
        engine, self._parameters, self._statistics = EngineChannel(), ParametersChannel(), StatisticsChannel()
        self._channels = ChannelRouter([engine, self._parameters, self._statistics, *side_channels])
        self._greetings = self._channels.greetings()
        self.engine: Mapping[str, float] = engine.settings
        self.seed = self._next_seed = 0
        self.num_areas = 1
        self._png = png
        self._encoders: dict[str, AgentEncoder] = {}
        self._specs: dict[str, BehaviorSpec] = {}
        self._unused: set[str] = set()
        self._scene: Scene | None = None
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", _CHANNEL_OPTIONS)
        self._rpc: Callable[..., bytes] = self._channel.unary_unary(f"/{wire.SERVICE}/{wire.METHOD}")
        self.is_connected = True
        self._handshake(wait)

    def _handshake(self, wait: float) -> None:
        if wait:
            with suppress(grpc.FutureTimeoutError):
                grpc.channel_ready_future(self._channel).result(wait)
        hello = {
            "name": wire.PLAYER_NAME,
            "api_version": wire.API_VERSION,
            "package_version": _PACKAGE_VERSION,
            "capabilities": wire.CAPABILITIES,
        }
        if (reply := self._call(messages.Envelope(from_player={"introduction": hello}))) is None:
            return
        if wire.major_version(version := reply.welcome.api_version) != wire.major_version(wire.API_VERSION):
            self.close()
            raise EnvError(f"The trainer speaks communication API {version!r:.40}, not {wire.API_VERSION}.")
        self.seed, self.num_areas = reply.welcome.seed % 2**32, max(1, reply.welcome.num_areas)
        self._call(messages.Envelope())  # answered with the first reset

    def drive(self, env: Env) -> None:
        """Play as fast as the trainer answers, until it closes."""
        batches = self._reset(env := as_vec_env(env), self.seed)
        while (actions := self._decide(env, batches)) is not None:
            batches = env.step(actions)

    def attach(self, scene: Scene) -> None:
        """Decide in each `scene.step()`. Once the trainer closes, the scene's own brains take over."""
        env = as_vec_env(scene)
        self._scene, scene.trainer = scene, lambda batches: self._decide(env, batches)
        atexit.register(self.close)
        self._reset(env, self.seed)

    def close(self) -> None:
        """Tells the trainer, which saves, as when the Editor leaves Play mode."""
        if self.is_connected:
            with suppress(grpc.RpcError):
                self._rpc(wire.GOODBYE, timeout=2)
            self._disconnect()

    def _disconnect(self) -> None:
        self.is_connected = False
        self._channel.close()
        if self._scene:
            self._scene.trainer = None
            atexit.unregister(self.close)

    def _call(self, request: Message) -> Message:
        """The trainer's answer, or None if it has gone."""
        request.header.status = wire.OK
        try:
            reply = wire.parse(messages.Envelope, self._rpc(request.SerializeToString()))
            if reply.header.status == wire.OK and reply.from_trainer.orders.command != wire.QUIT:
                self._channels.deliver(reply.from_trainer.orders.side_channels)
                return reply.from_trainer
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                self.close()
                raise EnvError("A message is too large for the trainer. Use fewer agents, or PNGs.") from None
        except MalformedError as error:
            raise self._broken(error) from None
        self._disconnect()
        return None

    def _broken(self, error: MalformedError) -> EnvError:
        self.close()
        return EnvError(f"The trainer sent a malformed message: {error}.")

    def _reset(self, env: VecEnv, seed: int) -> Batches:
        self._apply_parameters(env)
        self._next_seed = seed + 2**32  # apart from the seeds of a run's other players
        return env.reset(seed)

    def _apply_parameters(self, env: VecEnv) -> None:
        values, self._parameters.values = self._parameters.values, {}
        for name, value in values.items():
            try:
                env.set_parameters({name: value})
            except InputError:  # Unity, too, lets a trainer set what nobody reads
                if name not in self._unused:
                    self._unused.add(name)
                    log.warning("The trainer set the parameter %r, which this environment lacks.", name)

    def _decide(self, env: VecEnv, batches: Batches) -> Mapping[str, Actions] | None:
        """The trainer's actions, or None if it has gone. It may first ask for any number of resets."""
        while asking := {name: steps for name, steps in batches.items() if len(steps)}:
            if (reply := self._call(self._report(env, asking))) is None:
                return None
            if reply.orders.command != wire.RESET:
                self._apply_parameters(env)
                try:
                    return {name: self._actions(reply.orders, name, steps) for name, steps in asking.items()}
                except MalformedError as error:
                    raise self._broken(error) from None
            batches = self._reset(env, self._next_seed)
        return {} if self.is_connected else None

    def _report(self, env: VecEnv, batches: Batches) -> Message:
        envelope = messages.Envelope()
        sent = envelope.from_player
        for behavior, steps in batches.items():
            for name, rows in _teams(behavior, steps).items():
                if name not in self._encoders:
                    spec = self._specs[behavior] = env.specs[behavior]
                    sent.introduction.behaviors.append(describe_behavior(name, spec.actions, layout_of(spec)))
                    # Unity's ids are unique across behaviours, and ML-Agents relies on that.
                    offset = list(self._specs).index(behavior) << 24
                    self._encoders[name] = AgentEncoder(spec, png=self._png, id_offset=offset)
                sent.report.agents[name] = self._encoders[name].encode(steps, rows)
        self._statistics.record(env.statistics())
        sent.report.side_channels, self._greetings = self._greetings + self._channels.outgoing(), b""
        return envelope

    def _actions(self, orders: Message, behavior: str, steps: Steps) -> Actions:
        spec, count = self._specs[behavior].actions, len(steps)
        continuous = np.zeros((count, spec.continuous_size), np.float32)
        discrete = np.zeros((count, len(spec.discrete_branches)), np.int64)
        for name, rows in _teams(behavior, steps).items():
            if steps.n_decisions < count:
                rows = np.arange(count)[rows][~steps.done[rows]]
            sent = wire.parse(messages.ActionList, orders.actions.get(name, b"")).actions
            if len(sent) != (wanted := len(steps.done[rows])):
                raise MalformedError(f"it has {len(sent)} actions for the {wanted} agents of {name}")
            given = decode_actions(sent, spec)
            continuous[rows], discrete[rows] = given.continuous, given.discrete
        return Actions(continuous, discrete)


def _teams(behavior: str, steps: Steps) -> dict[str, Rows]:
    """The rows of each team, by wire name."""
    if (teams := steps.team_ids) is None:
        return {wire.wire_name(behavior, 0): ALL}
    return {wire.wire_name(behavior, team): np.flatnonzero(teams == team) for team in set(teams.tolist())}


def connect(
    scene: Scene, port: int | None = None, *, png: bool = False, side_channels: Sequence[SideChannel] = ()
) -> RemoteBrain:
    """Let `brainyard learn` or `mlagents-learn` train a game that calls `scene.step()` itself.

    The port is by default that of `--mlagents-port` on the command line, or else the Editor's. If no
    trainer is listening, `is_connected` is false and the scene keeps its own brains.
    """
    if scene.trainer:
        raise InputError("A trainer is already attached to this scene. Close it first.")
    if port is None:
        after_flag = dict(pairwise(sys.argv)).get(wire.PORT_FLAG, str(wire.EDITOR_PORT))
        if not after_flag.isdecimal():
            raise InputError(f"{wire.PORT_FLAG} must be a number, not {after_flag!r}.")
        port = int(after_flag)
    brain = RemoteBrain(port, png=png, side_channels=side_channels)
    if brain.is_connected:
        brain.attach(scene)
    return brain
