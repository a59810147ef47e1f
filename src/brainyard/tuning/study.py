"""Optuna's part: proposing values, and saying when a trial is not worth finishing.

The state is the only record. Each question is put to a fresh Optuna study made from it.
"""

import warnings

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from brainyard.core.seeds import derive_seed
from brainyard.tuning.space import Choices, Range
from brainyard.tuning.state import Trial, TuningState

_RANDOM_TRIALS, _TRIALS_BEFORE_PRUNING = 6, 3


def propose(state: TuningState) -> dict[str, object]:
    """The values for the next trial."""
    return _study(state).ask(_distributions(state)).params


def should_prune(state: TuningState, trial: Trial) -> bool:
    """Whether a trial, from half-way on, is behind the median of the complete ones at that point."""
    pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=1)
    return bool(trial.values and pruner.prune(_study(state), _frozen(trial, _distributions(state))))


def _study(state: TuningState) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some releases call constant_liar experimental
        sampler = optuna.samplers.TPESampler(
            seed=derive_seed(state.seed, "tuning", len(state.trials)),
            n_startup_trials=_RANDOM_TRIALS,
            constant_liar=True,  # so that parallel trials differ
        )
    study, distributions = optuna.create_study(direction="maximize", sampler=sampler), _distributions(state)
    study.add_trials(_frozen(trial, distributions) for trial in state.trials if trial.values)
    return study


def _frozen(trial: Trial, distributions: dict[str, BaseDistribution]) -> optuna.trial.FrozenTrial:
    name = {"unfinished": "RUNNING", "failed": "FAIL"}.get(trial.state, trial.state.upper())
    return optuna.trial.create_trial(
        state=optuna.trial.TrialState[name],
        value=trial.scores[-1] if trial.state == "complete" else None,
        params=trial.values,
        distributions=distributions,
        intermediate_values=dict(enumerate(trial.scores)),
    )


def _distributions(state: TuningState) -> dict[str, BaseDistribution]:
    return {key: _distribution(values) for key, values in state.space.items()}


def _distribution(values: Range | Choices) -> BaseDistribution:
    if isinstance(values, Choices):
        return CategoricalDistribution(values.choices)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)
