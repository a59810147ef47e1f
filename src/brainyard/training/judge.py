"""Applying the best-model rule and the reward threshold to a run's behaviours."""

from collections.abc import Mapping
from typing import Any

from brainyard.core.scores import Score
from brainyard.runs.selection import Contest, Evidence, Returns
from brainyard.training.config import TrainerConfig
from brainyard.training.exam import Exam, is_unrewarded
from brainyard.training.trainee import Trainee


class Judge:
    def __init__(self, trainees: Mapping[str, Trainee], config: TrainerConfig) -> None:
        self._trainees, self._config = trainees, config
        self._passing: set[str] = set()

    @property
    def threshold_reached(self) -> bool:
        """Whether every behaviour met the threshold when it was last judged."""
        return len(self._passing) == len(self._trainees)

    def accept(self, exam: Exam) -> dict[str, dict[str, Any]]:
        """Keep the winners of a finished exam. Gives its figures."""
        self._passing = exam.passing
        for name, entry in exam.entries.items():
            trainee = self._trainees[name]
            trainee.contest, trainee.rating = entry.contest, entry.rating
            for model, score in entry.titles:
                trainee.keep_as_best(model, score, "evaluation", entry.checkpoint)
        return exam.figures

    def weigh_training_reward(self, trainee: Trainee, returns: Returns) -> None:
        """Without evaluation, the smoothed training reward decides."""
        if not len(returns):
            return
        if trainee.sparring:
            self._weigh_rating(trainee, trainee.sparring.elo, returns)
            return
        if is_unrewarded(trainee.keeper.saved, trainee.rating, returns):
            trainee.contest = Contest()
        score, contest = Score.of(returns), trainee.contest
        # A few early episodes can be luckier than any later average, so they hold no title.
        is_settled = len(returns) >= self._config.reward_window and trainee.has_fair_returns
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
