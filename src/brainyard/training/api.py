"""`brainyard.train`: from a target and settings to a finished run."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.seeds import derive_seed
from brainyard.envs.game_copies import GameCopies
from brainyard.envs.targets import Target, is_instance, make_env, make_eval_env, rules_in, set_parameters
from brainyard.learners.protocol import Learner
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import Situation
from brainyard.runs.folder import choose_folder
from brainyard.runs.recorders import Recorder
from brainyard.runs.terminal import TerminalRecorder
from brainyard.training import run_settings
from brainyard.training.config import RunConfig, TrainerConfig, check_behavior_names
from brainyard.training.config_files import Layer, assignment_layer, layer_of, read_layer
from brainyard.training.results import TrainResult
from brainyard.training.trainer import Trainer
from brainyard.training.warm_start import find_weights

log = logging.getLogger("brainyard")


def train(
    target: Target | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None = None,
    run_id: str | None = None,
    results_dir: str | os.PathLike[str] = "results",
    resume: bool = False,
    force: bool = False,
    workers: int = 0,
    overrides: Sequence[str] = (),
    recorders: Sequence[Recorder] = (),
    progress: bool = True,
    **settings: Any,
) -> TrainResult:
    """Train on a target and keep the best model.

    `settings` are config keys, such as `max_steps=50_000` or `hyperparameters={"gamma": 0.9}`. They
    beat `config`, and `overrides` (`"KEY=VALUE"`, as for `--set`) beat both.
    """
    with ExitStack() as stack:
        trainer, modes = prepare(
            stack, target, config=config, run_id=run_id, results_dir=results_dir, resume=resume, force=force,
            workers=workers, overrides=overrides, recorders=recorders, progress=progress, **settings,
        )  # fmt: skip
        return trainer.train(**modes)


def prepare(
    stack: ExitStack,
    target: Target | os.PathLike[str],
    name: str | None = None,
    can_evaluate: bool = True,
    /,
    *,
    config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None = None,
    run_id: str | None = None,
    results_dir: str | os.PathLike[str] = "results",
    resume: bool = False,
    force: bool = False,
    workers: int = 0,
    overrides: Sequence[str] = (),
    recorders: Sequence[Recorder] = (),
    progress: bool = True,
    **settings: Any,
) -> tuple[Trainer, dict[str, bool]]:
    """A trainer, and the arguments to start it with. Nothing is written yet; `stack` owns what was opened."""
    if workers not in (0, 1):
        raise InputError(
            f"--workers {workers}: environments run in the training process only. Use --num-envs."
        )
    source, from_target = run_settings.target_layer(target)
    layer = run_settings.overlaid(
        from_target, _config_layer(config), layer_of(settings), *map(assignment_layer, overrides)
    )
    if layer.values.get("target") not in (None, from_target.values.get("target")):
        log.warning(
            "Training on the target that was named, not on '%s' from the settings.", layer.values["target"]
        )
    layer.values["target"] = from_target.values.get("target")
    results = Path(results_dir).expanduser()
    folder = choose_folder(results, run_id, name or run_settings.run_name(source), reuse=resume or force)
    folder.check(resume=resume, force=force)
    if resume:
        stored = read_layer(folder.configuration)
        if layer.values.get("initialize_from") not in (None, stored.values.get("initialize_from")):
            raise InputError(
                "--initialize-from starts a new run and --resume continues one. Give only one of them."
            )
        layer = run_settings.over_stored(stored, layer)
    run = run_settings.checked_config(layer)
    if not can_evaluate:
        if layer.values.get("eval_interval"):
            raise layer.error(
                [(("eval_interval",), "a game's own loop has no second environment. Leave it out.")]
            )
        layer = layer.under(layer_of({"eval_interval": 0}))

    env = make_env(source, run.num_envs, run.env_args)
    if not is_instance(source):  # a live one is closed by its owner
        stack.enter_context(closing(env))
    layer = run_settings.over_defaults(layer, rules_in(env))
    run = layer.build(RunConfig)
    if isinstance(env, GameCopies):
        env.opening_moves = run.opening_moves or 0
    eval_env = _open_eval_env(source, env, run, stack) if run.eval_interval else None
    for each in filter(None, (env, eval_env)):
        set_parameters(each, run.environment_parameters)
    # A run that was killed before its first checkpoint starts over, from the same weights.
    is_warm = bool(run.initialize_from) and not (resume and folder.stored_behaviors())
    run, learners = _create_learners(layer, run, env, results if is_warm else None)
    if progress:
        recorders = [*recorders, stack.enter_context(TerminalRecorder())]
    trainer = Trainer(env, eval_env, learners, recorders, run, run_dir=folder.path)
    return trainer, {"resume": resume, "force": force, "evaluate_first": is_warm}


def _config_layer(config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None) -> Layer:
    if isinstance(config, TrainerConfig):
        return layer_of(config.model_dump(exclude_unset=True))
    if config is None or isinstance(config, Mapping):
        return layer_of(config or {})
    return read_layer(Path(config))


def _open_eval_env(source: Target, env: Env, run: RunConfig, stack: ExitStack) -> Env | None:
    if rules := rules_in(env):  # they hold no state, so they need checking and compiling only once
        return GameCopies(rules, min(run.n_episodes_per_eval, 1024))
    if is_instance(source):
        log.warning(
            "One live environment leaves none to evaluate on, so the training reward picks the best "
            "model. Pass a class or function that makes the environment."
        )
        return None
    return stack.enter_context(closing(make_eval_env(source, run.n_episodes_per_eval, run.env_args)))


def _create_learners(
    layer: Layer, run: RunConfig, env: Env, warm_start_dir: Path | None
) -> tuple[RunConfig, dict[str, Learner]]:
    specs = dict(env.specs)
    check_behavior_names(layer, list(specs))
    weights = (
        find_weights(run.initialize_from, warm_start_dir, specs)
        if run.initialize_from and warm_start_dir
        else {}
    )
    if (discount := getattr(env, "discount", None)) is not None:
        layer = layer_of({"hyperparameters": {"gamma": discount}}).under(layer)
    algos = {state.values.get("algo") for state in weights.values()} & ALGORITHMS.keys()
    default_algo = algos.pop() if len(algos) == 1 else "alphazero" if rules_in(env) else "ppo"
    layer = layer_of({"algo": default_algo}).under(layer)
    networks = {name: state.values.get("network") for name, state in weights.items()}
    counts = getattr(env, "agent_counts", {})
    situations = {name: Situation(spec, counts.get(name, 1), rules_in(env)) for name, spec in specs.items()}
    choices = {
        name: run_settings.choose_learner(layer, name, situations[name], networks.get(name)) for name in specs
    }
    learners = {}
    for name, choice in choices.items():
        seed = derive_seed(run.seed, "learner", name)
        learners[name] = ALGORITHMS[choice.algo].create(
            situations[name], choice.hyperparameters, choice.network_settings, seed
        )
        if name in weights:
            learners[name].restore(weights[name], weights_only=True)
    run = run.replace(num_envs=getattr(env, "num_envs", run.num_envs))
    return run_settings.with_choices(run, choices), learners
