"""`brainyard tune`: from a target and a config to a better config."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from brainyard.config.launch import MAX_PROCESSES, Launch
from brainyard.config.layers import Layer, assignment_layer, dump_yaml, layer_of, overlaid
from brainyard.config.schema import RunConfig, learner_layer
from brainyard.config.sources import gather_settings
from brainyard.config.stored import with_words_of
from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.system.extras import import_extra
from brainyard.core.system.files import require_closed
from brainyard.core.system.log import log
from brainyard.core.system.machine import usable_cores
from brainyard.core.system.waiting import WaitingWrites
from brainyard.distributed.process_pool import ProcessPool
from brainyard.envs.target import Target
from brainyard.runs.folder import choose_folder, locked
from brainyard.tuning.space import check_space, default_space, is_set, read_space, with_values
from brainyard.tuning.state import Trial, TuningState
from brainyard.tuning.trial_worker import TrialWorker

DEFAULT_TRIALS, MAX_TRIALS = 20, 10_000
_DEFAULT_STEPS, _EPISODES = 300_000, 30
_SECONDS_PER_QUARTER = 24 * 3600.0
_ENDINGS = ("complete", "pruned", "failed")


@dataclass(frozen=True)
class TuneResult:
    """The winner of a search. `confirmed` has its score on each fresh seed, and `start` the first trial's."""

    config: Path
    trial: str
    values: Mapping[str, object]
    score: float
    confirmed: Sequence[float]
    mean: float
    start: float | None
    trials: Mapping[str, int]  # how many ended in each way


def tune(
    target: str,
    launch: Launch,
    settings: Mapping[str, object],
    config: Path | None,
    overrides: Sequence[str],
    space: Path | None,
    trials: int | None,
    parallel: int | None,
) -> TuneResult:
    """Searches for better values, confirms the winner on fresh seeds, and writes it as best.yaml."""
    import_extra("optuna", "tune")
    from brainyard.tuning.tuner import Tuner  # it needs Optuna

    found, layer = gather_settings(target, config, settings, overrides)
    most = 1 if found.is_external else MAX_PROCESSES  # players would share their ports
    for flag, value, limit in (("--trials", trials, MAX_TRIALS), ("--parallel", parallel, most)):
        if value is not None and not 1 <= value <= limit:
            raise InputError(f"{flag} must be from 1 to {limit:,} here, not {value}.")
    name, results = f"{found.name}-tune", launch.results
    folder = choose_folder(results, launch.run_id, name, reuse=launch.resume or launch.force).path
    path = folder / "tuning.json"
    _check_folder(path, resume=launch.resume, force=launch.force)
    fixed = overlaid(Layer(), *map(assignment_layer, overrides))
    state = _resumed(path, layer, space) if launch.resume else _planned(found, layer, fixed, space)
    state.n_trials = trials or state.n_trials
    group = replace(launch, run_id=folder.relative_to(results).as_posix(), resume=False, force=True)
    pool = ProcessPool(partial(TrialWorker, group), _SECONDS_PER_QUARTER)
    with locked(folder, "tuning"), closing(pool):
        if launch.force:
            _clear(folder)
        pool.grow(min(parallel or min(usable_cores(), most, 8), max(3, state.n_trials)))
        tuner = Tuner(state, path, pool, writes := WaitingWrites())
        tuner.search()
        if (winner := state.winner) is None:
            raise BrainyardError(f"No trial finished. The first failed with: {state.trials[0].error}")
        best = with_values(layer_of(state.settings), winner.values).values
        writes.write(folder / "best.yaml", dump_yaml(best))
        tuner.confirm(winner)
        writes.finish()
    return _result(state, winner, folder / "best.yaml")


def _planned(target: Target, layer: Layer, fixed: Layer, space_file: Path | None) -> TuningState:
    run = layer.build(RunConfig)
    behaviors = [learner_layer(layer, name) for name in run.behaviors or [None]]
    if run.model_dir or target.is_recording:
        raise InputError("tune needs an environment to score trials in, and no model_dir for them to share.")
    usual = "alphazero" if target.game(run.env_args) else "ppo"
    algos = {str(each.values.get("algo", usual)).lower() for each in behaviors}
    if len(algos) > 1:
        raise InputError(f"The behaviours use {' and '.join(sorted(algos))}. Tune one algorithm at a time.")
    defaults: dict[str, object] = {"algo": (algo := algos.pop())}
    if not (run.has_limit or run.has_behavior_limit or algo == "bc"):
        defaults["max_steps"] = _DEFAULT_STEPS
    if usual == "ppo" and run.eval_interval and (run.eval_target or not target.is_external):
        defaults["n_episodes_per_eval"] = _EPISODES
    limit = run.model_dump(include={"max_steps"}, exclude_none=True)
    layer = layer_of(defaults).under(layer).under(layer_of(limit))
    space = read_space(space_file) if space_file else default_space(algo)
    if not (space := {key: values for key, values in space.items() if not is_set(fixed, key)}):
        raise InputError("--set fixes every key of the search space, so there is nothing to tune.")
    check_space(space, layer)
    return TuningState(settings=layer.values, space=space, n_trials=DEFAULT_TRIALS)


def _resumed(path: Path, layer: Layer, space_file: Path | None) -> TuningState:
    state = TuningState.read(path)
    stored, space = layer_of(state.settings), read_space(space_file) if space_file else state.space
    layer = with_words_of(stored, layer)
    if stored.under(layer).values != stored.values or any(space.get(k) != v for k, v in state.space.items()):
        raise InputError(
            f"{path.parent} was begun with other settings, and its trials could not be compared with new "
            "ones. Change only --trials and --parallel, or start again with another --run-id."
        )
    return state


def _check_folder(path: Path, *, resume: bool, force: bool) -> None:
    if resume and force:
        raise InputError("--resume continues a search and --force replaces it. Give only one of them.")
    if resume and not path.is_file():
        raise InputError(f"There is no search to resume in {path.parent}. Leave out --resume.")
    if not path.is_file() and any(path.parent.glob("[!.]*")):
        raise InputError(f"{path.parent} holds something else. Choose another --run-id.")
    if path.is_file() and not (resume or force):
        raise InputError(
            f"{path.parent} holds a search. Add --resume or --force, or choose another --run-id."
        )


def _clear(folder: Path) -> None:
    trials = [old for old in folder.iterdir() if re.fullmatch(r"trial-\d+(-seed-\d+)?", old.name)]
    require_closed([folder / "best.yaml", *(path for old in trials for path in old.rglob("*"))])
    for old in trials:
        shutil.rmtree(old)
    (folder / "best.yaml").unlink(missing_ok=True)


def _result(state: TuningState, winner: Trial, config: Path) -> TuneResult:
    if failed := [each for each in state.confirmations if each.state == "failed"]:
        raise BrainyardError(f"The winner, in {config}, failed on a fresh seed: {failed[0].error}")
    confirmed, first = [each.scores[-1] for each in state.confirmations], state.trials[0]
    start = first.scores[-1] if first.state == "complete" else None
    if winner is not first and start is not None and fmean(confirmed) <= start:
        log.warning("On fresh seeds the winner is no better than the config as given. Try more --trials.")
    counts = {ending: sum(each.state == ending for each in state.trials) for ending in _ENDINGS}
    return TuneResult(
        config, winner.name, winner.values, winner.scores[-1], confirmed, fmean(confirmed), start, counts
    )
