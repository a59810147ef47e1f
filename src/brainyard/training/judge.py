"""Applying the best-model rule and the reward threshold to a run's behaviours."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import EnvError
from brainyard.core.scores import Score
from brainyard.core.seeds import derive_seed
from brainyard.runs.selection import Contest, Evidence, Play, Returns
from brainyard.training.config import TrainerConfig
from brainyard.training.evaluation import Evaluator
from brainyard.training.league import League
from brainyard.training.trainee import Trainee


def _vacate_if_unrewarded(trainee: Trainee, returns: Returns) -> None:
    """Where nothing pays, as in pure imitation, the latest model is the best guess."""
    score = trainee.keeper.saved and trainee.keeper.saved.score
    if score and score.min == score.max == 0 and not returns.any() and not trainee.rating:
        trainee.contest = Contest()


def _figures(score: Score) -> dict[str, Any]:
    extremes = {"min_cum_eval_reward": score.min, "max_cum_eval_reward": score.max}
    interval = {"eval_ci95_low": score.ci95[0], "eval_ci95_high": score.ci95[1]}
    return {"mean_cum_eval_reward": score.mean, **extremes, **interval}


class Judge:
    def __init__(
        self, trainees: Mapping[str, Trainee], config: TrainerConfig, evaluator: Evaluator | League | None
    ) -> None:
        self._trainees, self._config, self._evaluator = trainees, config, evaluator
        self._passing: set[str] = set()

    @property
    def threshold_reached(self) -> bool:
        """Whether every behaviour met the threshold when it was last judged."""
        return len(self._passing) == len(self._trainees)

    def evaluate(self, step: int) -> dict[str, dict[str, Any]]:
        """Score every behaviour's current policy, and let it challenge the holder."""
        assert self._evaluator
        current = {name: trainee.snapshot() for name, trainee in self._trainees.items()}
        seed = derive_seed(self._config.seed, "evaluation", step)
        returns = self._evaluator.play(current, seed)
        plays = {name: partial(self._play, current, seed, name) for name in returns}
        scores = {name: Score.of(values) for name, values in returns.items()}
        figures = {name: _figures(score) for name, score in scores.items()}
        for name, values in returns.items():
            trainee = self._trainees[name]
            _vacate_if_unrewarded(trainee, values)
            if self._config.best_rule == "mean":
                score = trainee.contest.highest_mean(current[name], values)
            elif isinstance(self._evaluator, League):
                figures[name]["elo"], standing = self._evaluator.rate(
                    current[name], trainee.contest.holder, trainee.rating, seed
                )
                score = None
                if standing:
                    score, trainee.rating = (
                        trainee.contest.crown(current[name], values, plays[name]),
                        standing,
                    )
            else:
                score = trainee.contest.duel(current[name], values, plays[name])
            if score:
                trainee.keep_as_best(current[name], score, "evaluation")
        if (threshold := self._config.eval_threshold) is not None:
            self._passing = {name for name, score in scores.items() if score.mean >= threshold}
            if self.threshold_reached and self._config.confirm_threshold:
                self._confirm(threshold, plays)
        return figures

    def weigh_training_reward(self, trainee: Trainee, returns: Returns) -> None:
        """Without evaluation, the smoothed training reward decides."""
        if not len(returns):
            return
        if trainee.sparring:
            self._weigh_rating(trainee, trainee.sparring.elo, returns)
            return
        _vacate_if_unrewarded(trainee, returns)
        score, contest = Score.of(returns), trainee.contest
        # A few early episodes can be luckier than any later average, so they hold no title.
        is_settled = len(returns) >= self._config.reward_window
        if score.mean > contest.evidence.mean and (is_settled or not contest.evidence.episodes):
            model = trainee.snapshot()
            trainee.contest = Contest(model, Evidence().plus(returns) if is_settled else Evidence())
            trainee.keep_as_best(model, score, "training")
        threshold = self._config.eval_threshold
        level = score.ci95[0] if self._config.confirm_threshold else score.mean
        self._passing.discard(trainee.name)
        if is_settled and threshold is not None and level >= threshold:
            self._passing.add(trainee.name)

    def _weigh_rating(self, trainee: Trainee, elo: float, returns: Returns) -> None:
        if elo >= trainee.rating.get("elo", elo):
            model = trainee.snapshot()
            trainee.contest, trainee.rating = Contest(model), {"elo": elo, "opponent": "its past selves"}
            trainee.keep_as_best(model, Score.of(returns), "training")

    def begin_lesson(self) -> None:
        self._passing.clear()
        for trainee in self._trainees.values():
            trainee.begin_lesson()

    def _confirm(self, threshold: float, plays: Mapping[str, Play[OnnxBrain]]) -> None:
        is_duel = self._config.best_rule == "duel"
        for name, trainee in self._trainees.items():
            contest = trainee.contest
            # The plain rule keeps a lucky holder for ever, so there the current policy takes the test.
            if not is_duel:
                contest = Contest(trainee.snapshot())
            if (is_duel and contest.evidence.mean < threshold) or not contest.confirm(threshold, plays[name]):
                self._passing.discard(name)
                return
        if is_duel:
            for name, trainee in self._trainees.items():
                assert trainee.contest.holder
                trainee.keep_as_best(
                    trainee.contest.holder, trainee.contest.final_score(plays[name]), "evaluation"
                )

    def _play(
        self, others: Mapping[str, OnnxBrain], seed: int, name: str, model: OnnxBrain, label: str
    ) -> Returns:
        assert self._evaluator
        returns = self._evaluator.play({**others, name: model}, derive_seed(seed, label))
        if name not in returns:
            raise EnvError(f"No agent of behaviour '{name}' appeared within eval_max_steps. Raise it.")
        return returns[name]
