"""One behaviour in training: its learner, its counters and its files."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import onnx

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.brains.teams import clear_memory
from brainyard.config.schema import DEFAULT_MAX_STEPS, BehaviorLimits, SelfPlaySettings, TrainerConfig
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import InputError, JsonObject
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import require_fit
from brainyard.core.steps import Steps
from brainyard.core.system.files import write_atomically
from brainyard.core.system.interrupts import Interrupts
from brainyard.core.system.log import log
from brainyard.core.system.timers import Timer
from brainyard.core.system.waiting import WaitingWrites
from brainyard.envs.vec_env import VecEnv
from brainyard.evaluation.candidates import BestModel, Snapshot
from brainyard.learners.export_check import check_export
from brainyard.learners.protocol import Learner, capabilities_of
from brainyard.runs.best_file import BestModelFile, stamped
from brainyard.runs.checkpoint_files import CheckpointFiles
from brainyard.runs.checkpoints import Checkpoint, DamagedCheckpointError
from brainyard.runs.folder import RunFolder
from brainyard.runs.previous import PreviousModels
from brainyard.runs.recorders.summaries import episode_figures, reward_histogram
from brainyard.training.curriculum import Curriculum
from brainyard.training.plateau import Plateau
from brainyard.training.results import BehaviorResult
from brainyard.training.self_play import SelfPlayBrain, TeamSchedule
from brainyard.training.warm_start.sources import Weights


@dataclass(frozen=True)
class RunContext:
    """What all behaviours of one run have in common."""

    config: TrainerConfig
    folder: RunFolder
    curriculum: Curriculum
    origin: JsonObject
    timer: Timer = field(default_factory=Timer)
    interrupts: Interrupts = field(default_factory=Interrupts)
    team_schedule: TeamSchedule = field(default_factory=TeamSchedule)
    writes: WaitingWrites = field(default_factory=WaitingWrites)

    @cached_property
    def previous(self) -> PreviousModels:
        return PreviousModels(self.folder)


@dataclass(frozen=True)
class BehaviorPlan:
    """How one behaviour is to be trained."""

    learner: Learner
    limits: BehaviorLimits = field(default_factory=BehaviorLimits)
    warm_start: Weights | None = None
    self_play: SelfPlaySettings | None = None


class BehaviorState:
    """One behaviour of a run. `brain` decides for it in training."""

    def __init__(self, name: str, env: VecEnv, plan: BehaviorPlan, context: RunContext) -> None:
        config = context.config
        self._config, self._folder, self._timer = config, context.folder, context.timer
        self._curriculum, self._limits, self._writes = context.curriculum, plan.limits, context.writes
        self.name, self.spec, self.warm_start = name, env.specs[name], plan.warm_start
        self.learner, self.capabilities = plan.learner, capabilities_of(plan.learner)
        has_end = config.has_limit or config.until_plateau
        self.max_steps = plan.limits.max_steps or (None if has_end else DEFAULT_MAX_STEPS)
        self.summary_freq = plan.limits.summary_freq or config.summary_freq
        self.steps = self.opts = self.summarised_at = self._checkpointed_at = 0
        self.earlier_seconds = 0.0
        self.plateau = self._new_plateau()
        self.has_rivals = len(env.teams()) > 1  # then its rating says how it does, and its rewards do not
        self.is_deterministic = True  # how its models play
        self.has_scored_best = False  # whether its best model has earned its place
        self._is_score_stale = False  # whether that model's score is from before a resume
        self.is_status_stale = False
        model_dir = Path(config.model_dir).expanduser() if config.model_dir else None
        self.best_file = BestModelFile(context.folder, name, model_dir, context.previous, context.writes)
        self._episodes = EpisodeTracker()
        self._unreported: list[Mapping[str, float]] = []  # each update's metrics since the last summary
        self._recent: deque[float] = deque(maxlen=config.reward_window)
        self._files = CheckpointFiles(context.folder, name)
        self._exported = -1, b""
        self.self_play: SelfPlayBrain | None = None
        if plan.self_play:
            own, seed = self.learner.brain(training=True), derive_seed(config.seed, "self-play", name)
            heuristic = partial(env.heuristic, name)
            self.self_play = SelfPlayBrain(
                plan.self_play, context.team_schedule, self.spec.actions, own, self._model, heuristic, seed
            )
            self.capabilities = replace(self.capabilities, portable=None)  # it picks opponents here
        self._check_export()

    @property
    def brain(self) -> Brain:
        return self.self_play or self.learner.brain(training=True)

    def note_steps(self, steps: Steps) -> None:
        self.steps += steps.n_decisions
        self._episodes.add(steps)

    def note_update(self, metrics: Mapping[str, float]) -> None:
        self.opts += 1
        self._unreported.append(metrics)
        if self.opts == 1:  # weights that start at zero can hide a fault
            self._check_export()

    def note_rating(self, elo: float) -> None:
        if self.plateau:
            self.plateau.add(self.steps, np.array([elo]))

    def _new_plateau(self) -> Plateau | None:
        config = self._config
        has_goal = config.eval_threshold is not None or not self._curriculum.is_complete
        return Plateau(self.steps, self.opts, has_goal=has_goal) if config.until_plateau else None

    def _check_export(self) -> None:
        if not self.capabilities.is_built_in:
            check_export(self.learner, self.spec)

    def begin_lesson(self) -> None:
        self._episodes.disregard_all()
        self._recent.clear()
        self.plateau = self._new_plateau()

    def abandon_episodes(self) -> None:
        """Forgets the open episodes, after a reset that ended none of them."""
        self._episodes.abandon()
        clear_memory(self.brain)
        self.capabilities.abandon_episodes()

    @property
    def is_finished(self) -> bool:
        """Whether it has had its own `max_steps`. It then acts on, but learns no more."""
        return self.max_steps is not None and self.steps >= self.max_steps

    @property
    def scored_best(self) -> ModelInfo | None:
        """The best model, if it has a score in the game as it is now."""
        best = self.best_file.saved
        return best if best and best.score and not self._is_score_stale else None

    @property
    def summary_is_due(self) -> bool:
        if self.summary_freq is None:
            return bool(self._unreported)
        return self.steps // self.summary_freq > self.summarised_at // self.summary_freq

    def checkpoint_is_due(self, is_due_for_the_run: bool) -> bool:
        if (interval := self._limits.checkpoint_interval) is None:
            return is_due_for_the_run
        is_due = self.steps // interval > self._checkpointed_at // interval
        self._checkpointed_at = self.steps
        return is_due

    def summarise(self) -> dict[str, Any]:
        """Figures since the last call."""
        episodes = self._episodes.take_finished().played()
        figures, returns = episode_figures(episodes), episodes.returns
        for key in {key: None for metrics in self._unreported for key in metrics}:
            figures[key] = fmean(metrics[key] for metrics in self._unreported if key in metrics)
        if self.summary_freq and self.summary_is_due:  # round numbers, as in ML-Agents
            figures["n_steps"] = self.steps - self.steps % self.summary_freq
        if self.summary_freq and len(returns):
            figures["reward_histogram"] = reward_histogram(episodes)
            figures["extrinsic_reward"] = figures["mean_reward"] * self.capabilities.reward_strength
        if self.self_play:
            figures["training_elo"] = self.self_play.elo
        self._unreported, self.summarised_at = [], self.steps
        if self.plateau:
            self.plateau.add(self.steps, returns[:0] if self.has_rivals else returns)
            self.plateau.check(self.steps, self.opts)
        self._recent.extend(returns[-self._config.reward_window :].tolist())
        return figures

    def snapshot(self) -> Snapshot:
        """The current policy as it would ship, so that evaluation scores the very file that users get."""
        return Snapshot(self.learner.export(), self._info(), self.checkpoint())

    def saved_snapshots(self, most: int) -> list[Snapshot]:
        snapshots = []
        for step in reversed(self._folder.model_steps(self.name)[-most:]):
            path = self._files.path(step)
            with suppress(InputError):
                if step and _rank_of(Checkpoint.read(path)) >= self._curriculum.rank:
                    snapshot = self._stored(load(path.with_suffix(".onnx")))
                    snapshots.append(snapshot.playing(deterministic=self.is_deterministic))
        return snapshots

    def keep_as_best(self, best: BestModel, source: str | None) -> None:
        snapshot, score, standing = best
        saved, standing = self.best_file.saved, {**standing, "lesson": self._curriculum.rank}
        is_saved = saved is not None and saved.step == snapshot.info.step and saved.score is not None
        if saved and saved.score and score and is_saved and score.min == score.max == saved.score.mean:
            score = max(saved.score, score, key=lambda each: (each.min == each.max, each.episodes))
        info = replace(snapshot.info, score=score, score_source=source, standing=standing)
        self.has_scored_best, self._is_score_stale, self.is_status_stale = True, False, True
        self._keep(info, snapshot.model, None if is_saved else snapshot.checkpoint)

    def keep_latest_as_best(self) -> None:
        """Until a model has been scored, the latest counts as the best. So there is always a best model."""
        snapshot = self.snapshot()
        self._keep(snapshot.info, snapshot.model, snapshot.checkpoint)
        if not self.steps:
            with suppress(OSError):  # the best file reports a disk that fails
                write_atomically(self._folder.first_model(self.name), snapshot.model)

    def _keep(self, info: ModelInfo, model: bytes, checkpoint: Checkpoint | None) -> None:
        if self.self_play:
            with suppress(OSError):  # the best file reports a disk that fails
                self.self_play.save_opponents(self._folder.opponents(self.name))
        self.best_file.keep(info, model, checkpoint.to_bytes() if checkpoint else None)

    def _stored(self, brain: OnnxBrain) -> Snapshot:
        """A stored model with the present spec, as a sensor's reach may have changed since."""
        return Snapshot(onnx.load_model_from_string(brain.model.data), replace(brain.info, spec=self.spec))

    def save(self, *, is_lasting: bool) -> None:
        """Write a checkpoint and the latest model. A lasting one has its model beside it."""
        path, best_step = (
            self._files.path(self.steps),
            self.best_file.saved.step if self.best_file.saved else None,
        )
        if self.self_play:
            self.self_play.save_opponents(self._folder.opponents(self.name))
        if not (best_step == self.steps and path.exists()) or self._curriculum.rank:
            write_atomically(path, self.checkpoint().to_bytes())
        if self.self_play:
            self.self_play.prune_opponents(self._folder.opponents(self.name))
        model = self.save_latest_model()
        if is_lasting:
            self._writes.write(path.with_suffix(".onnx"), model)
        self._files.note_returns(self.steps, self._recent)
        self._files.prune(self._limits.keep_checkpoints or self._config.keep_checkpoints, best_step)
        if is_lasting and (rows := self.capabilities.replay_arrays()):
            replay = replace(self.checkpoint(), learner=LearnerState(rows, {}))
            self._writes.write(self._folder.replay(self.name), replay.to_bytes())

    def save_latest_model(self) -> bytes:
        model = stamped(self.learner.export(), self._info())
        self._writes.write(self._folder.latest_model(self.name), model)
        return model

    def resume(self) -> Snapshot | None:
        """Restores the newest whole checkpoint. Gives the best model, if it may stay the best."""
        checkpoint = self._files.newest()
        if checkpoint:
            require_fit(checkpoint.spec.unmeasured(), self.spec, f"The run in {self._folder.path}")
        elif self._folder.checkpoint_steps(self.name) or self.best_file.path.exists():
            raise InputError(
                f"{self._folder.behavior_dir(self.name)} has no whole checkpoint. To train on from a model, "
                "start a new run with --initialize-from."
            )
        best = self.best_file.reopen(self._exported_again)
        if checkpoint:
            self._restore(checkpoint)
        if best is None or not best.info.step:
            return None
        self.has_scored_best, self._is_score_stale = "lesson" in best.info.standing, True
        is_outranked = best.info.standing.get("lesson", self._curriculum.rank) < self._curriculum.rank
        return None if is_outranked else self._stored(best)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.learner.restore(checkpoint.learner)
        self.steps = self.summarised_at = self._checkpointed_at = checkpoint.steps
        self.opts, self.earlier_seconds = checkpoint.opts, checkpoint.seconds
        self.plateau = self._new_plateau()
        log.info("Resuming %s from step %s.", self.name, f"{self.steps:,}")
        self._curriculum.restore(checkpoint.trainer.get("lessons", {}))
        if self.self_play and (state := checkpoint.trainer.get("self_play")):
            self.self_play.restore(state, self._folder.opponents(self.name))
        replay = self._folder.replay(self.name)
        if self.capabilities.restore_replay and replay.exists():
            try:
                self.capabilities.restore_replay(Checkpoint.read(replay).learner.arrays)
            except DamagedCheckpointError as error:
                log.warning("%s The replay buffer starts empty.", error)

    def _exported_again(self, step: int) -> bytes | None:
        try:
            checkpoint = Checkpoint.read(self._files.path(step))
        except DamagedCheckpointError:
            return None
        self.learner.restore(checkpoint.learner)
        info = replace(self._info(), step=step, standing={"lesson": _rank_of(checkpoint)})
        return stamped(self.learner.export(), info)

    def result(self) -> BehaviorResult:
        best, path = self.best_file.saved, self.best_file.path
        assert best
        if not (self.scored_best and best.score):
            return BehaviorResult(path, best.step or 0, None, None)
        score, standing = best.score, best.standing
        rating, record = standing.get("elo"), standing.get("record")
        return BehaviorResult(
            path,
            best.step or 0,
            score.mean,
            score,
            rating,
            score.opponent,
            best.score_source,
            record,
            standing.get("exploitability"),
        )

    def status(self) -> dict[str, object]:
        """This behaviour's part of training_status.json."""
        best, path = self.best_file.saved, str(self.best_file.path)
        return {
            **self._files.status(),
            **({"elo": self.self_play.elo} if self.self_play else {}),
            "best_checkpoint": best
            and {"steps": best.step, "file_path": path, "reward": best.score and best.score.mean},
        }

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
        counts = (self.steps, self.opts, self.earlier_seconds + self._timer.elapsed)
        trainer = {
            "lessons": self._curriculum.lessons,
            "self_play": self.self_play and self.self_play.state(),
        }
        return Checkpoint(self.name, self.spec, *counts, list(self._recent), self.learner.state(), trainer)


def _rank_of(checkpoint: Checkpoint) -> int:
    """Its `Curriculum.rank`."""
    return int(sum(checkpoint.trainer.get("lessons", {}).values()))
