"""Optuna's part: proposing values, and saying when a trial is not worth finishing."""

import warnings
from typing import Any

from brainyard.core.seeds import derive_seed
from brainyard.core.system.extras import import_extra
from brainyard.tuning.ledger import Ledger, Trial
from brainyard.tuning.space import Choices, Range

_RANDOM_TRIALS, _TRIALS_BEFORE_PRUNING = 6, 3


class Study:
    """The ledger is the only record. Each question is put to a fresh Optuna study made from it."""

    def __init__(self, ledger: Ledger, seed: int) -> None:
        self._optuna, self._ledger, self._seed = import_extra("optuna", "tune"), ledger, seed
        self._distributions = {key: self._distribution(values) for key, values in ledger.space.items()}
        self._optuna.logging.set_verbosity(self._optuna.logging.WARNING)

    def propose(self) -> dict[str, Any]:
        return dict(self._study().ask(self._distributions).params)

    def should_prune(self, trial: Trial) -> bool:
        """From half-way on, if it is behind the median of the complete trials at that point."""
        pruner = self._optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=1)
        return bool(trial.values and pruner.prune(self._study(), self._frozen(trial)))

    def _study(self) -> Any:
        optuna, trials = self._optuna, self._ledger.trials
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # some releases call constant_liar experimental
            sampler = optuna.samplers.TPESampler(
                seed=derive_seed(self._seed, "tuning", len(trials)),
                n_startup_trials=_RANDOM_TRIALS,
                constant_liar=True,  # so that parallel trials differ
            )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(self._frozen(trial) for trial in trials if trial.values)
        return study

    def _frozen(self, trial: Trial) -> Any:
        state = {"unfinished": "RUNNING", "failed": "FAIL"}.get(trial.state, trial.state.upper())
        return self._optuna.trial.create_trial(
            state=self._optuna.trial.TrialState[state],
            value=trial.scores[-1] if trial.state == "complete" else None,
            params=trial.values,
            distributions=self._distributions if trial.values else {},
            intermediate_values=dict(enumerate(trial.scores)),
        )

    def _distribution(self, values: Range | Choices) -> Any:
        kinds = self._optuna.distributions
        if isinstance(values, Choices):
            return kinds.CategoricalDistribution(values.choices)
        is_whole = isinstance(values.low, int) and isinstance(values.high, int)
        kind = kinds.IntDistribution if is_whole else kinds.FloatDistribution
        return kind(values.low, values.high, log=values.log)
