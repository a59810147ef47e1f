"""Each behaviour's settings and learner, made when the behaviour first appears."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from brainyard.config import resolve as run_settings
from brainyard.config.layers import Layer, dump_yaml, layer_of
from brainyard.config.schema import (
    OTHER_BEHAVIORS,
    BehaviorConfig,
    LearnerConfig,
    Pace,
    RunConfig,
    SelfPlaySettings,
    check_behavior_names,
    learner_layer,
)
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import Env
from brainyard.core.seeds import derive_seed
from brainyard.core.system.files import safe_name
from brainyard.envs.targets import rules_in
from brainyard.learners.protocol import Learner
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import Situation
from brainyard.training.curriculum import Curriculum
from brainyard.training.warm_start.sources import WarmStart, Weights

log = logging.getLogger("brainyard")

# The text of configuration.yaml, given the behaviours so far.
Describe = Callable[[Sequence[str]], bytes]


@dataclass(frozen=True)
class Recruit:
    learner: Learner
    pace: Pace
    warm_start: Weights | None = None
    self_play: SelfPlaySettings | None = None


class Roster:
    """`resumed` names the behaviours that have a checkpoint, and `bots` those that do not learn."""

    def __init__(
        self,
        layer: Layer,
        env: Env,
        results_dir: Path,
        resumed: Sequence[str],
        bots: Collection[str] = (),
        describe: Describe | None = None,
    ) -> None:
        self._layer, self.env, self._results_dir, self._resumed = layer, env, results_dir, resumed
        self._describe, self._bots = describe, set(bots)
        self._discount: float | None = getattr(env, "discount", None)
        self._is_open = getattr(env, "may_add_behaviors", False)
        run = layer.build(RunConfig)
        self.config = run.replace(num_envs=getattr(env, "num_envs", run.num_envs))
        self._choices: dict[str, run_settings.LearnerChoice] = {}
        self._self_play: dict[str, SelfPlaySettings | None] = {}
        source = None if resumed else run.initialize_from
        self._start = WarmStart(source, results_dir) if source else None
        own_sources = {each.get("initialize_from") for each in run.behaviors.values()} - {None}
        self._own_starts = {
            each: WarmStart(str(each), results_dir) for each in ([] if resumed else own_sources)
        }
        first = list(env.specs)
        if not self._is_open:
            check_behavior_names(layer, [*first, *bots])
        self.course = Curriculum(run.environment_parameters, run.seed)
        for criteria in self.course.all_criteria:
            known = [*first, *run.behaviors]
            if criteria.behavior not in known and not (self._is_open and OTHER_BEHAVIORS in known):
                hint = did_you_mean(criteria.behavior, known) or f" There is {', '.join(first)}."
                raise InputError(f"A lesson waits for {criteria.behavior!r}, which is no behaviour.{hint}")
            if (
                criteria.measure == "elo"
                and not learner_layer(layer, criteria.behavior).build(BehaviorConfig).self_play
            ):
                raise InputError(
                    f"A lesson waits for the Elo of {criteria.behavior!r}, which needs self_play."
                )
        if self._start:
            self._start.match(first, may_add=self._is_open, expected=run.behaviors)

    def recruit(self, name: str) -> Recruit:
        self._require_named(name)
        own = learner_layer(self._layer, name).build(BehaviorConfig)
        weights = None if safe_name(name) in self._resumed else self._weights(name, own)
        rules, stored = rules_in(self.env), weights.state.values if weights else {}
        is_reusable = stored.get("algo") in ALGORITHMS and stored["algo"] != "bc"
        algo = stored["algo"] if is_reusable else "alphazero" if rules else "ppo"
        agents = getattr(self.env, "agent_counts", {}).get(name, 1)
        situation = Situation(self.env.specs[name], agents, rules, has_rivals=own.self_play is not None)
        # A file must never choose code to run, so a user's encoders have to be named again.
        network = {key: value for key, value in stored.get("network", {}).items() if key != "encoders"}
        choice = self._choices[name] = run_settings.choose_learner(
            layer_of({"algo": algo}).under(self._layer), name, situation, network, self._discount
        )
        seed = derive_seed(self.config.seed, "learner", name)
        learner = ALGORITHMS[choice.algo].create(
            situation, choice.hyperparameters, choice.network_settings, seed
        )
        if weights:
            weights.load_into(learner, situation.spec)
        self_play = self._self_play[name] = own.self_play and own.self_play.fitted(agents)
        return Recruit(learner, own, weights, self_play)

    def configuration(self, limits: Mapping[str, object]) -> bytes:
        """With every default written out, so that it repeats the run in any later release."""
        if self._describe:
            return self._describe(list(self._choices))
        config = self.config.replace(**limits)
        sections = {
            name: {
                **learner_layer(self._layer, name).values,
                **choice.to_dict(),
                "self_play": (own := self._self_play[name]) and own.model_dump(),
            }
            for name, choice in self._choices.items()
        }
        first, *others = sections.values()
        if not (others or self._is_open or self._bots or first.keys() - LearnerConfig.model_fields.keys()):
            return dump_yaml(config.replace(**first, behaviors={}).model_dump())
        return dump_yaml(config.replace(behaviors={**config.behaviors, **sections}).model_dump())

    def starts_from(self, folder: Path) -> bool:
        return any(start and start.lies_in(folder) for start in (self._start, *self._own_starts.values()))

    def warn_of_absent(self) -> None:
        if absent := self.config.behaviors.keys() - {*self._choices, *self._bots, OTHER_BEHAVIORS}:
            log.warning("No agent of the behaviour %s appeared.", " or ".join(map(repr, sorted(absent))))

    def _require_named(self, name: str) -> None:
        if self.config.only_named_behaviors and name not in self.config.behaviors:
            hint = did_you_mean(name, self.config.behaviors).replace("Did you mean", "Is it the one called")
            hint = hint or f" It has {', '.join(map(repr, self.config.behaviors)) or 'none'}."
            raise InputError(
                f"The config has no entry for the behaviour {name!r}.{hint} Add it under 'behaviors', or "
                "add default_settings."
            )

    def _weights(self, name: str, own: BehaviorConfig) -> Weights | None:
        start = self._start
        if own.initialize_from:
            start = self._own_starts.get(own.initialize_from) or WarmStart(
                own.initialize_from, self._results_dir
            )
            start.match([name], may_add=False)
        return start.weights_for(name) if start else None
