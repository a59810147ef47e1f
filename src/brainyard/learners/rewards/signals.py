"""Rewards that a learner makes for itself. Each has its own network, and its own value in the critic."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int

from brainyard.core.specs import BehaviorSpec
from brainyard.learners.common.actions import action_features
from brainyard.learners.common.minibatches import Batcher, Dataset, outputs_of
from brainyard.learners.common.optim import LossAndMetrics, Optimizer, TrainState, mean_metrics
from brainyard.learners.imitation.demonstrations import Demonstrations
from brainyard.learners.rewards import networks
from brainyard.learners.rewards.settings import GAILSettings, NoveltySettings, RewardSettings, SignalSettings
from brainyard.nets.body import Body
from brainyard.nets.normalizer import Inputs, initial_moments, updated_moments
from brainyard.nets.weights import named_arrays, with_arrays

Rewards = Float[np.ndarray, " transitions"]
_MAX_GRAD_NORM = 100.0
_SCALE_MEMORY = 0.9
# VAIL's limit on the information in the code, and how fast its weight adapts (arXiv:1810.00821).
_INFORMATION_LIMIT, _BOTTLENECK_RATE = 0.5, 5e-4


@dataclass(frozen=True)
class Transitions:
    """Steps for a signal to pay for or learn from. `rows` and `next_rows` are those of `observations`."""

    observations: list[np.ndarray]
    rows: Int[np.ndarray, " transitions"]
    next_rows: Int[np.ndarray, " transitions"]
    actions: Float[np.ndarray, "transitions actions"]
    done: Bool[np.ndarray, " transitions"]

    @property
    def pairs(self) -> Int[np.ndarray, "transitions 2"]:
        return np.stack([self.rows, self.next_rows], axis=1)

    def compacted(self) -> "Transitions":
        """The same, holding only its own observations."""
        pairs = self.pairs.ravel()
        places = np.arange(len(pairs))
        observations = [each[pairs] for each in self.observations]
        return replace(self, observations=observations, rows=places[::2], next_rows=places[1::2])


class Signal(ABC):
    """A reward that a network computes, and the training of that network."""

    name: ClassVar[str]
    is_episodic: ClassVar[bool] = False  # the end of an episode does not end what there is to discover

    def __init__(
        self, settings: SignalSettings, spec: BehaviorSpec, rng: np.random.Generator, batcher: Batcher
    ) -> None:
        self.settings, self._rng, self._batcher = settings, rng, batcher
        self._observed = initial_moments(spec.observations, settings.network_settings)
        self._state = TrainState.start(self._new_network(spec))
        self._scale = 0.0  # the usual size of a novelty signal's errors, or the weight of GAIL's bottleneck

    @abstractmethod
    def _new_network(self, spec: BehaviorSpec) -> object: ...

    @abstractmethod
    def rewards(self, transitions: Transitions) -> Rewards: ...

    @abstractmethod
    def _train(self, transitions: Transitions) -> dict[str, float]: ...

    def learn(self, transitions: Transitions) -> dict[str, float]:
        self._observed = updated_moments(self._observed, transitions.observations, transitions.rows)
        return self._train(transitions)

    def _data(self, observations: list[np.ndarray], sources: np.ndarray, batch: object = None) -> Dataset:
        return Dataset(Inputs.of(self._observed), observations, sources, batch)

    def _minimise(
        self, loss: Callable[..., LossAndMetrics], data: Dataset, **arguments: object
    ) -> dict[str, float]:
        padded = Dataset(data.inputs, *self._batcher.padded(data[1:]))
        minibatches = self._batcher.shuffled(len(data.sources))
        optimizer = Optimizer(self.settings.learning_rate, _MAX_GRAD_NORM)
        self._state, history = self._state.trained(loss, padded, minibatches, optimizer, **arguments)
        return mean_metrics(history)

    def arrays(self) -> dict[str, np.ndarray]:
        rest = named_arrays({"observed": self._observed, "scale": self._scale}, f"{self.name}.")
        return self._state.arrays(f"{self.name}.network") | rest

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._state = self._state.restored(arrays, f"{self.name}.network")
        self._observed = with_arrays(self._observed, arrays, f"{self.name}.observed.")
        self._scale = float(arrays[f"{self.name}.scale"])


class Novelty(Signal):
    """A signal that pays for a network's errors."""

    settings: NoveltySettings

    def _scaled(self, errors: Rewards) -> Rewards:
        """The errors, in units of their usual size, which shrinks with learning and depends on the task."""
        if not self.settings.standardize:
            return errors
        size = float(np.sqrt(np.mean(errors**2)))
        self._scale = _SCALE_MEMORY * (self._scale or size) + (1 - _SCALE_MEMORY) * size
        return np.asarray(errors / (self._scale + 1e-12))


class Curiosity(Novelty):
    """Pays for what a model fails to predict, in features that tell actions apart (arXiv:1705.05363)."""

    name = "curiosity"

    def _new_network(self, spec: BehaviorSpec) -> networks.CuriosityModel:
        return networks.CuriosityModel.create(spec, self.settings.network_settings, self._rng)

    def rewards(self, transitions: Transitions) -> Rewards:
        data = self._data(transitions.observations, transitions.pairs, transitions.actions)
        errors = outputs_of(networks.curiosity_reward, self._state.network, data)
        return self._scaled(errors).clip(max=1 / max(abs(self.settings.strength), 1e-9))

    def _train(self, transitions: Transitions) -> dict[str, float]:
        data = self._data(transitions.observations, transitions.pairs, transitions.actions)
        return self._minimise(networks.curiosity_loss, data)


