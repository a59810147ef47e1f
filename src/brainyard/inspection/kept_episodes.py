"""The episodes in an evaluation's folder, as they were stored and as the game plays them again."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from brainyard.core.errors import BrainyardError, JsonObject
from brainyard.core.system.closing import Closing
from brainyard.envs.vec_env import VecEnv
from brainyard.games.rules import Rules
from brainyard.inspection.details import Room, spread_over
from brainyard.inspection.replay import NO_PICTURE, Replay, replay_game, replay_round
from brainyard.inspection.stored_steps import read_steps
from brainyard.inspection.sweep import Sweep
from brainyard.inspection.traces import Tape, Trace
from brainyard.play.setup import Setup, setup_of
from brainyard.runs.evaluations import EvaluationFolder


class KeptEpisodes(Closing):
    """Gives the episode of a `row` of the summary. It opens the game only when that is needed."""

    def __init__(self, folder: EvaluationFolder, summary: JsonObject) -> None:
        self._summary, self._stored = summary, read_steps(folder.steps)
        self._game: Mapping[str, Any] = summary["game"]
        self._stack, self._envs = ExitStack(), dict[float | None, VecEnv]()

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def rules(self) -> Rules | None:
        return self._env_at(None).capabilities.rules if self._game["is_board_game"] else None

    def stored(self, row: JsonObject) -> Trace | None:
        if "moves" in row:
            return replay_game(self.rules, row["moves"], row["seats"]).trace if self.rules else None
        arrays = self._stored.get(f"episode{row['episode']}", {})
        return Trace.of(row["agent"], arrays) if "moments" in arrays else None

    def replayed(self, row: JsonObject, room: Room) -> Replay:
        number = self._stored.get(f"episode{row['episode']}", {}).get("tape")
        if number is None and "moves" not in row:
            return Replay(
                problem="These are the recorded steps of a game in an engine, so there is no picture."
            )
        if not (self._game["has_pictures"] or room.always_replays):
            return Replay(problem=NO_PICTURE)
        try:
            env = self._env_at(row.get("sweep"))
            if number is None:
                assert env.capabilities.rules
                return replay_game(env.capabilities.rules, row["moves"], row["seats"])
            tape = Tape.of(self._stored[f"tape{number[0]}"], self._game["behaviors"])
            drawn = set(spread_over(row["length"], room.frames))
            return replay_round(env, tape, self._summary["behavior"], row["agent"], drawn, room.frame_side)
        except BrainyardError as error:
            return Replay(problem=f"There is no picture, since the game could not be played again. {error}")

    @cached_property
    def _setup(self) -> Setup:
        return setup_of(self._game["target"], self._summary["seed"], overrides=self._game["overrides"])

    def _env_at(self, value: float | None) -> VecEnv:
        """The game with its swept parameter at this value."""
        if value not in self._envs:
            setup = self._setup
            if value is not None:
                sweep = Sweep(self._summary["sweep"]["name"], (), self._game["sweeps_argument"])
                setup = sweep.setup_at(setup, value)
            env = setup.open_apart(self._game["episodes"], visible=True)
            self._envs[value] = self._stack.enter_context(closing(env))
        return self._envs[value]
