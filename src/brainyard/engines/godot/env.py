"""Godot games that run side by side, or the one that the editor plays, as one `Env`."""

import os
import selectors
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from brainyard.brains.simple import HeuristicBrain, idle_actions
from brainyard.brains.teams import Teams, teams_from
from brainyard.core.errors import EnvClosedError, EnvError, InputError
from brainyard.core.protocols import Brain
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import ID_STRIDE, Actions, Steps
from brainyard.core.system.closing import Closing
from brainyard.core.system.log import log, notify
from brainyard.engines.godot.addon_session import AddonSession
from brainyard.engines.godot.game import Game
from brainyard.engines.godot.project import command_for
from brainyard.engines.godot.session import LAUNCHES, Findings
from brainyard.engines.godot.settings import GodotSettings
from brainyard.engines.godot.wire import MalformedError
from brainyard.envs.vec_env import Batches, EnvCapabilities, Statistics, VecEnv, join_batches, rows_of_each

# `step` gives an empty answer after this long, so that the caller can look at its limits and at Ctrl-C.
_PATIENCE_SECONDS = 0.25
_SECONDS_TO_QUIT = 3.0
# A game whose script does not compile just stands there.
_SECONDS_AFTER_AN_ERROR = 8.0
_CAPABILITIES = EnvCapabilities(is_in_engine=True, may_add_behaviors=True, can_reseed=False, may_wait=True)


