"""One evaluation of every behaviour. It works on copies, so training may go on meanwhile."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import EnvError
from brainyard.core.scores import Score
from brainyard.core.seeds import derive_seed
from brainyard.runs.selection import Contest, Returns
from brainyard.training.checkpoints import Checkpoint
from brainyard.training.config import TrainerConfig
from brainyard.training.evaluation import Evaluator
from brainyard.training.league import League
from brainyard.training.remote.evaluator import RemoteEvaluator
from brainyard.training.trainee import Trainee


def is_unrewarded(best: ModelInfo | None, rating: Mapping[str, Any], returns: Returns) -> bool:
    """Where nothing pays, as in pure imitation, the latest model is the best guess."""
    score = best and best.score
    return bool(score and score.min == score.max == 0 and not returns.any() and not rating)


def _figures(score: Score) -> dict[str, Any]:
    extremes = {"min_cum_eval_reward": score.min, "max_cum_eval_reward": score.max}
    interval = {"eval_ci95_low": score.ci95[0], "eval_ci95_high": score.ci95[1]}
    return {"mean_cum_eval_reward": score.mean, **extremes, **interval}


@dataclass
class Entry:
    """`titles` has each model that is to be kept as the best, with its score."""

    model: OnnxBrain
    checkpoint: Checkpoint | None
    best: ModelInfo | None
    contest: Contest[OnnxBrain]
    rating: Mapping[str, Any]
    titles: list[tuple[OnnxBrain, Score]] = field(default_factory=list)


class Exam:
    def __init__(
        self,
        trainees: Mapping[str, Trainee],
        config: TrainerConfig,
        evaluator: Evaluator | RemoteEvaluator | League,
        step: int,
        *,
        is_overlapped: bool,
    ) -> None:
        self._config, self._evaluator = config, evaluator
        self._seed = derive_seed(config.seed, "evaluation", step)
        self.entries = {
            name: Entry(
                each.snapshot(),
                each.checkpoint() if is_overlapped else None,
                each.keeper.saved,
                replace(each.contest),
                each.rating,
            )
            for name, each in trainees.items()
        }
        self._current = {name: entry.model for name, entry in self.entries.items()}
        self.figures: dict[str, dict[str, Any]] = {}
        self.passing: set[str] = set()

    def take(self) -> None:
        """Score every behaviour's policy, and let it challenge the holder."""
        started, threshold = perf_counter(), self._config.eval_threshold
        for name, returns in self._evaluator.play(self._current, self._seed).items():
            entry, score = self.entries[name], Score.of(returns)
            self.figures[name] = {**_figures(score), "eval_step": entry.model.info.step}
            if won := self._challenge(name, entry, returns):
                entry.titles.append((entry.model, won))
            if threshold is not None and score.mean >= threshold:
                self.passing.add(name)
        if threshold is not None and self._config.confirm_threshold and self.passing == self.entries.keys():
            self._confirm(threshold)
        for figures in self.figures.values():
            figures["eval_seconds"] = perf_counter() - started

    def _challenge(self, name: str, entry: Entry, returns: Returns) -> Score | None:
        if is_unrewarded(entry.best, entry.rating, returns):
            entry.contest = Contest()
        model, contest, play = entry.model, entry.contest, partial(self._play, name)
        if self._config.best_rule == "mean":
            return contest.highest_mean(model, returns)
        if not isinstance(self._evaluator, League):
            return contest.duel(model, returns, play)
        self.figures[name]["elo"], won = self._evaluator.rate(model, contest.holder, entry.rating, self._seed)
        entry.rating = won or entry.rating
        return contest.crown(model, returns, play) if won else None

    def _confirm(self, threshold: float) -> None:
        is_duel = self._config.best_rule == "duel"
        for name, entry in self.entries.items():
            # The plain rule keeps a lucky holder for ever, so there the current policy takes the test.
            contest = entry.contest if is_duel else Contest(entry.model)
            play = partial(self._play, name, wide=True)
            if (is_duel and contest.evidence.mean < threshold) or not contest.confirm(threshold, play):
                self.passing.discard(name)
                return
        for name, entry in self.entries.items() if is_duel else ():
            assert entry.contest.holder
            entry.titles.append(
                (entry.contest.holder, entry.contest.final_score(partial(self._play, name, wide=True)))
            )

    def _play(self, name: str, model: OnnxBrain, label: str, *, wide: bool = False) -> Returns:
        evaluator = (wide and getattr(self._evaluator, "wide", None)) or self._evaluator
        returns = evaluator.play({**self._current, name: model}, derive_seed(self._seed, label))
        if name not in returns:
            raise EnvError(f"No agent of behaviour '{name}' appeared within eval_max_steps. Raise it.")
        return returns[name]
