"""One behaviour in training: its learner, its counters and its files."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import onnx

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.brains.teams import clear_memory
from brainyard.config.schema import DEFAULT_MAX_STEPS, TrainerConfig
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec, require_fit
from brainyard.core.system.files import write_atomically
from brainyard.core.system.timers import Timer
from brainyard.evaluation.candidates import Snapshot, Title
from brainyard.runs.best_file import BestKeeper, stamped
from brainyard.runs.checkpoints import Checkpoint, DamagedCheckpointError
from brainyard.runs.folder import RunFolder
from brainyard.runs.previous import PreviousModels
from brainyard.runs.recorders.summaries import episode_figures, reward_histogram
from brainyard.training.curriculum import Curriculum
from brainyard.training.roster import Recruit
from brainyard.training.self_play import Sparring, Turns

log = logging.getLogger("brainyard")


class BehaviorState:
    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        recruit: Recruit,
        folder: RunFolder,
        config: TrainerConfig,
        clock: Timer,
        course: Curriculum,
        turns: Turns,
        previous: PreviousModels,
        heuristic: Callable[[], Brain | None],
    ) -> None:
        self.name, self.spec, self.learner = name, spec, recruit.learner
        self.warm_start = recruit.warm_start
        self._pace = pace = recruit.pace
        self.max_steps = pace.max_steps or (None if config.has_limit else DEFAULT_MAX_STEPS)
        self.summary_freq = pace.summary_freq or config.summary_freq
        self.unreported: list[Mapping[str, float]] = []  # each update's metrics since the last summary
        self.summarised_at = self._checkpointed_at = 0
        self.steps = self.opts = 0
        self.earlier_seconds = 0.0
        self.episodes = EpisodeTracker()
        self.is_deterministic = True  # how its models play
        self.has_title = False  # whether its best model has earned its place
        self.is_score_stale = False  # whether that model's score is from before a resume
        self.is_status_stale = False
        model_dir = Path(config.model_dir).expanduser() if config.model_dir else None
        self.keeper = BestKeeper(folder, name, model_dir, previous)
        self._folder, self._config, self._clock = folder, config, clock
        self._recent: deque[float] = deque(maxlen=config.reward_window)
        self._rewards_by_step: dict[int, float | None] = {}
        self._course, self._exported = course, (-1, b"")
        self.sparring: Sparring | None = None
        if recruit.self_play:
            seed, brain = derive_seed(config.seed, "self-play", name), self.learner.brain(training=True)
            self.sparring = Sparring(
                recruit.self_play, turns, spec.actions, brain, self._model, heuristic, seed
            )

    def brain(self) -> Brain:
        return self.sparring or self.learner.brain(training=True)

    def begin_lesson(self) -> None:
        self.episodes.disregard_all()
        self._recent.clear()

    def note_change(self, of_score: float) -> None:
        """The game is not the one in which these weights were trained."""
        if of_score < 0:
            getattr(self.learner, "explore_again", lambda: None)()

    def abandon_episodes(self) -> None:
        """After a reset that ended none of them."""
        self.episodes.abandon()
        clear_memory(self.brain())
        getattr(self.learner, "abandon_episodes", lambda: None)()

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

    def summarise(self) -> dict[str, Any]:
        """Figures since the last call."""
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
            figures["training_elo"] = self.sparring.elo
        self.unreported, self.summarised_at = [], self.steps
        self._recent.extend(returns[-self._config.reward_window :].tolist())
        return figures

    def snapshot(self) -> Snapshot:
        """The current policy as it would ship, so that evaluation scores the very file that users get."""
        return Snapshot(self.learner.export(), self._info(), self.checkpoint())

    def saved_snapshots(self, most: int) -> list[Snapshot]:
        snapshots = []
        for step in reversed(self._folder.model_steps(self.name)[-most:]):
            path = self._folder.checkpoint(self.name, step)
            with suppress(InputError):
                is_this_lesson = (
                    sum(Checkpoint.read(path).coaching.get("lessons", {}).values()) >= self._course.rank
                )
                if step and is_this_lesson:
                    snapshot = self._stored(load(path.with_suffix(".onnx")))
                    snapshots.append(snapshot.playing(deterministic=self.is_deterministic))
        return snapshots

    def keep_as_best(self, title: Title, source: str | None) -> None:
        snapshot, score, standing = title
        saved, standing = self.keeper.saved, {**standing, "lesson": self._course.rank}
        is_saved = saved is not None and saved.step == snapshot.info.step and saved.score is not None
        if saved and saved.score and score and is_saved and score.min == score.max == saved.score.mean:
            score = max(saved.score, score, key=lambda each: (each.min == each.max, each.episodes))
        info = replace(snapshot.info, score=score, score_source=source, standing=standing)
        self.has_title, self.is_score_stale, self.is_status_stale = True, False, True
        self._keep(info, snapshot.model, None if is_saved else snapshot.checkpoint)

    def keep_stand_in(self) -> None:
        """Until a model has earned the title, the latest has it. So there is always a best model."""
        snapshot = self.snapshot()
        self._keep(snapshot.info, snapshot.model, snapshot.checkpoint)
        if not self.steps:
            with suppress(OSError):  # the keeper reports a disk that fails
                write_atomically(self._folder.first_model(self.name), snapshot.model)

    def _keep(self, info: ModelInfo, model: bytes, checkpoint: Checkpoint | None) -> None:
        if self.sparring:
            with suppress(OSError):  # the keeper reports a disk that fails
                self.sparring.save_opponents(self._folder.opponents(self.name))
        self.keeper.keep(info, model, checkpoint.to_bytes() if checkpoint else None)

    def _stored(self, brain: OnnxBrain) -> Snapshot:
        """With the present spec, as a sensor's reach may have changed since."""
        return Snapshot(onnx.load_model_from_string(brain.model.data), replace(brain.info, spec=self.spec))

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

    def resume(self) -> Snapshot | None:
        """Restores the newest whole checkpoint. Gives the best model, if it may defend its title."""
        checkpoint = self._newest_checkpoint()
        if checkpoint:
            require_fit(checkpoint.spec.unmeasured(), self.spec, f"The run in {self._folder.path}")
        best = self.keeper.reopen(self._exported_again)
        if checkpoint:
            self.learner.restore(checkpoint.learner)
            self.steps, self.opts, self.earlier_seconds = (
                checkpoint.steps,
                checkpoint.opts,
                checkpoint.seconds,
            )
            log.info("Resuming %s from step %s.", self.name, f"{self.steps:,}")
            self.summarised_at = self._checkpointed_at = self.steps
            self._course.restore(checkpoint.coaching.get("lessons", {}))
            if self.sparring and (state := checkpoint.coaching.get("self_play")):
                self.sparring.restore(state, self._folder.opponents(self.name))
            if hasattr(self.learner, "restore_replay") and (path := self._folder.replay(self.name)).exists():
                try:
                    self.learner.restore_replay(Checkpoint.read(path).learner.arrays)
                except DamagedCheckpointError as error:
                    log.warning("%s The replay buffer starts empty.", error)
        if best is None or not best.info.step:
            return None
        self.has_title, self.is_score_stale = "lesson" in best.info.standing, True
        is_outranked = best.info.standing.get("lesson", self._course.rank) < self._course.rank
        return None if is_outranked else self._stored(best)

    def _exported_again(self, step: int) -> bytes | None:
        try:
            checkpoint = Checkpoint.read(self._folder.checkpoint(self.name, step))
        except DamagedCheckpointError:
            return None
        self.learner.restore(checkpoint.learner)
        lesson = sum(checkpoint.coaching.get("lessons", {}).values())
        return stamped(self.learner.export(), replace(self._info(), step=step, standing={"lesson": lesson}))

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
        network, algo = values.get("network", {}), values.get("algo")
        return ModelInfo(
            self.name, self.spec, self.steps, network=network, algo=algo, deterministic=self.is_deterministic
        )

    def _model(self) -> bytes:
        if self._exported[0] != self.opts:
            self._exported = self.opts, stamped(self.learner.export(), self._info())
        return self._exported[1]

    def checkpoint(self) -> Checkpoint:
        counts = (self.steps, self.opts, self.earlier_seconds + self._clock.elapsed)
        coaching = {"lessons": self._course.lessons, "self_play": self.sparring and self.sparring.state()}
        return Checkpoint(self.name, self.spec, *counts, list(self._recent), self.learner.state(), coaching)