class GodotEnv(VecEnv, Closing):
    """Godot as an environment: copies of the project or exported game at `path`, or else the editor's.

    `GodotSettings` has the `settings`. The games start when `specs` or `reset` is first used.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, num_envs: int = 1, **settings: Any
    ) -> None:
        self.settings = own = GodotSettings(**settings)
        own.check(num_envs, is_started_by_us=path is not None)
        super().__init__({}, replace(_CAPABILITIES, num_envs=num_envs))
        self._command = None if path is None else command_for(path, own)
        self._findings, self._launches = Findings(), count()
        self._parameters: Mapping[str, Parameter] = {}
        self._limits = [own.restart_limits() for _ in range(num_envs)]
        self._games: list[Game] = []
        self._asking: dict[Game, Batches] = {}  # in the order of their rows
        self._fresh: Batches | None = None  # the first batches, until someone takes them
        self._seed, self._next_check, self._has_started = own.seed, 0.0, False
        self._stack = ExitStack()
        self._selector = self._stack.enter_context(selectors.DefaultSelector())
        self._logs = Path(
            own.log_dir or self._stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        )

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        if not self._has_started:
            self._fresh = self.reset(0)
        return self._findings.specs

    def launch(self, seed: int = 0) -> None:
        """Starts the games, without waiting for them."""
        self._seed = seed if self._seed is None else self._seed
        while len(self._games) < self.num_envs:
            self._games.append(self._new_game(len(self._games)))

    def reset(self, seed: int) -> Batches:
        fresh, self._fresh = self._fresh, None
        if fresh:
            return fresh
        self.launch(seed)
        self._has_started, self._asking = True, {}
        for game in self._games:
            game.heard_at = time.monotonic()
            if game.session:
                game.session.reset(seed + game.launch)
        while not self._asking:
            self._collect()
        return join_batches(self._asking.values())

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        """Answers the games that asked, and gives the agents of those that are ready by now."""
        if not self._has_started or self._fresh:
            raise InputError("Call reset() before step().")
        asking, self._asking = self._asking, {}
        self._findings.episodes.clear()
        for game, rows in zip(asking, rows_of_each(asking.values()), strict=True):
            assert game.session
            game.session.answer({name: actions[name].rows(own) for name, own in rows.items()})
            game.heard_at = time.monotonic()
        self._collect()
        return join_batches(self._asking.values())

    @property
    def agent_counts(self) -> Mapping[str, int]:
        """An estimate of each behaviour's agents, from the games that ask now."""
        counts: Counter[str] = Counter()
        for batches in self._asking.values():
            counts.update({name: steps.n_decisions for name, steps in batches.items()})
        return {name: max(1, self.num_envs * total // len(self._asking)) for name, total in counts.items()}

    def teams(self) -> Teams:
        return teams_from(self._findings.roles) if self.specs else {}

    def heuristic(self, behavior: str) -> Brain | None:
        is_scripted = behavior in self.specs and behavior in self._findings.scripted
        return HeuristicBrain(partial(self._scripted_actions, behavior)) if is_scripted else None

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        if values != self._parameters:
            self._fresh = None  # those episodes began without them
        self._parameters = dict(values)
        for game in self._games:
            game.parameters = self._parameters
            if game.session:
                game.session.set_parameters(values)

    def statistics(self) -> Statistics:
        by_behavior = self.statistics_for(list(self._findings.statistics))
        return {name: value for own in by_behavior.values() for name, value in own.items()}

    def statistics_for(self, behaviors: Collection[str]) -> Mapping[str, Statistics]:
        sums = {behavior: self._findings.statistics.pop(behavior, {}) for behavior in behaviors}
        return {key: {name: total / n for name, (total, n) in own.items() if n} for key, own in sums.items()}

    def episode_statistics(self, behavior: str, agent: int) -> Statistics:
        return self._findings.episodes.get(agent, {})

    def close(self) -> None:
        games, self._games, self.num_envs = self._games, [], 0
        for game in games:
            game.say_goodbye()
        deadline = time.monotonic() + _SECONDS_TO_QUIT
        for game in games:
            game.stop(deadline - time.monotonic() if game.session else 0.0)
        self._stack.close()

    def _new_game(self, number: int) -> Game:
        # A restarted game gets a new seed, or it would repeat its first episodes.
        launch = next(self._launches)
        log_file = self._logs / f"{self.settings.log_name}-{number}.log"
        seed = ((self._seed or 0) + launch) % 2**31
        game = Game(self.settings, self._findings, launch, seed, self._command, log_file)
        game.parameters = self._parameters
        self._selector.register(game.listener, selectors.EVENT_READ, game)
        if not self._command:
            notify("Listening on port %d. Press Play in the Godot editor.", self.settings.port)
        return game

    def _collect(self) -> None:
        """Waits a while for a game to ask. Any others that are ready by then join it."""
        if not self._games:
            raise EnvError("This Godot environment is closed.")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._asking and (seconds := deadline - time.monotonic()) > 0:
            for key, _ in self._selector.select(seconds):
                self._attend(key.data)
        if time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + _PATIENCE_SECONDS
            for game in list(self._games):
                self._check(game)

    def _attend(self, game: Game) -> None:
        if not game.link:
            self._selector.unregister(game.listener)
            self._selector.register(game.accept(), selectors.EVENT_READ, game)
            return
        try:
            if batches := game.receive():
                self._asking[game] = batches
        except MalformedError as error:
            raise EnvError(self._report(game, f"sent {error}")) from None
        if game.link.is_closed:
            self._restart(game, None)

    def _check(self, game: Game) -> None:
        settings, silence = self.settings, time.monotonic() - game.heard_at
        if game.log and not settings.ignore_script_errors:
            error = game.log.new_script_error()
            game.script_error = game.script_error or error
            if error if game.has_reported else game.script_error and silence > _SECONDS_AFTER_AN_ERROR:
                raise EnvError(
                    f"{self._name(game)} has a script error:\n{error or game.script_error}\n"
                    "Mend it. If it does no harm, set env_args.ignore_script_errors."
                )
        if not game.process or game in self._asking:  # in the editor, a person may pause for any time
            return
        if game.process.has_ended:
            self._restart(game, None)
        elif silence > settings.timeout_wait:
            waited = f"for {settings.timeout_wait} s (--timeout-wait)"
            if game.link and game.link.is_within_a_frame:
                self._restart(game, f"left a message half sent {waited}")
            elif game.link:
                self._restart(game, f"sent no agents {waited}: it has hung, or none asks for a decision")
            else:
                self._restart(
                    game, f"did not connect {waited}. Its scene needs an agent that is set to train"
                )

    def _restart(self, game: Game, what: str | None) -> None:
        """Starts it again, or raises. Its episodes are abandoned, and new agents have other ids."""
        self._selector.unregister(game.link.socket if game.link else game.listener)
        self._asking.pop(game, None)
        ending, number = game.stop(0.0 if what else _SECONDS_TO_QUIT), self._games.index(game)
        is_cut_short = game.link and game.link.is_within_a_frame
        event = self._report(game, what or ending + " with a message half sent" * bool(is_cut_short))
        if not self._command:
            raise (EnvError if is_cut_short else EnvClosedError)(event)
        if not self._findings.specs:  # no game has ever worked, so another try is unlikely to
            raise EnvError(event)
        if refusal := self._limits[number].refusal():
            raise EnvError(f"{event}\nIt is not restarted again: {refusal}.")
        log.warning("%s\nRestarting it.", event)
        self._games[number] = self._new_game(number)

    def _scripted_actions(self, behavior: str, steps: Steps) -> Actions:
        """Asks the games, which are waiting for these agents' answers."""
        spec, ids = self.specs[behavior].actions, steps.agent_ids % ID_STRIDE
        actions = idle_actions(spec, len(steps))
        for game in self._asking:
            rows = (ids % LAUNCHES == game.launch % LAUNCHES) & ~steps.done
            if rows.any() and isinstance(game.session, AddonSession):
                try:
                    numbers = game.session.heuristic(ids[rows])
                except MalformedError as error:
                    raise EnvError(self._report(game, f"sent {error}")) from None
                if numbers.size:  # or else it has gone, which the next step will find
                    actions.continuous[rows], actions.discrete[rows] = np.hsplit(
                        numbers.reshape(rows.sum(), -1), [spec.continuous_size]
                    )
        return actions

    def _name(self, game: Game) -> str:
        return f"Game {self._games.index(game)}" if self.num_envs > 1 else "The game"

    def _report(self, game: Game, what: str) -> str:
        return f"{self._name(game)} {what}.{game.log.ending() if game.log else ''}"
