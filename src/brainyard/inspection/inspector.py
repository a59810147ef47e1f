"""Opening the episodes that an evaluation has kept."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from brainyard.brains.onnx_brain import load
from brainyard.core.errors import InputError, JsonObject
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps, join_steps
from brainyard.core.system.closing import Closing
from brainyard.inspection.attribution import MEMORY, affordable, influences
from brainyard.inspection.details import (
    Room,
    actions_view,
    observations_view,
    spread_over,
    table_of,
)
from brainyard.inspection.inputs import inputs_of
from brainyard.inspection.kept_episodes import KeptEpisodes
from brainyard.inspection.policy import Floats, PolicyReader
from brainyard.inspection.traces import Trace
from brainyard.inspection.values import Critic, critic_of, largest_falls
from brainyard.learners.protocol import EpisodeRows
from brainyard.runs.evaluations import EvaluationFolder

_SAMPLED_EPISODES, _SAMPLED_DECISIONS, _MAX_REMEMBERED = 64, 8, 200
_OVERALL_ROWS = 200_000
_NOT_THE_SAME = (
    "There is no picture, since the same seed and actions now give another episode. The game has changed, "
    "or draws random numbers that its seed does not set."
)


class Inspector(Closing):
    """Works out what a page shows of the episodes in an evaluation's folder. It runs the game to draw them.

    `config` is that of the model's run, from which its critic is built.
    """

    def __init__(self, folder: EvaluationFolder, summary: JsonObject, config: Path | None) -> None:
        self._folder, self._config = folder, config
        self._rows = {each["episode"]: each for each in summary["worst"]}
        self._env_spec = BehaviorSpec.from_dict(summary["spec"])
        self._model = load(folder.model, simulations=0).model if folder.model.is_file() else None
        self._reader = PolicyReader(self._model) if self._model and not self._model.is_old else None
        self._spec = self._reader.spec if self._reader else self._env_spec
        if [x.shape for x in self._spec.observations] == [x.shape for x in self._env_spec.observations]:
            self._spec = replace(self._spec, observations=self._env_spec.observations)  # which has the names
        self._inputs, self._episodes = inputs_of(self._spec), KeptEpisodes(folder, summary)

    def close(self) -> None:
        self._episodes.close()

    def input_shares(self) -> dict[str, float]:
        """Each input's share of the influence on decisions from many episodes, the largest first."""
        if not (self._reader and self._sample):
            return {}
        steps, memory = self._sample
        rows = spread_over(len(steps), affordable(self._reader, self._inputs, _OVERALL_ROWS))
        means = influences(self._reader, self._inputs, steps.rows(rows), memory[rows], steps).mean(axis=0)
        shares = zip(self._labels(), (means / (means.sum() or 1)).tolist(), strict=False)
        return dict(sorted(shares, key=lambda each: -each[1]))

    def details(self, episode: int, room: Room) -> dict[str, Any]:
        if not (row := self._rows.get(episode)):
            raise InputError(f"Episode {episode} is not among the {len(self._rows)} worst, which are kept.")
        replay, notes = self._episodes.replayed(row, room), list[str]()
        is_same = replay.trace is not None and math.isclose(
            replay.total, row["return"], rel_tol=1e-4, abs_tol=1e-6
        )
        trace = self._episodes.stored(row) or (replay.trace if is_same else None)
        if is_same and trace and replay.trace:
            is_same = _are_alike(trace, replay.trace)
        if not trace:
            raise InputError(
                f"Episode {episode} has no decision that was kept. {replay.problem or ''}".strip()
            )
        if replay.problem or not is_same:
            notes.append(replay.problem or _NOT_THE_SAME)
        rows, rewards = self._as_seen(trace), trace.rewards
        steps = rows.steps.rows(rows.own)
        if is_cut := "moves" not in row and len(steps) < row["length"]:
            notes.append(f"There was room for only its first {len(steps):,} decisions.")
        details = {
            "episode": episode,
            "length": len(steps),
            "replayed_return": replay.total if is_same else None,
            "frames": replay.frames if is_same else {},
            "rewards": table_of(rewards, room),
            "observations": observations_view(self._spec, steps, room),
            "actions": actions_view(self._spec, steps, trace.actions.rows(rows.own), room),
            **self._decisions(steps, room),
        }
        if callable(critic := self._critic):
            values, is_over = critic(rows), not is_cut and row["ending"] not in ("truncated", "cut off")
            details |= {
                "values": table_of(values, room),
                "falls": largest_falls(values, rewards, is_terminated=is_over),
            }
        elif critic:
            notes.append(critic)
        if self._model and self._model.search:
            notes.append("The probabilities and values are the network's own, before its search.")
        return {**details, "notes": notes}

    def _decisions(self, steps: Steps, room: Room) -> dict[str, object]:
        """What the model thought at each of an episode's decisions."""
        if not (reader := self._reader):
            return {}
        memory = reader.memories(steps)
        deviations = (0, -1, 1) if self._spec.actions.continuous_size else (0,)
        choices = [reader.choices(steps, memory, each) for each in deviations]
        at = spread_over(len(steps), affordable(reader, self._inputs, room.model_rows))
        others = self._sample[0] if self._sample else steps
        mattered = influences(reader, self._inputs, steps.rows(at), memory[at], others)
        return {
            "probabilities": table_of(choices[0].probabilities, room),
            "spreads": table_of(np.stack([each.continuous for each in choices], axis=2), room),
            "inputs": self._labels(),
            "influences": table_of(mattered, room, at),
        }

    def _labels(self) -> list[str]:
        return [each.label for each in self._inputs] + [MEMORY] * bool(
            self._model and self._model.memory_size
        )

    def _as_seen(self, trace: Trace) -> EpisodeRows:
        return trace.as_seen_by(self._spec, self._env_spec)

    @cached_property
    def _sample(self) -> tuple[Steps, Floats] | None:
        """Decisions from all over the evaluation, and the memory with which each was made."""
        assert self._reader
        listed, rng, parts = list(self._rows.values()), np.random.default_rng(0), list[tuple[Steps, Floats]]()
        for index in rng.permutation(len(listed)).tolist():
            if len(parts) < _SAMPLED_EPISODES and (trace := self._episodes.stored(listed[index])):
                rows = self._as_seen(trace)
                steps = rows.steps.rows(
                    rows.own[: _MAX_REMEMBERED if self._model and self._model.memory_size else None]
                )
                chosen = rng.permutation(len(steps))[:_SAMPLED_DECISIONS]
                parts.append((steps.rows(chosen), self._reader.memories(steps)[chosen]))
        return (join_steps([x for x, _ in parts]), np.concatenate([x for _, x in parts])) if parts else None

    @cached_property
    def _critic(self) -> Critic | str | None:
        """Or else the words that say why there is none."""
        if not self._model:
            return None
        try:
            return critic_of(self._folder.checkpoint, self._model.info, self._config, self._episodes.rules)
        except InputError as error:
            return f"There is no value estimate: {str(error).rstrip('.')}."


def _are_alike(kept: Trace, replayed: Trace) -> bool:
    count = min(len(kept.decisions), len(replayed.decisions))
    ours, theirs = (each.steps.rows(each.decisions[:count]).observations for each in (kept, replayed))
    return all(
        a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-3) for a, b in zip(ours, theirs, strict=False)
    )