class RND(Novelty):
    """Pays for observations on which a network cannot yet copy a random one (arXiv:1810.12894)."""

    name = "rnd"

    def _new_network(self, spec: BehaviorSpec) -> Body:
        predictor = Body.create(spec.observations, self.settings.network_settings, self._rng)
        self._target = Body.create(spec.observations, self.settings.network_settings, self._rng)
        return predictor

    def rewards(self, transitions: Transitions) -> Rewards:
        data = self._data(transitions.observations, transitions.next_rows)
        return self._scaled(outputs_of(networks.rnd_reward, (self._state.network, self._target), data))

    def _train(self, transitions: Transitions) -> dict[str, float]:
        data = self._data(transitions.observations, transitions.next_rows)
        return self._minimise(networks.rnd_loss, data, target=self._target)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | named_arrays(self._target, "rnd.original.")

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        self._target = with_arrays(self._target, arrays, "rnd.original.")


class GAIL(Signal):
    """Pays for steps that a discriminator takes for the demonstrations' (arXiv:1606.03476)."""

    name, is_episodic = "gail", True
    settings: GAILSettings

    def _new_network(self, spec: BehaviorSpec) -> networks.Discriminator:
        settings = self.settings
        self._demos = demos = Demonstrations.load(settings.demo_path, spec, settings.float_images)
        self._expert = self._extra(action_features(demos.continuous, demos.choices, spec.actions), demos.ends)
        self._observed = updated_moments(self._observed, demos.observations)
        return networks.Discriminator.create(
            spec, settings.network_settings, self._rng, self._expert.shape[1], settings.use_vail
        )

    def _extra(
        self, actions: Float[np.ndarray, "rows actions"], done: Bool[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows extra"]:
        """What the discriminator reads beside an observation."""
        joined = np.column_stack([actions, done]).astype(np.float32)
        return joined if self.settings.use_actions else joined[:, :0]

    def rewards(self, transitions: Transitions) -> Rewards:
        extra = self._extra(transitions.actions, transitions.done)
        data = self._data(transitions.observations, transitions.rows, extra)
        return outputs_of(networks.gail_reward, self._state.network, data)

    def _train(self, transitions: Transitions) -> dict[str, float]:
        rng, rows, count = self._rng, transitions.rows, len(transitions.rows)
        picked = rng.integers(len(self._demos), size=count)
        observations = [
            np.concatenate([ours[rows] / np.float32(255 if ours.dtype == np.uint8 else 1), theirs[picked]])
            for ours, theirs in zip(transitions.observations, self._demos.observations, strict=True)
        ]
        extra = np.stack([self._extra(transitions.actions, transitions.done), self._expert[picked]], 1)
        batch = extra, rng.random(count, np.float32), rng.integers(2**31, size=count, dtype=np.int32)
        data = self._data(observations, np.arange(2 * count).reshape(2, -1).T, batch)
        before = self._state.n_steps
        metrics = self._minimise(networks.gail_loss, data, bottleneck=self._scale)
        if "gail_information" in metrics:
            rate = _BOTTLENECK_RATE * (self._state.n_steps - before)
            self._scale = max(0.0, self._scale + rate * (metrics["gail_information"] - _INFORMATION_LIMIT))
        return metrics


class RewardSignals:
    """A learner's rewards: the environment's first, and then each signal that the settings ask for."""

    def __init__(
        self, settings: RewardSettings, spec: BehaviorSpec, rng: np.random.Generator, size: int, epochs: int
    ) -> None:
        kinds: list[Callable[..., Signal]] = [Curiosity, RND, GAIL]
        pairs = zip(kinds, (settings.curiosity, settings.rnd, settings.gail), strict=True)
        self.own = [kind(each, spec, rng, Batcher(size, epochs, rng, spec)) for kind, each in pairs if each]
        self.names = ["extrinsic", *(each.name for each in self.own)]
        self.gammas = np.array([settings.gamma, *(each.settings.gamma for each in self.own)])
        self.are_episodic = np.array([True, *(each.is_episodic for each in self.own)])
        self._strength = settings.reward_strength

    def __len__(self) -> int:
        return len(self.names)

    def rewards(
        self, extrinsic: Rewards, transitions: Transitions | None
    ) -> Float[np.ndarray, "transitions signals"]:
        """A column for each signal, times its strength. Only the `own` ones need the `transitions`."""
        own = [each.settings.strength * each.rewards(transitions) for each in self.own if transitions]
        return np.column_stack([self._strength * extrinsic, *own])

    def learn(self, transitions: Transitions) -> dict[str, float]:
        return {name: value for each in self.own for name, value in each.learn(transitions).items()}

    def mean_rewards(self, rewards: Float[np.ndarray, "transitions signals"]) -> dict[str, float]:
        return {f"{name}_reward": float(rewards[:, i].mean()) for i, name in enumerate(self.names) if i}

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for each in self.own for name, array in each.arrays().items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for each in self.own:
            each.restore(arrays)
