"""From what a user gave to the one frozen config that a run is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from brainyard.config.defaults import defaults_for
from brainyard.config.image_order import order_layer
from brainyard.config.launch import Launch
from brainyard.config.layers import Layer, SomeSettings, is_bot, layer_of
from brainyard.config.schema import BehaviorConfig, RunConfig, learner_layer
from brainyard.config.sources import GivenConfig, gather_settings
from brainyard.config.stored import resumed_layer
from brainyard.config.targets import NamedTarget, find_target
from brainyard.core.errors import InputError
from brainyard.envs.target import Target
from brainyard.envs.vec_env import VecEnv
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import LearnerSettings, Situation
from brainyard.nets.settings import NetworkSettings
from brainyard.runs.folder import RunFolder, choose_folder

_MEMORY = {"memory_size": 128, "sequence_length": 32}  # for a game that says that it needs one


@dataclass(frozen=True)
class ResolvedConfig:
    """All that a run is built from. `layer` has the values of `run`, and where each was written."""

    target: Target
    eval_target: Target | None
    run: RunConfig
    layer: Layer
    launch: Launch
    folder: RunFolder

    @classmethod
    def of(
        cls,
        target: Target,
        layer: Layer,
        launch: Launch,
        folder: RunFolder,
        eval_target: Target | None = None,
    ) -> "ResolvedConfig":
        """Finds every mistake that can be found before the environment exists."""
        if (target.is_external or target.is_live) and not layer.values.get("eval_target"):
            layer = layer_of({"eval_interval": 0}).under(layer)
        run = checked_config(layer)
        if run.frame_stack > 1 and target.speaks_mlagents:
            problem = "Unity could not run such a model. Set Stacked Vectors or Observation Stacks there."
            raise layer.error([(("frame_stack",), problem)])
        if target.is_recording and (run.algo != "bc" or run.eval_interval):
            raise InputError(
                "A .demo file can only be cloned. To train or evaluate, name the environment, with --demos."
            )
        for behavior in (None, *run.behaviors):
            _check_demos(learner_layer(layer, behavior).section("hyperparameters"))
        if launch.asks_for_workers and target.no_workers_reason:
            raise InputError(f"{target.no_workers_reason} Leave --workers and --ray out.")
        if launch.ray and run.repeatable:
            raise InputError("Ray's actors come and go, so such a run is not repeatable. Use --workers.")
        eval_target = eval_target or (find_target(run.eval_target) if run.eval_target else None)
        target, eval_target = target.wrapped(run.wrappers), eval_target and eval_target.wrapped(run.wrappers)
        return cls(target, eval_target, run, layer, launch, folder)

    def behavior(self, name: str | None) -> BehaviorConfig:
        """One behaviour's settings, over those for all."""
        return learner_layer(self.layer, name).build(BehaviorConfig)

    def with_defaults_for(self, env: VecEnv) -> "ResolvedConfig":
        """The same, with the defaults that depend on the environment filled in."""
        self._check_against(env)
        layer = layer_of(defaults_for(self.run, self.layer, env)).under(self.layer)
        # Among rivals, a threshold would be for some other opponent.
        threshold = (
            None if len(env.teams()) > 1 and not env.capabilities.rules else env.capabilities.reward_threshold
        )
        run = layer.build(RunConfig)
        if not self.run.has_limit and run.max_steps:  # a default limit leaves the game's threshold in force
            run = run.with_threshold(threshold)
        run = run.with_default_limits(threshold)
        if run.eval_target and not run.eval_interval:
            raise layer.error(
                [(("eval_target",), "eval_interval is 0, so it would not be used. Leave one out.")]
            )
        return replace(self, run=run, layer=layer)

    def _check_against(self, env: VecEnv) -> None:
        run, rules = self.run, env.capabilities.rules
        if run.opening_moves is not None and not rules:
            raise self.layer.error([(("opening_moves",), "only a board game has them. Leave it out.")])
        if run.baselines and len(env.teams()) < 2 and not env.capabilities.may_add_behaviors:
            raise self.layer.error(
                [(("baselines",), "only a game of several players has them. Leave it out.")]
            )
        if rules and any(self.behavior(name).self_play for name in (None, *run.behaviors)):
            raise InputError("A board game is always played against itself. Leave self_play out.")
        if rules and run.frame_stack > 1:
            reason = (
                "use network_settings.memory" if rules.has_secrets else "a board game shows all that matters"
            )
            raise self.layer.error([(("frame_stack",), f"{reason}. Leave it out.")])
        if rules and run.eval_target:
            raise InputError("A board game is evaluated on itself. Leave eval_target out.")


