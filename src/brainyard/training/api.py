"""`brainyard.train`: from a target and settings to a finished run."""

import importlib
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from brainyard.config import resolve as run_settings
from brainyard.config.image_order import order_layer, order_of_run
from brainyard.config.layers import Layer, assignment_layer, layer_of
from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import RunConfig, TrainerConfig, learner_layer, seating_of
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.system.machine import parse_device
from brainyard.distributed.placement import Scale, Spreader
from brainyard.distributed.ray_pool import LOCAL
from brainyard.distributed.user_code import UserCode
from brainyard.engines.unity.side_channels import SideChannel
from brainyard.envs.game_vec_env import GameVecEnv
from brainyard.envs.targets import (
    Target,
    is_demo,
    is_instance,
    is_unity,
    make_env,
    set_parameters,
)
from brainyard.play.rivals import may_have_undeclared_teams
from brainyard.play.seating import Seating
from brainyard.runs.folder import RunFolder, choose_folder
from brainyard.runs.recorders.basic import Recorder
from brainyard.runs.recorders.notebook import NotebookRecorder, is_in_notebook
from brainyard.runs.recorders.terminal import TerminalRecorder
from brainyard.training.driven_scene import DrivenScene
from brainyard.training.eval_envs import open_eval_env, widen_confirmation
from brainyard.training.results import TrainResult
from brainyard.training.roster import Describe, Roster
from brainyard.training.stored_specs import readings_for
from brainyard.training.trainer import Trainer
from brainyard.training.warm_start.sources import find_source

if TYPE_CHECKING:
    from brainyard.engines.unity.env import UnityEnv

log = logging.getLogger("brainyard")


@dataclass(frozen=True)
class Launch:
    """What a run needs beside its settings."""

    folder: RunFolder
    results_dir: Path
    resume: bool
    force: bool
    recorders: Sequence[Recorder] = ()
    side_channels: Sequence[SideChannel] = ()
    scale: Scale = field(default_factory=Scale)
    device: str = "auto"


def train(
    target: Target | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None = None,
    run_id: str | None = None,
    results_dir: str | os.PathLike[str] = "results",
    resume: bool = False,
    force: bool = False,
    workers: int | None = None,
    ray: bool | str = False,
    device: str = "auto",
    float_images: str | None = None,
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
            workers=workers, ray=ray, device=device, float_images=float_images, overrides=overrides,
            recorders=recorders, progress=progress, **settings,
        )  # fmt: skip
        return trainer.train(**modes)


def prepare(
    stack: ExitStack,
    target: Target | os.PathLike[str],
    name: str | None = None,
    /,
    *,
    config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None = None,
    run_id: str | None = None,
    results_dir: str | os.PathLike[str] = "results",
    resume: bool = False,
    force: bool = False,
    workers: int | None = None,
    ray: bool | str = False,
    device: str = "auto",
    float_images: str | None = None,
    overrides: Sequence[str] = (),
    recorders: Sequence[Recorder] = (),
    progress: bool = True,
    **settings: Any,
) -> tuple[Trainer, dict[str, bool]]:
    """A trainer, and the arguments to start it with. Nothing is written yet; `stack` owns what was opened."""
    scale = Scale(workers, LOCAL if ray is True else ray or None)
    source, layer = gather_settings(target, config, settings, overrides)
    results = Path(results_dir).expanduser()
    folder = choose_folder(results, run_id, name or run_settings.run_name(source), reuse=resume or force)
    folder.check(resume=resume, force=force)
    if resume:
        stored = run_settings.stored_layer(folder, with_player=is_unity(source))
        if layer.values.get("initialize_from") not in (None, stored.values.get("initialize_from")):
            raise InputError(
                "--initialize-from starts a new run and --resume continues one. Give only one of them."
            )
        layer = run_settings.over_stored(stored, layer)
        layer = order_layer(layer, order_of_run(folder.path)).under(layer)
    if float_images:
        run_settings.checked_config(layer)
        if not (ordered := order_layer(layer, float_images)).values:
            raise InputError("--float-images is for Unity's images, and this run has none. Leave it out.")
        layer = layer.under(ordered)
    terminal = NotebookRecorder() if is_in_notebook() else TerminalRecorder()
    recorders = [*recorders, terminal] if progress else recorders
    launch = Launch(folder, results, resume, force, recorders, scale=scale, device=device)
    trainer = assemble(stack, source, layer, launch)
    if progress:
        stack.enter_context(terminal)
    return trainer, {"resume": resume, "force": force}


def gather_settings(
    target: Target | os.PathLike[str],
    config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None,
    settings: Mapping[str, Any],
    overrides: Sequence[str],
) -> tuple[Target, Layer]:
    """What to build the environment from, and all that was given, each over the one before."""
    source, from_target = run_settings.target_layer(target)
    layer = run_settings.overlaid(
        from_target,
        _config_layer(config, is_unity(source)),
        layer_of(settings),
        *map(assignment_layer, overrides),
    )
    if layer.values.get("target") not in (None, from_target.values.get("target")):
        log.warning(
            "Training on the target that was named, not on '%s' from the settings.", layer.values["target"]
        )
    layer.values["target"] = from_target.values.get("target")
    return source, layer


