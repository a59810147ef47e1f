"""Rewards that a learner makes for itself. Each has its own network, and its own value in the critic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.learners.common.minibatches import Minibatches, outputs_of
from brainyard.learners.common.optim import TrainState
from brainyard.learners.imitation.demonstrations import Demonstrations, one_hot
from brainyard.learners.rewards import networks
from brainyard.learners.rewards.settings import (
    GAILSettings,
    NoveltySettings,
    SignalledSettings,
    SignalSettings,
)
from brainyard.nets.body import Body
from brainyard.nets.normalizer import Inputs, initial_moments, updated_moments
from brainyard.nets.weights import named_arrays, with_arrays

Arrays = dict[str, NDArray[Any]]
_MAX_GRAD_NORM = 100.0
_SCALE_MEMORY = 0.9
# VAIL's limit on the information in the code, and how fast its weight adapts (arXiv:1810.00821).
_INFORMATION_LIMIT, _BOTTLENECK_RATE = 0.5, 5e-4


@dataclass(frozen=True)
class Transitions:
    """`now` and `then` are rows of `observations`. `actions` has the continuous, then one-hot choices."""

    observations: list[NDArray[Any]]
    now: NDArray[np.intp]
    then: NDArray[np.intp]
    actions: NDArray[np.float32]
    ends: NDArray[np.bool_]


class Signal:
    # The end of an episode does not end what there is to discover.
    outlives_episodes = True

    def __init__(
        self, name: str, settings: SignalSettings, spec: BehaviorSpec, network: Any, batches: Minibatches
    ) -> None:
        self.name, self.settings, self._batches = name, settings, batches
        self._trainable = TrainState.start(network)
        self._observed = initial_moments(spec.observations, settings.network_settings)
        self._fixed: Any = {"scale": np.zeros(())}  # what gradients do not change

    def rewards(self, seen: Transitions) -> NDArray[np.float64]:
        raise NotImplementedError

    def learn(self, seen: Transitions) -> dict[str, float]:
        raise NotImplementedError

    def _outputs(
        self, function: Any, seen: Transitions, sources: Any, batch: Any, network: Any = None
    ) -> Any:
        network = network or self._trainable.network
        return outputs_of(function, network, Inputs.of(self._observed), seen.observations, sources, batch)

    def _descend(
        self, loss: Any, observations: Any, sources: Any, batch: Any, coefficients: Any = None
    ) -> dict[str, float]:
        observations, batch, padded = self._batches.padded((observations, batch, sources.astype(np.int32)))
        schedule = self._batches.schedule(len(sources), self.settings.learning_rate, _MAX_GRAD_NORM)
        self._trainable, metrics = self._trainable.descended(
            loss, Inputs.of(self._observed), observations, batch, coefficients, schedule, sources=padded
        )
        return metrics

    def _watch(self, seen: Transitions) -> None:
        self._observed = updated_moments(self._observed, seen.observations, seen.now)

    def _scaled(self, errors: NDArray[np.float64]) -> NDArray[np.float64]:
        """Errors shrink as the network learns, and their size depends on the task."""
        assert isinstance(self.settings, NoveltySettings)
        if not self.settings.standardize:
            return errors
        scale, spread = float(self._fixed["scale"]), float(np.sqrt(np.mean(errors**2)))
        self._fixed["scale"] = np.array(_SCALE_MEMORY * (scale or spread) + (1 - _SCALE_MEMORY) * spread)
        return np.asarray(errors / (self._fixed["scale"] + 1e-12))

    def arrays(self) -> Arrays:
        rest = {"observed": self._observed, **self._fixed}
        return {**self._trainable.arrays(f"{self.name}.network"), **named_arrays(rest, f"{self.name}.")}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._trainable = self._trainable.restored(f"{self.name}.network", arrays, weights_only=False)
        self._fixed = with_arrays({"observed": self._observed, **self._fixed}, arrays, f"{self.name}.")
        self._observed = self._fixed.pop("observed")


class Curiosity(Signal):
    """Pays for what a model fails to predict, in features that tell actions apart (arXiv:1705.05363)."""

    def __init__(
        self, settings: NoveltySettings, spec: BehaviorSpec, rng: np.random.Generator, batches: Minibatches
    ) -> None:
        super().__init__(
            "curiosity",
            settings,
            spec,
            networks.Dynamics.create(spec, settings.network_settings, rng),
            batches,
        )

    def rewards(self, seen: Transitions) -> NDArray[np.float64]:
        errors = self._outputs(networks.surprise, seen, np.stack([seen.now, seen.then], 1), seen.actions)
        return np.minimum(self._scaled(errors), 1 / max(abs(self.settings.strength), 1e-9))

    def learn(self, seen: Transitions) -> dict[str, float]:
        self._watch(seen)
        return self._descend(
            networks.curiosity_loss, seen.observations, np.stack([seen.now, seen.then], 1), seen.actions
        )


class RND(Signal):
    """Pays for observations on which a network cannot yet copy a random one (arXiv:1810.12894)."""

    def __init__(
        self, settings: NoveltySettings, spec: BehaviorSpec, rng: np.random.Generator, batches: Minibatches
    ) -> None:
        copier, original = (Body.create(spec.observations, settings.network_settings, rng) for _ in range(2))
        super().__init__("rnd", settings, spec, copier, batches)
        self._fixed["original"] = original

    def rewards(self, seen: Transitions) -> NDArray[np.float64]:
        pair = (self._trainable.network, self._fixed["original"])
        return self._scaled(self._outputs(networks.novelty, seen, seen.then, None, pair))

    def learn(self, seen: Transitions) -> dict[str, float]:
        self._watch(seen)
        return self._descend(networks.rnd_loss, seen.observations, seen.then, None, self._fixed["original"])


class GAIL(Signal):
    """Pays for steps that a discriminator takes for the demonstrations' (arXiv:1606.03476)."""

    outlives_episodes = False

    def __init__(
        self, settings: GAILSettings, spec: BehaviorSpec, rng: np.random.Generator, batches: Minibatches
    ) -> None:
        self._demos = demos = Demonstrations.load(settings.demo_path, spec, settings.float_images)
        self._rng, self._uses_actions = rng, settings.use_actions
        self._shown = self._beside(
            np.hstack([demos.continuous, one_hot(demos.choices, spec.actions)]), demos.ends
        )
        network = networks.Discriminator.create(
            spec, settings.network_settings, rng, self._shown.shape[1], settings.use_vail
        )
        super().__init__("gail", settings, spec, network, batches)
        self._observed = updated_moments(self._observed, demos.observations)

    def _beside(self, actions: NDArray[Any], ends: NDArray[np.bool_]) -> NDArray[np.float32]:
        joined = np.column_stack([actions, ends]).astype(np.float32)
        return joined if self._uses_actions else joined[:, :0]

    def rewards(self, seen: Transitions) -> NDArray[np.float64]:
        return np.asarray(
            self._outputs(networks.likeness, seen, seen.now, self._beside(seen.actions, seen.ends))
        )

    def learn(self, seen: Transitions) -> dict[str, float]:
        self._watch(seen)
        count = len(seen.now)
        picked = self._rng.integers(len(self._demos), size=count)
        observations = [
            np.concatenate(
                [ours[seen.now] / np.float32(255 if ours.dtype == np.uint8 else 1), theirs[picked]]
            )
            for ours, theirs in zip(seen.observations, self._demos.observations, strict=True)
        ]
        beside = np.stack([self._beside(seen.actions, seen.ends), self._shown[picked]], 1)
        batch = (
            beside,
            self._rng.random(count, np.float32),
            self._rng.integers(2**31, size=count, dtype=np.int32),
        )
        before = int(self._trainable.adam.count)
        metrics = self._descend(
            networks.gail_loss,
            observations,
            np.arange(2 * count).reshape(2, -1).T,
            batch,
            float(self._fixed["scale"]),
        )
        if "gail_information" in metrics:
            change = _BOTTLENECK_RATE * (int(self._trainable.adam.count) - before)
            self._fixed["scale"] = np.maximum(
                0.0, self._fixed["scale"] + change * (metrics["gail_information"] - _INFORMATION_LIMIT)
            )
        return metrics


