"""Where a trainer gets each behaviour's learner: from the config, or from the user's own hand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from brainyard.config.algorithms import Choice, default_algorithm, situation_of
from brainyard.config.layers import dump_yaml, layer_of
from brainyard.config.parameters import completion_criteria
from brainyard.config.resolve import LearnerChoice, ResolvedConfig, choose_learner
from brainyard.config.schema import (
    OTHER_BEHAVIORS,
    LearnerConfig,
    TrainerConfig,
    check_behavior_names,
    learner_layer,
)
from brainyard.core.errors import EnvError, InputError, did_you_mean
from brainyard.core.seeds import derive_seed
from brainyard.envs.vec_env import VecEnv
from brainyard.learners.protocol import Learner
from brainyard.learners.registry import ALGORITHMS
from brainyard.learners.settings import SAME_POLICY
from brainyard.nets.settings import stored_network
from brainyard.training.behavior import BehaviorPlan
from brainyard.training.warm_start.sources import WarmStarts

# Gives the text of configuration.yaml in another form, for the behaviours so far.
Describe = Callable[[Sequence[str]], bytes]
_NO_TARGET = b"# This config cannot repeat the run alone, since its game was a lambda or an object.\n"


class Learners(ABC):
    @abstractmethod
    def plan(self, name: str) -> BehaviorPlan:
        """Called once for each behaviour, when it first appears."""

    @abstractmethod
    def configuration(self) -> bytes:
        """The text of configuration.yaml."""

    def starts_from(self, folder: Path) -> bool:
        """Whether any learner's first weights lie in this folder."""
        return False

    def absent(self) -> Collection[str]:
        """The behaviours that were expected, and have not appeared."""
        return ()


class GivenLearners(Learners):
    def __init__(
        self, given: Learner | Mapping[str, Learner], names: Sequence[str], config: TrainerConfig
    ) -> None:
        self._learners = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names[:1], given)
        self._config = config
        if not self._learners or self._learners.keys() != set(names):
            raise InputError(f"Give one learner for each behaviour, by name: {names}.")

    def plan(self, name: str) -> BehaviorPlan:
        if name not in self._learners:
            raise EnvError(f"Behaviour '{name}' appeared, and has no learner. brainyard.train would add one.")
        return BehaviorPlan(self._learners[name])

    def configuration(self) -> bytes:
        return dump_yaml(self._config.model_dump())


class LearnerFactory(Learners):
    """Makes learners as the config says. `bots` are the environment's behaviours that do not learn."""

    def __init__(
        self,
        config: ResolvedConfig,
        env: VecEnv,
        bots: Collection[str],
        starts: WarmStarts,
        describe: Describe | None,
        announce: Callable[[str], None],
    ) -> None:
        self._config, self._env, self._bots = config, env, bots
        self._starts, self._describe, self._announce = starts, describe, announce
        self._written: dict[str, dict[str, object]] = {}  # each learner's settings, with every default
        self._may_add = env.capabilities.may_add_behaviors
        if not self._may_add:
            check_behavior_names(config.layer, [*env.specs, *bots])
        self._check_lessons()
        starts.match(list(env.specs), may_add=self._may_add)

    def plan(self, name: str) -> BehaviorPlan:
        self._require_named(name)
        env, layer, own = self._env, self._config.layer, self._config.behavior(name)
        weights = self._starts.weights_for(name)
        situation, stored = situation_of(env, name, layer), weights.state.values if weights else {}
        choice = default_algorithm(situation, name, layer)
        if stored.get("algo") in ALGORITHMS and stored["algo"] != "bc":
            choice = Choice(stored["algo"], "its first weights are from that")
        elif weights:
            choice = choice if choice.algo in SAME_POLICY else Choice("ppo", "")
        if "algo" in own.model_fields_set:
            choice = Choice(own.algo, "")
        defaults: dict[str, object] = {"algo": choice.algo}
        if stored and "layer_norm" not in stored["network"]:  # an earlier release's, in its units
            defaults["hyperparameters"] = ALGORITHMS[choice.algo].settings.plain
        # A file must never choose code to run, so a user's encoders have to be named again.
        network = {key: x for key, x in stored_network(stored).items() if key != "encoders"} if stored else {}
        discount = env.capabilities.discount
        algo, settings, net = chosen = choose_learner(
            layer_of(defaults).under(layer), name, situation, network, discount
        )
        self._announce(_in_words(name, chosen, choice.reason))
        seed = derive_seed(self._config.run.seed, "learner", name)
        learner = ALGORITHMS[algo].create(situation, settings, net, seed)
        if weights:
            weights.load_into(learner, situation.spec)
        self_play = own.self_play and own.self_play.fitted(situation.agents)
        self._written[name] = {
            **learner_layer(layer, name).values,
            "algo": algo,
            "hyperparameters": settings.model_dump(),
            "network_settings": net.model_dump(),
            "self_play": self_play and self_play.model_dump(),
        }
        return BehaviorPlan(learner, own, weights, self_play)

    def configuration(self) -> bytes:
        """With every default written out, so that it repeats the run in any later release."""
        if self._describe:
            return self._describe(list(self._written))
        run = self._config.run
        run = run.replace(num_envs=self._env.capabilities.num_envs or run.num_envs)
        first, *others = self._written.values()
        if not (others or self._may_add or self._bots or first.keys() - LearnerConfig.model_fields.keys()):
            run = run.replace(**first, behaviors={})
        else:
            run = run.replace(behaviors={**run.behaviors, **self._written})
        # With `algo` first, no beginning of the file looks like a whole `TrainerConfig`.
        return _NO_TARGET * (run.target is None) + dump_yaml({"algo": run.algo, **run.model_dump()})

    def starts_from(self, folder: Path) -> bool:
        return self._starts.lie_in(folder)

    def absent(self) -> Collection[str]:
        return self._config.run.behaviors.keys() - {*self._written, *self._bots, OTHER_BEHAVIORS}

    def _check_lessons(self) -> None:
        run = self._config.run
        known = [*self._env.specs, *run.behaviors]
        for criteria in completion_criteria(run.environment_parameters):
            name = criteria.behavior
            if name not in known and not (self._may_add and OTHER_BEHAVIORS in known):
                hint = did_you_mean(name, known) or f" There is {', '.join(self._env.specs)}."
                raise InputError(f"A lesson waits for {name!r}, which is no behaviour.{hint}")
            if criteria.measure == "elo" and not self._config.behavior(name).self_play:
                raise InputError(f"A lesson waits for the Elo of {name!r}, which needs self_play.")

    def _require_named(self, name: str) -> None:
        named = self._config.run.behaviors
        if self._config.run.only_named_behaviors and name not in named:
            hint = did_you_mean(name, named).replace("Did you mean", "Is it the one called")
            hint = hint or f" It has {', '.join(map(repr, named)) or 'none'}."
            raise InputError(
                f"The config has no entry for the behaviour {name!r}.{hint} Add it under 'behaviors', or "
                "add default_settings."
            )


def _in_words(behavior: str, chosen: LearnerChoice, reason: str) -> str:
    """The main settings in a line."""
    network, values = chosen.network_settings, chosen.hyperparameters.model_dump()
    parts = [f"layers {'-'.join(map(str, network.layer_sizes))}", *(["memory"] if network.memory else [])]
    parts += [f"{key} {values[key]:g}" for key in ("gamma", "learning_rate", "batch_size") if key in values]
    since = f", since {reason}" if reason else ""
    return f"{behavior} learns by {chosen.algo}{since}: {', '.join(parts)}. configuration.yaml has the rest."
