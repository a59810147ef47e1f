"""MuZero (arXiv:1911.08265), and AlphaZero, which is the same with the real rules for its dynamics."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from brainyard.brains.searching.brain import SearchBrain
from brainyard.brains.searching.info import SearchInfo
from brainyard.brains.searching.joint_actions import count_joint_actions
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.games.rules import Rules
from brainyard.games.symmetries import Symmetries
from brainyard.learners.buffers.sequence_replay import Replay, Visits
from brainyard.learners.common.optim import TrainState
from brainyard.learners.muzero.actor import ActorModel, SelfPlayActor
from brainyard.learners.muzero.settings import PlanningSettings
from brainyard.learners.muzero.update import Networks, ReplayDescent
from brainyard.learners.settings import learner_state, require_same
from brainyard.nets.devices import search_device
from brainyard.nets.normalizer import Inputs, Moments
from brainyard.nets.onnx.planner import PlannerExport
from brainyard.nets.planner import Planner
from brainyard.nets.runtime import configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.support import Support
from brainyard.nets.weights import named_arrays, with_arrays
from brainyard.search.settings import SearchSettings


class PlanningLearner:
    """One optimisation step follows every `steps_per_update` decisions. The settings must be fitted.

    Each update runs on another thread while the next decisions are made, and is taken up after exactly
    that many. So play and learning each have a core, and a seed still gives one result.
    """

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: PlanningSettings,
        network: NetworkSettings,
        *,
        rules: Rules | None = None,
        seed: int = 0,
    ) -> None:
        configure_jax()
        self.spec, self.settings, self.network, self._rules = spec, settings, network, rules
        self._rng = np.random.default_rng(seed)
        n_features, n_actions = (
            sum(each.size for each in spec.observations),
            count_joint_actions(spec.actions),
        )
        self._sizes = n_features, n_actions, (n_players := rules.n_players if rules else 1)
        learns_rules = settings.unrolling[0] > 0
        self._support = support = Support(settings.support_size, settings.value_bound)
        planner = Planner.create(self._sizes, support, network, self._rng, learns_rules=learns_rules)
        self._networks = Networks(
            TrainState.start(planner), Moments.unit((n_features,)) if network.normalize else None
        )
        symmetries = (
            rules.symmetries if rules and settings.symmetries else Symmetries.identity(n_features, n_actions)
        )
        keeps_states = not learns_rules and settings.reanalyse > 0
        self._replay = Replay(settings.buffer_size, symmetries, n_players, keeps_states=keeps_states)
        self._descent = ReplayDescent(self._replay, settings, is_game=rules is not None)
        self._update: Future[tuple[Networks, dict[str, float]]] | None = None
        self._waiting: list[Visits] = []  # the replay buffer stands still while an update reads it
        self._n_fresh = 0
        self._explorer = SelfPlayActor(self._explorer_model(), self._rng, search_device())
        self.steps_per_opt = settings.steps_per_update

    def brain(self, training: bool) -> Brain:
        if training:
            return self._explorer
        info, rng = self._search_info(), np.random.default_rng(0)
        return SearchBrain(
            SearchNetworks(info).world, self.spec.actions, SearchSettings(**info.settings), rng
        )

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        self._waiting.append(self._explorer.visits(steps, actions))
        self._n_fresh += steps.n_decisions
        if self._n_fresh < self.settings.steps_per_update:
            return None
        metrics = None
        if self._update:
            self._networks, metrics = self._update.result()
            self._explorer.load(self._explorer_model())
        self._start_update(progress)
        return metrics

    def _start_update(self, progress: float) -> None:
        for visits in self._waiting:
            self._replay.add(visits)
        n_fresh, self._n_fresh, self._waiting, self._update = self._n_fresh, 0, [], None
        # Early play is soon outgrown, so only the newer half of it is learned from until the ring is full.
        slots = self._replay.decisions(max(self._replay.total // 2, 4 * n_fresh))
        if len(slots):
            self._reanalyse(slots)
            rng, thread = np.random.default_rng(self._rng.integers(2**63)), ThreadPoolExecutor(1)
            self._update = thread.submit(self._descent.updated, self._networks, slots, n_fresh, progress, rng)
            thread.shutdown(wait=False)

    def _reanalyse(self, slots: NDArray[np.int64]) -> None:
        """Search old positions again with today's networks, which renews their policies and values."""
        if count := min(len(slots), round(self.settings.reanalyse * self.settings.steps_per_update)):
            chosen = self._rng.choice(slots, count, replace=False)
            found = self._explorer.search(self._replay.positions(chosen), self._rules)
            self._replay.refresh(chosen, found.policy, found.best_values)

    def _export(self) -> PlannerExport:
        return PlannerExport(
            self._networks.planner.network, Inputs.of([self._networks.observed]).normalizers[0]
        )

    def _search_info(self) -> SearchInfo:
        networks, is_game = self._export().search_networks(), self._rules is not None
        return SearchInfo(networks, *self._sizes[1:], is_game, self.settings.playing_search(is_game=is_game))

    def _explorer_model(self) -> ActorModel:
        search, random_moves = self.settings.exploring_search(), self.settings.random_moves
        return ActorModel(self._search_info(), self.spec.actions, search, random_moves)

    def export(self) -> onnx.ModelProto:
        return self._export().model(self.spec, self._search_info())

    def state(self) -> LearnerState:
        """Without the replay buffer, which a resumed run fills again."""
        arrays = {
            **self._networks.planner.arrays("planner"),
            **named_arrays(self._networks.observed, "observed."),
        }
        support = {"support_size": self._support.size, "value_bound": self._support.bound}
        return learner_state(arrays, self.settings.algo, self.network, self._rng, support=support)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, self.settings.algo, self.network)
        for key, stored in state.values.get("support", {}).items():
            if stored != getattr(self.settings, key):
                raise InputError(
                    f"The stored network has {key}: {stored}. Set hyperparameters.{key} to that."
                )
        self._networks = Networks(
            self._networks.planner.restored("planner", state.arrays, weights_only=weights_only),
            with_arrays(self._networks.observed, _moments_in(state), "observed."),
        )
        self._update = None
        if not weights_only:
            self._rng.bit_generator.state = state.values["rng"]
        self._explorer.load(self._explorer_model())


def _moments_in(state: LearnerState) -> Mapping[str, NDArray[Any]]:
    """A model file has the normaliser that the moments gave, and a checkpoint the moments themselves."""
    if "normalizer.mean" not in state.arrays:
        return state.arrays
    mean, std = state.arrays["normalizer.mean"], state.arrays["normalizer.std"]
    return named_arrays(
        Moments(np.array(state.values["step"]), mean, std.astype(np.float64) ** 2), "observed."
    )
