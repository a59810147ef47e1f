"""One behaviour in training: its learner, its counters and its files."""

import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import InputError
from brainyard.core.files import write_atomically
from brainyard.core.scores import Score
from brainyard.core.specs import BehaviorSpec, require_fit
from brainyard.core.timers import Timer
from brainyard.learners.protocol import Learner
from brainyard.runs.folder import RunFolder
from brainyard.runs.retention import BestKeeper, stamped
from brainyard.runs.selection import Contest, Evidence
from brainyard.training.checkpoints import Checkpoint, DamagedCheckpointError
from brainyard.training.config import TrainerConfig

log = logging.getLogger("brainyard")


class Trainee:
    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        learner: Learner,
        folder: RunFolder,
        config: TrainerConfig,
        clock: Timer,
    ) -> None:
        self.name, self.spec, self.learner = name, spec, learner
        self.steps = self.opts = 0
        self.earlier_seconds = 0.0
        self.episodes = EpisodeTracker()
        self.contest: Contest[OnnxBrain] = Contest()
        self.rating: Mapping[str, Any] = {}  # the holder's, in a board game
        self.keeper = BestKeeper(
            folder, name, Path(config.model_dir).expanduser() if config.model_dir else None
        )
        self._folder, self._config, self._clock = folder, config, clock
        self._recent: deque[float] = deque(maxlen=config.reward_window)
        self._kept: OnnxBrain | None = None
        self._rewards_by_step: dict[int, float | None] = {}

    def summarise_episodes(self) -> tuple[dict[str, Any], NDArray[np.float64]]:
        """Figures for the episodes since the last call, and the returns that the smoothed reward covers."""
        _, returns, lengths = self.episodes.take_finished()
        if not len(returns):
            return {}, returns
        self._recent.extend(returns[-self._config.reward_window :].tolist())
        figures = {
            "n_episodes": len(returns),
            "mean_reward": float(returns.mean()),
            "episode_length": float(lengths.mean()),
        }
        return figures, returns if len(returns) > len(self._recent) else np.array(self._recent)

    def snapshot(self) -> OnnxBrain:
        """The current policy as it would ship, so that evaluation scores the very file that users get."""
        return OnnxBrain(stamped(self.learner.export(), self._info()))

    def keep_as_best(self, model: OnnxBrain, score: Score | None, source: str | None) -> None:
        """`model` is the snapshot just taken, or the holder with a new score."""
        evidence = self.contest.evidence
        standing = {**self.rating, "total": evidence.total, "episodes": evidence.episodes}
        is_new = model is not self._kept
        info = replace(model.info, score=score, score_source=source, standing=standing)
        self._kept = model
        self.keeper.keep(info, model.model.data, self._checkpoint().to_bytes() if is_new else None)

    def save(self) -> None:
        """Write a checkpoint, its model and the latest model."""
        path = self._folder.checkpoint(self.name, self.steps)
        if not (self._best_step() == self.steps and path.exists()):
            write_atomically(path, self._checkpoint().to_bytes())
        model = stamped(self.learner.export(), self._info())
        write_atomically(path.with_suffix(".onnx"), model)
        write_atomically(self._folder.latest_model(self.name), model)
        self._rewards_by_step[self.steps] = float(np.mean(self._recent)) if self._recent else None
        self.prune()

    def prune(self) -> None:
        """Keep the newest checkpoints, and the best model's."""
        for step in self._folder.checkpoint_steps(self.name)[: -self._config.keep_checkpoints]:
            if step != self._best_step():
                path = self._folder.checkpoint(self.name, step)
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
            self._recent.extend(checkpoint.recent_returns)
        if best := self.keeper.reopen():
            self._kept = best
            if best.info.score:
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
        return ModelInfo(
            self.name, self.spec, self.steps, network=self.learner.state().values.get("network", {})
        )

    def _checkpoint(self) -> Checkpoint:
        seconds = self.earlier_seconds + self._clock.elapsed
        return Checkpoint(
            self.name, self.spec, self.steps, self.opts, seconds, list(self._recent), self.learner.state()
        )
