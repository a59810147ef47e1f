"""The two ways to train: `train` from a target and settings, and `Trainer` from parts made by hand."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from brainyard.config.launch import Launch
from brainyard.config.resolve import resolve_config
from brainyard.config.schema import TrainerConfig
from brainyard.config.sources import GivenConfig
from brainyard.config.targets import NamedTarget
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.system.collecting import seldom_collecting
from brainyard.envs.source_files import files_behind
from brainyard.envs.user_env import as_vec_env
from brainyard.learners.protocol import Learner
from brainyard.runs.folder import RunFolder
from brainyard.runs.origin import origin_of
from brainyard.runs.recorders.basic import Recorder
from brainyard.training.behavior import RunContext
from brainyard.training.build import build_scheduler, build_trainer
from brainyard.training.curriculum import Curriculum
from brainyard.training.environments import local_evaluation
from brainyard.training.learner_factory import GivenLearners
from brainyard.training.results import TrainResult
from brainyard.training.trainer import TrainingLoop


def train(
    target: NamedTarget,
    *,
    config: GivenConfig = None,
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
    launch = Launch(run_id, results_dir, resume, force, workers, ray, device)
    resolved = resolve_config(target, launch, config, settings, overrides, float_images)
    with seldom_collecting(), ExitStack() as stack:
        return build_trainer(resolved, stack, recorders, progress=progress).train(resume=resume, force=force)


class Trainer(TrainingLoop):
    """Trains learners that were made by hand, and keeps each behaviour's best model.

    `learner` is one learner, or one per behaviour name. With `eval_env=None`, models are evaluated in `env`.
    The caller closes the environments.
    """

    def __init__(
        self,
        env: Env,
        eval_env: Env | None,
        learner: Learner | Mapping[str, Learner],
        recorders: Sequence[Recorder] = (),
        config: TrainerConfig | None = None,
        *,
        run_dir: str | os.PathLike[str],
    ) -> None:
        if not isinstance(env, Env) or not isinstance(eval_env, Env | None):
            raise InputError("The trainer needs brainyard.Env objects. Wrap others with brainyard.make_env.")
        self.env, self.eval_env, training = env, eval_env, as_vec_env(env)
        config = (config or TrainerConfig()).with_default_limits(training.capabilities.reward_threshold)
        config = config.with_defaults(eval_interval=0) if eval_env is None else config
        second = None if eval_env is None else as_vec_env(eval_env)
        origin = origin_of(files_behind(env), can_repeat=False)
        context = RunContext(config, RunFolder(Path(run_dir)), Curriculum({}, config.seed), origin)
        evaluation = local_evaluation(training, second, config.eval_max_steps)
        learners = GivenLearners(learner, list(env.specs), config)
        scheduler = build_scheduler(context, training, evaluation)
        super().__init__(context, training, learners, scheduler, recorders)