def assemble(
    stack: ExitStack, source: Target, layer: Layer, launch: Launch, describe: Describe | None = None
) -> Trainer:
    """Opens the environments, and builds a trainer from the finished settings."""
    run = run_settings.checked_config(layer)
    if is_demo(source) and (run.algo != "bc" or run.eval_interval):
        raise InputError(
            "A .demo file can only be cloned. To train or evaluate, name the environment, with --demos."
        )
    starts = [run.initialize_from, *(own.get("initialize_from") for own in run.behaviors.values())]
    for start in () if launch.resume else filter(None, starts):  # before anyone waits for a player
        find_source(str(start), launch.results_dir)
    for behavior in (None, *run.behaviors):
        _check_demos(learner_layer(layer, behavior).section("hyperparameters"))
    if (is_unity(source) or is_instance(source)) and not run.eval_target:
        layer = layer_of({"eval_interval": 0}).under(layer)
    launch.scale.check(source, run)
    parse_device(launch.device)
    seating = seating_of(layer)
    code = UserCode.before_building(source) if launch.scale.may_use_workers(source, run) else None
    local = stack.enter_context(ExitStack())
    if not is_unity(source):
        _start_jax(launch.device)
    env = whole = open_env(local, source, run, launch.folder.logs, launch.side_channels)
    if is_unity(source):  # a player takes seconds to start, and so does JAX
        cast("UnityEnv", env).launch()
        _start_jax(launch.device)
        importlib.import_module("brainyard.learners.ppo.learner")  # with the libraries of every learner
    if isinstance(env, DrivenScene):  # only the game's own loop can step it
        env = env.seated(seating)
    else:
        seating = seating if is_unity(source) else _with_teams(seating, source, run, env)
        readings = readings_for(env, run, launch.folder if launch.resume else None, launch.results_dir)
        env = (seating := replace(seating, readings=readings)).applied(env)
    layer = run_settings.over_defaults(layer, env)
    run = layer.build(RunConfig)
    if isinstance(env, GameVecEnv):
        env.opening_moves = run.opening_moves or 0
    if run.eval_target and not run.eval_interval:
        raise layer.error([(("eval_target",), "eval_interval is 0, so it would not be used. Leave one out.")])
    owner = stack if is_unity(run.eval_target) else local
    eval_env = open_eval_env(source, env, run, seating, launch.folder.logs, launch.side_channels, owner)
    bots = whole.specs.keys() - env.specs.keys()
    spreader = Spreader(stack, local, source, run, env, launch.scale, seating, code, eval_env is not None)
    resumed = launch.folder.stored_behaviors() if launch.resume else []
    roster = Roster(layer, spreader.env, launch.results_dir, resumed, bots, describe)
    trainer = Trainer(
        spreader.env, eval_env, roster, launch.recorders, roster.config, run_dir=launch.folder.path
    )
    trainer.spread_with(spreader)
    if trainer.eval_env and trainer.config.confirm_threshold:
        widen_confirmation(trainer, source, run, seating, local)
    return trainer


def _with_teams(seating: Seating, source: Target, run: RunConfig, env: Env) -> Seating:
    """From a copy that is thrown away, if there can be one, since a game may count its steps."""
    if may_have_undeclared_teams(env) and not is_instance(source):
        with suppress(InputError), ExitStack() as stack:
            copy = make_env(source, run.num_envs, run.env_args)
            if copy is not env:
                set_parameters(stack.enter_context(closing(copy)), run.parameters(final=False))
                return seating.with_teams_of(copy)
    return seating.with_teams_of(env)


def open_env(
    stack: ExitStack, source: Target, run: RunConfig, logs: Path | None, side_channels: Sequence[SideChannel]
) -> Env:
    """Without `logs` it is not for training, and has the parameters of the last lessons."""
    arguments = dict(run.env_args)
    if is_unity(source):
        arguments = {"seed": run.seed, "log_dir": logs, "side_channels": side_channels, **arguments}
    env = make_env(source, run.num_envs, arguments)
    if not is_instance(source):  # a live one is closed by its owner
        stack.enter_context(closing(env))
    set_parameters(env, run.parameters(final=logs is None))
    return env


def _start_jax(device: str) -> None:
    from brainyard.nets.devices import use_device

    use_device(device)


def _check_demos(layer: Layer) -> None:
    for key, value in layer.values.items():
        if isinstance(value, dict):
            _check_demos(layer.section(key))
        elif key == "demo_path" and value and not Path(str(value)).expanduser().exists():
            raise layer.error([((key,), f"there is no demonstration {value} in {Path.cwd()}.")])


def _config_layer(
    config: str | os.PathLike[str] | Mapping[str, Any] | TrainerConfig | None, with_player: bool
) -> Layer:
    if isinstance(config, TrainerConfig):
        return layer_of(config.model_dump(exclude_unset=True))
    if config is None or isinstance(config, Mapping):
        return layer_of(config or {})
    return read_config(Path(config).expanduser(), with_player=with_player)