class RewardSignals:
    """The environment's reward comes first, and then each signal that the settings ask for."""

    def __init__(
        self,
        settings: SignalledSettings,
        spec: BehaviorSpec,
        rng: np.random.Generator,
        size: int,
        epochs: int,
    ) -> None:
        kinds: list[tuple[Any, SignalSettings | None]] = [
            (Curiosity, settings.curiosity),
            (RND, settings.rnd),
            (GAIL, settings.gail),
        ]
        self.own: list[Signal] = [
            kind(each, spec, rng, Minibatches(size, epochs, rng, spec)) for kind, each in kinds if each
        ]
        self.names = ["extrinsic", *(each.name for each in self.own)]
        self.gammas = np.array([settings.gamma, *(each.settings.gamma for each in self.own)])
        self.are_episodic = np.array([True, *(not each.outlives_episodes for each in self.own)])
        self._strength = settings.reward_strength

    def __len__(self) -> int:
        return len(self.names)

    def rewards(self, extrinsic: NDArray[np.float64], seen: Transitions | None) -> NDArray[np.float64]:
        """A column for each signal, times its strength. Only the `own` ones need what was `seen`."""
        own = [each.settings.strength * each.rewards(seen) for each in self.own if seen]
        return np.column_stack([self._strength * extrinsic, *own])

    def learn(self, seen: Transitions) -> dict[str, float]:
        return {name: value for each in self.own for name, value in each.learn(seen).items()}

    def figures(self, rewards: NDArray[Any]) -> dict[str, float]:
        return {f"{name}_reward": float(rewards[:, i].mean()) for i, name in enumerate(self.names) if i}

    def arrays(self) -> Arrays:
        return {name: array for each in self.own for name, array in each.arrays().items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for each in self.own:
            each.restore(arrays)