def resolve_config(
    named: NamedTarget,
    launch: Launch,
    config: GivenConfig = None,
    settings: Mapping[str, object] | None = None,
    overrides: Sequence[str] = (),
    float_images: str | None = None,
) -> ResolvedConfig:
    """The arguments are those of `train`. Nothing is opened or written."""
    target, layer = gather_settings(named, config, settings, overrides)
    folder = choose_folder(launch.results, launch.run_id, target.name, reuse=launch.resume or launch.force)
    folder.check(resume=launch.resume, force=launch.force)
    if launch.resume:
        layer = resumed_layer(folder, layer, target)
    resolved = ResolvedConfig.of(target, layer, launch, folder)
    if not float_images:
        return resolved
    if not (ordered := order_layer(layer, float_images)).values:
        raise InputError("--float-images is for Unity's images, and this run has none. Leave it out.")
    return ResolvedConfig.of(target, layer.under(ordered), launch, folder)


class LearnerChoice(NamedTuple):
    algo: str
    hyperparameters: LearnerSettings
    network_settings: NetworkSettings


def choose_learner(
    layer: Layer,
    behavior: str | None,
    situation: Situation | None = None,
    network: Mapping[str, object] | None = None,
    discount: float | None = None,
) -> LearnerChoice:
    """A behaviour's checked settings.

    The situation fills the gaps, as do the `network` it starts from and the environment's `discount`.
    """
    own = learner_layer(layer, behavior)
    algo = own.build(BehaviorConfig).algo
    section, network_section = own.section("hyperparameters"), own.section("network_settings")
    if discount is not None and "gamma" in ALGORITHMS[algo].settings.model_fields:
        section = layer_of({"gamma": discount}, "The environment's discount, as").under(section)
    hyperparameters = section.build(ALGORITHMS[algo].settings)
    network_settings = network_section.build(NetworkSettings).with_defaults(**(network or {}))
    if situation:
        if situation.needs_memory and hyperparameters.can_remember:
            network_settings = network_settings.with_defaults(memory=_MEMORY)
        situation = replace(situation, has_memory=network_settings.memory is not None)
        with section.naming_places():
            hyperparameters = hyperparameters.fitted(situation)
        with network_section.naming_places():
            network_settings = hyperparameters.fitted_network(network_settings, situation)
        # Every key now counts as given, so a learner that fits them again, knowing less, changes none.
        hyperparameters, network_settings = _all_given(hyperparameters), _all_given(network_settings)
    return LearnerChoice(algo, hyperparameters, network_settings)


def _all_given(settings: SomeSettings) -> SomeSettings:
    return settings.replace(**settings.model_dump())


def checked_config(layer: Layer) -> RunConfig:
    """The run's settings. A learner's are checked too, unless the environment has yet to choose it."""
    config = layer.build(RunConfig)
    for behavior in (None, *config.behaviors):
        own = learner_layer(layer, behavior)
        own.section("network_settings").build(NetworkSettings)
        if own.build(BehaviorConfig).model_fields_set >= {"algo"} and not is_bot(own.values):
            choose_learner(layer, behavior)
    return config


def _check_demos(layer: Layer) -> None:
    for key, value in layer.values.items():
        if isinstance(value, dict):
            _check_demos(layer.section(key))
        elif key == "demo_path" and value and not Path(str(value)).expanduser().exists():
            raise layer.error([((key,), f"there is no demonstration {value} in {Path.cwd()}.")])
