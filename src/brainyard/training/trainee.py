"""One behaviour in training: its learner, its counters and its files."""

import logging
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import InputError
from brainyard.core.files import write_atomically
from brainyard.core.protocols import Brain
from brainyard.core.scores import Score
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec, require_fit
from brainyard.core.timers import Timer
from brainyard.learners.protocol import LearnerState
from brainyard.runs.folder import RunFolder
from brainyard.runs.retention import BestKeeper, stamped
from brainyard.runs.selection import Contest, Evidence
from brainyard.runs.summaries import episode_figures, reward_histogram
from brainyard.training.checkpoints import Checkpoint, DamagedCheckpointError
from brainyard.training.config import DEFAULT_MAX_STEPS, TrainerConfig
from brainyard.training.course import Course
from brainyard.training.roster import Recruit
from brainyard.training.self_play import Sparring, Teams

log = logging.getLogger("brainyard")


class Trainee:
    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        recruit: Recruit,
        folder: RunFolder,
        config: TrainerConfig,
        clock: Timer,
        course: Course,
        teams: Teams,
    ) -> None:
        self.name, self.spec, self.learner = name, spec, recruit.learner
        self._pace = pace = recruit.pace
        self.max_steps = pace.max_steps or (None if config.has_limit else DEFAULT_MAX_STEPS)
        self.summary_freq = pace.summary_freq or config.summary_freq
        self.unreported: list[Mapping[str, float]] = []  # each update's metrics since the last summary
        self.summarised_at = self._checkpointed_at = 0
        self.steps = self.opts = 0
        self.earlier_seconds = 0.0
        self.episodes = EpisodeTracker()
        self.contest: Contest[OnnxBrain] = Contest()
        self.rating: Mapping[str, Any] = {}  # the holder's, in self-play
        self.keeper = BestKeeper(
            folder, name, Path(config.model_dir).expanduser() if config.model_dir else None
        )
        self._folder, self._config, self._clock = folder, config, clock
        self._recent: deque[float] = deque(maxlen=config.reward_window)
        self._n_finished = 0  # episodes since this start or lesson
        self._kept: OnnxBrain | None = None
        self._rewards_by_step: dict[int, float | None] = {}
        self._course, self._exported = course, (-1, b"")
        self.sparring: Sparring | None = None
        if recruit.self_play:
            seed, brain = derive_seed(config.seed, "self-play", name), self.learner.brain(training=True)
            self.sparring = Sparring(recruit.self_play, teams, spec.actions, brain, self._model, seed)

    def brain(self) -> Brain:
        return self.sparring or self.learner.brain(training=True)

    def begin_lesson(self) -> None:
        """The next model takes the title, since the holder won it at an easier task."""
        self.contest, self.rating = Contest(), {}
        self._recent.clear()
        self._n_finished = 0

    @property
    def has_fair_returns(self) -> bool:
        """After a start, short episodes end first. So there must have been about one for each agent."""
        return self._n_finished >= len(self.episodes.unfinished().agent_ids)

    @property
    def is_finished(self) -> bool:
        """Whether it has had its own `max_steps`. It then acts on, but learns no more."""
        return self.max_steps is not None and self.steps >= self.max_steps

    @property
    def summary_is_due(self) -> bool:
        if self.summary_freq is None:
            return bool(self.unreported)
        return self.steps // self.summary_freq > self.summarised_at // self.summary_freq

    def checkpoint_is_due(self, is_due_for_the_run: bool) -> bool:
        if (interval := self._pace.checkpoint_interval) is None:
            return is_due_for_the_run
        is_due = self.steps // interval > self._checkpointed_at // interval
        self._checkpointed_at = self.steps
        return is_due

    def summarise(self) -> tuple[dict[str, Any], NDArray[np.float64]]:
        """Figures since the last call, and the returns that the smoothed reward covers."""
        episodes = self.episodes.take_finished().played()
        figures, returns = episode_figures(episodes), episodes.returns
        for key in {key: None for metrics in self.unreported for key in metrics}:
            figures[key] = fmean(metrics[key] for metrics in self.unreported if key in metrics)
        if self.summary_freq and self.summary_is_due:  # round numbers, as in ML-Agents
            figures["n_steps"] = self.steps - self.steps % self.summary_freq
        if self.summary_freq and len(returns):
            figures["reward_histogram"] = reward_histogram(episodes)
            figures["extrinsic_reward"] = figures["mean_reward"] * getattr(
                self.learner, "reward_strength", 1.0
            )
        if self.sparring:
            figures["elo"] = self.sparring.elo
        self.unreported, self.summarised_at = [], self.steps
        self._n_finished += len(returns)
        self._recent.extend(returns[-self._config.reward_window :].tolist())
        return figures, returns if len(returns) > len(self._recent) or not len(returns) else np.array(
            self._recent
        )

    def snapshot(self) -> OnnxBrain:
        """The current policy as it would ship, so that evaluation scores the very file that users get."""
        return OnnxBrain(stamped(self.learner.export(), self._info()))

    def keep_as_best(
        self, model: OnnxBrain, score: Score | None, source: str | None, checkpoint: Checkpoint | None = None
    ) -> None:
        """`model` is the snapshot just taken, one taken with `checkpoint`, or the holder with a new score."""
        evidence = self.contest.evidence
        standing = {
            **self.rating,
            "total": evidence.total,
            "episodes": evidence.episodes,
            "lesson": self._course.rank,
        }
        is_new = model is not self._kept
        info = replace(model.info, score=score, score_source=source, standing=standing)
        self._kept = model
        if self.sparring:
            with suppress(OSError):  # the keeper reports a disk that fails
                self.sparring.save_opponents(self._folder.opponents(self.name))
        self.keeper.keep(
            info, model.model.data, (checkpoint or self.checkpoint()).to_bytes() if is_new else None
        )

    def save(self, *, is_lasting: bool) -> None:
        """Write a checkpoint and the latest model. A lasting one has its model beside it."""
        path = self._folder.checkpoint(self.name, self.steps)
        if self.sparring:
            self.sparring.save_opponents(self._folder.opponents(self.name))
        if not (self._best_step() == self.steps and path.exists()) or self._course.rank:
            write_atomically(path, self.checkpoint().to_bytes())
        if self.sparring:
            self.sparring.prune_opponents(self._folder.opponents(self.name))
        model = self.save_latest_model()
        if is_lasting:
            write_atomically(path.with_suffix(".onnx"), model)
        self._rewards_by_step[self.steps] = float(np.mean(self._recent)) if self._recent else None
        self.prune()
        if is_lasting and hasattr(self.learner, "replay_arrays") and (rows := self.learner.replay_arrays()):
            replay = replace(self.checkpoint(), learner=LearnerState(rows, {}))
            write_atomically(self._folder.replay(self.name), replay.to_bytes())

    def save_latest_model(self) -> bytes:
        model = stamped(self.learner.export(), self._info())
        write_atomically(self._folder.latest_model(self.name), model)
        return model

    def keep_first_model(self) -> None:
        """From here on there is a best model and a checkpoint."""
        model = self.snapshot()
        self.keep_as_best(model, None, None)
        if not self.steps:
            with suppress(OSError):  # the keeper reports a disk that fails
                write_atomically(self._folder.first_model(self.name), model.model.data)

    def prune(self) -> None:
        """Keep the newest lasting checkpoints, the best model's, and the newest of all."""
        steps = self._folder.checkpoint_steps(self.name)
        lasting = self._folder.model_steps(self.name)[
            -(self._pace.keep_checkpoints or self._config.keep_checkpoints) :
        ]
        for step in steps[:-1]:
            if step != self._best_step() and step not in lasting:
                path = self._folder.checkpoint(self.name, step)
                with suppress(PermissionError):  # on Windows, while it is read; the next prune tries again
                    path.with_suffix(".onnx").unlink(missing_ok=True)
                    path.unlink(missing_ok=True)
                self._rewards_by_step.pop(step, None)

    def resume(self) -> None:
        """Restore the newest whole checkpoint, and the best model."""
        if checkpoint := self._newest_checkpoint():
            require_fit(checkpoint.spec, self.spec, f"The run in {self._folder.path}")
            self.learner.restore(checkpoint.learner)
            self.steps, self.opts, self.earlier_seconds = (
                checkpoint.steps,
                checkpoint.opts,
                checkpoint.seconds,
            )
            log.info("Resuming %s from step %s.", self.name, f"{self.steps:,}")
            self._recent.extend(checkpoint.recent_returns)
            self.summarised_at = self._checkpointed_at = self.steps
            self._course.restore(checkpoint.coaching.get("lessons", {}))
            if self.sparring and (state := checkpoint.coaching.get("self_play")):
                self.sparring.restore(state, self._folder.opponents(self.name))
            if hasattr(self.learner, "restore_replay") and (path := self._folder.replay(self.name)).exists():
                try:
                    self.learner.restore_replay(Checkpoint.read(path).learner.arrays)
                except DamagedCheckpointError as error:
                    log.warning("%s The replay buffer starts empty.", error)
        if best := self.keeper.reopen():
            self._kept = best
            if best.info.score and best.info.standing.get("lesson", 0) >= self._course.rank:
                self.contest = Contest(best, Evidence.from_standing(best.info.standing))
                self.rating = best.info.standing

    def status(self) -> dict[str, Any]:
        """This behaviour's part of training_status.json, in ML-Agents' layout."""
        entries = []
        for step in self._folder.checkpoint_steps(self.name):
            checkpoint = self._folder.checkpoint(self.name, step)
            if (model := checkpoint.with_suffix(".onnx")).exists():
                entry = {
                    "steps": step,
                    "file_path": str(model),
                    "reward": self._reward_at(step),
                    "creation_time": model.stat().st_mtime,
                    "auxillary_file_paths": [str(checkpoint)],  # ML-Agents' spelling
                }
                entries.append(entry)
        final = entries and {**entries[-1], "file_path": str(self._folder.latest_model(self.name))}
        best = self.keeper.saved
        return {
            "checkpoints": entries,
            "final_checkpoint": final or None,
            **({"elo": self.sparring.elo} if self.sparring else {}),
            "best_checkpoint": best
            and {
                "steps": best.step,
                "file_path": str(self.keeper.path),
                "reward": best.score and best.score.mean,
            },
        }

    def _reward_at(self, step: int) -> float | None:
        if step not in self._rewards_by_step:  # written before a resume
            try:
                recent = Checkpoint.read(self._folder.checkpoint(self.name, step)).recent_returns
            except InputError:
                recent = []
            self._rewards_by_step[step] = float(np.mean(recent)) if recent else None
        return self._rewards_by_step[step]

    def _newest_checkpoint(self) -> Checkpoint | None:
        paths = [
            self._folder.checkpoint(self.name, step) for step in self._folder.checkpoint_steps(self.name)
        ]
        damaged: list[Path] = []
        for path in reversed(paths):
            try:
                checkpoint = Checkpoint.read(path)
            except DamagedCheckpointError as error:
                log.warning("%s Trying the one before it.", error)
                damaged.append(path)
            else:
                for each in damaged:
                    each.replace(each.with_name(f"{each.name}.damaged"))
                return checkpoint
        if damaged or self.keeper.path.exists():
            raise InputError(
                f"{self._folder.behavior_dir(self.name)} has no whole checkpoint. To train on from a model, "
                "start a new run with --initialize-from."
            )
        return None

    def _best_step(self) -> int | None:
        return self.keeper.saved.step if self.keeper.saved else None

    def _info(self) -> ModelInfo:
        values = self.learner.state().values
        return ModelInfo(
            self.name, self.spec, self.steps, network=values.get("network", {}), algo=values.get("algo")
        )

    def _model(self) -> bytes:
        if self._exported[0] != self.opts:
            self._exported = self.opts, stamped(self.learner.export(), self._info())
        return self._exported[1]

    def checkpoint(self) -> Checkpoint:
        counts = (self.steps, self.opts, self.earlier_seconds + self._clock.elapsed)
        coaching = {"lessons": self._course.lessons, "self_play": self.sparring and self.sparring.state()}
        return Checkpoint(self.name, self.spec, *counts, list(self._recent), self.learner.state(), coaching)
