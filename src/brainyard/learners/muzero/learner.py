"""MuZero (arXiv:1911.08265), and AlphaZero (arXiv:1712.01815), which has the real rules for its dynamics."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar, NamedTuple

import numpy as np
import onnx

from brainyard.brains.search_info import SearchInfo
from brainyard.brains.searching.brain import SearchBrain
from brainyard.brains.searching.joint_actions import count_joint_actions
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.log import log, notify
from brainyard.games.rules import Rules, Symmetries
from brainyard.learners.buffers.sequence_replay import SequenceReplay, Slots, searched_rows
from brainyard.learners.buffers.unrolling import TargetSettings, Unrolled
from brainyard.learners.common.minibatches import Dataset, Minibatches
from brainyard.learners.common.optim import Optimizer, TrainState, mean_metrics
from brainyard.learners.common.stored import learner_state, moments_behind, require_same
from brainyard.learners.muzero.actor import ActorModel, SelfPlayActor
from brainyard.learners.muzero.chance_watch import ChanceWatch
from brainyard.learners.muzero.losses import unrolled_loss
from brainyard.learners.muzero.settings import AlphaZeroSettings, MuZeroSettings, SearchLearnerSettings
from brainyard.learners.protocol import EpisodeRows
from brainyard.learners.settings import fit_settings, scheduled
from brainyard.nets.devices import configure_jax, search_device
from brainyard.nets.normalizer import Inputs, Moments
from brainyard.nets.onnx.planner import PlannerExport
from brainyard.nets.planner import Planner, Support
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import named_arrays, with_arrays
from brainyard.search.settings import SearchSettings

# Sequences are unrolled in pieces of this size, which bounds an update's memory.
_PIECE_BYTES = 2**23
_WARM_UP_BATCHES = 100
_WATCH_UNTIL = 0.5  # of the run: later, too little of it is left to learn the outcomes of chance
_USUAL_REWARDS = 0.1, 100.0  # a game whose largest reward is in this range is learned in its own units


class PlannerState(NamedTuple):
    """A planner in training, with the statistics of the features that it was trained on."""

    planner: TrainState[Planner]
    observed: Moments | None


class MuZero:
    """Learns a model of its world, and plays by searching in that model. A board game needs its `rules`.

    One optimisation step follows every `steps_per_update` decisions. It runs on another thread while the
    next decisions are made, and is taken up after exactly that many, so a seed still gives one result.
    """

    _settings_class: ClassVar[type[SearchLearnerSettings]] = MuZeroSettings

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: SearchLearnerSettings | None = None,
        network: NetworkSettings | None = None,
        *,
        rules: Rules | None = None,
        seed: int = 0,
    ) -> None:
        configure_jax()
        settings, network = fit_settings(self._settings_class, settings, network, spec, rules)
        self.spec, self.settings, self.network, self._rules = spec, settings, network, rules
        self.steps_per_opt, self._rng = settings.steps_per_update, np.random.default_rng(seed)
        n_features, n_actions = sum(x.size for x in spec.observations), count_joint_actions(spec.actions)
        n_players = rules.n_players if rules else 1
        steps, consistency = settings.unrolling

        given = settings.learns_chance if isinstance(settings, MuZeroSettings) else None
        has_chance = bool(rules and rules.has_chance) if given is None else given
        self._chance_watch = ChanceWatch() if given is None and not rules else None
        support = Support(settings.support_size, settings.value_bound, settings.value_unit)
        kind = {"learns_rules": steps > 0, "has_chance": has_chance}
        planner = Planner.create((n_features, n_actions, n_players), support, network, self._rng, **kind)
        self._state = PlannerState(
            TrainState.start(planner, uses_muon=settings.optimizer == "muon"),
            Moments.unit((n_features,)) if network.normalize else None,
        )
        symmetries = (
            rules.symmetries if rules and settings.symmetries else Symmetries.identity(n_features, n_actions)
        )
        keeps_states = not steps and settings.reanalyse > 0
        self._replay = SequenceReplay(
            settings.buffer_size, symmetries, n_players, keeps_states=keeps_states,
            keeps_afterstates=has_chance and not steps,
        )  # fmt: skip
        numbers = n_features * (steps + 1 if consistency or has_chance else 1) + n_actions * (steps + 1)
        fitting = max(1, _PIECE_BYTES // (4 * numbers * settings.batch_size))
        per_piece = min(self._batches_for(settings.steps_per_update), fitting)
        self._piece = Minibatches.in_order(per_piece, settings.batch_size)
        self._checks_range = not (rules or settings.value_unit) and (
            settings.support_size > 1 or settings.value_bound == 1
        )

        self._update: Future[tuple[PlannerState, dict[str, float]]] | None = None
        self._waiting: list[dict[str, np.ndarray]] = []  # the replay stands still while an update reads it
        self._n_fresh, self._largest_reward = 0, 0.0
        self._actor = self._new_actor(search_device())

    @property
    def _targets(self) -> TargetSettings:
        settings, (steps, consistency) = self.settings, self.settings.unrolling
        learns_outcomes = self._state.planner.network.n_outcomes > 0
        keeps_outcome = self._rules is not None and not self._rules.pays_along
        returns = settings.gamma, settings.lambd, settings.td_steps
        return TargetSettings(
            *returns, steps, consistency > 0 or learns_outcomes, keeps_outcome, learns_outcomes
        )

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        """Collects searched positions. After enough, it takes up the last update and starts the next."""
        self._waiting.append(searched_rows(steps, actions, self._actor.brain.positions(steps)))
        self._n_fresh += steps.n_decisions
        if self._n_fresh < self.settings.steps_per_update:
            return None
        metrics = None
        if self._update:
            self._state, metrics = self._update.result()
            self._actor.load(self._actor_model())
        self._start_update(progress)
        return metrics

    def _start_update(self, progress: float) -> None:
        if self.settings.normalize_returns:
            self._note_rewards(max(float(np.abs(rows["reward"]).max()) for rows in self._waiting))
        for rows in self._waiting:
            self._replay.add({**rows, "reward": rows["reward"] / self._reward_unit})
        n_fresh, self._n_fresh, self._waiting, self._update = self._n_fresh, 0, [], None
        # Early play is soon outgrown, so only the newer half of it is learned from until the ring is full.
        slots = self._replay.decisions(max(self._replay.ring.total // 2, 4 * n_fresh))
        watch = self._chance_watch if progress < _WATCH_UNTIL else None
        if watch and watch.finds_chance(self._replay.ring, slots[-n_fresh:]):
            log.info("One move has had different results, so MuZero now learns their chances too.")
            self._add_outcomes()
            self._actor.load(self._actor_model())
        if len(slots):
            self._reanalyse(slots)
            rng, thread = np.random.default_rng(self._rng.integers(2**63)), ThreadPoolExecutor(1)
            self._update = thread.submit(self._updated, self._state, slots, n_fresh, progress, rng)
            thread.shutdown(wait=False)

    def _add_outcomes(self) -> None:
        planner = self._state.planner
        self._state = self._state._replace(
            planner=planner.restarted(planner.network.with_outcomes(self._rng))
        )
        self._chance_watch = None

    @property
    def _reward_unit(self) -> float:
        """What rewards are divided by, so that values fit their bins."""
        largest = self._largest_reward
        return 1.0 if not largest or _USUAL_REWARDS[0] <= largest <= _USUAL_REWARDS[1] else largest

    def _note_rewards(self, largest: float) -> None:
        before, self._largest_reward = self._reward_unit, max(self._largest_reward, largest)
        if self._reward_unit != before:
            self._replay.rescale(before / self._reward_unit)

    def _reanalyse(self, slots: Slots) -> None:
        """Searches old positions again with today's networks, which renews their policies and values."""
        if count := min(len(slots), round(self.settings.reanalyse * self.settings.steps_per_update)):
            chosen = self._rng.choice(slots, count, replace=False)
            found = self._actor.search(self._replay.positions(chosen), self._rules)
            self._replay.refresh(chosen, found.policy, found.best_values)

    def _updated(
        self, state: PlannerState, slots: Slots, n_fresh: int, progress: float, rng: np.random.Generator
    ) -> tuple[PlannerState, dict[str, float]]:
        """The state after learning from `slots`, of which the last `n_fresh` are new, and mean metrics."""
        settings, replay, piece = self.settings, self._replay, self._piece
        planner, observed = state
        observed = observed and observed.updated(replay.positions(slots[-n_fresh:]).features)
        n_batches, size = self._batches_for(n_fresh), settings.batch_size
        drawn, weights = replay.draw(slots, n_batches * size, settings.priority_exponent, self._targets, rng)
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        histories = []
        for first in range(0, n_batches, piece.n_used):
            count = min(piece.n_used, n_batches - first)
            rows = (first * size + piece.rows.ravel()) % len(drawn)  # a short last piece is padded
            features, batch = replay.unrolled(drawn[rows], weights[rows], self._targets, rng)
            self._warn_if_out_of_range(batch)
            warm_up = min(1.0, (planner.n_steps + count) / _WARM_UP_BATCHES)
            planner, history = planner.trained(
                unrolled_loss,
                Dataset(Inputs.of([observed] * len(features)), [*features], piece.rows.ravel(), batch),
                piece._replace(n_used=count),
                Optimizer(rate * warm_up, settings.max_grad_norm, settings.weight_decay),
                value_weight=settings.value_weight,
                consistency_weight=settings.unrolling[1],
            )
            histories.append(history)
        return PlannerState(planner, observed), {**mean_metrics(*histories), "learning_rate": rate}

    def _batches_for(self, decisions: int) -> int:
        return max(1, round(self.settings.replay_ratio * decisions / self.settings.batch_size))

    def _warn_if_out_of_range(self, batch: Unrolled) -> None:
        bound = self.settings.value_bound
        if self._checks_range and (largest := np.abs(batch.values).max()) > 1.05 * bound:
            self._checks_range = False
            warning = "A return of %.4g is learned as value_bound (%g). Raise hyperparameters.value_bound."
            log.warning(warning, largest, bound)

    # The networks as brains and as a model file.

    def brain(self, training: bool) -> Brain:
        if training:
            return self._actor
        info, rng = self._search_info(), np.random.default_rng(0)
        return SearchBrain(
            SearchNetworks(info).world, self.spec.actions, SearchSettings(**info.settings), rng
        )

    def episode_values(self, episode: EpisodeRows) -> np.ndarray:
        """The network's own, before any search."""
        networks = SearchNetworks(self._search_info())
        features = np.hstack([each.reshape(len(each), -1) for each in episode.observations])
        return np.asarray(networks.predict(networks.represent(features))[1][:, 0] * self._reward_unit)

    def export(self) -> onnx.ModelProto:
        return self._exporter().model(self.spec, self._search_info())

    def _exporter(self) -> PlannerExport:
        return PlannerExport(self._state.planner.network, Inputs.of([self._state.observed]).normalizers[0])

    def _search_info(self) -> SearchInfo:
        networks, planner = self._exporter().search_networks(), self._state.planner.network
        is_game = self._rules is not None and not self._rules.has_points
        search, chance = (
            self.settings.playing_search(
                is_game=is_game, has_chance=bool(self._rules and self._rules.has_chance)
            ),
            (planner.has_chance, planner.n_outcomes),
        )
        return SearchInfo(networks, planner.n_actions, planner.n_players, is_game, search, *chance)

    def _new_actor(self, device: str) -> SelfPlayActor:
        model = self._actor_model()
        if device != "cpu":
            try:
                return SelfPlayActor(model, self._rng, device)
            except InputError:  # JAX has a GPU, but onnxruntime is installed apart from it
                notify("Updates run on the GPU. The search stays on the CPU, as onnxruntime finds no GPU.")
        return SelfPlayActor(model, self._rng)

    def _actor_model(self) -> ActorModel:
        search, random_moves = self.settings.exploring_search(), self.settings.random_moves
        return ActorModel(
            self._search_info(), self.spec.actions, search, random_moves, self._replay.keeps_states
        )

    # Checkpoints. They leave out the replay buffer, which a resumed run fills again.

    def state(self) -> LearnerState:
        arrays = self._state.planner.arrays("planner") | named_arrays(self._state.observed, "observed.")
        own = {"support": self._support(), "largest_reward": self._largest_reward}
        return learner_state(arrays, self.settings.algo, self.network, self._rng, **own)

    def _support(self) -> dict[str, object]:
        return self.settings.model_dump(include={"support_size", "value_bound", "value_unit"})

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, self.settings.algo, self.network)
        for key, stored in state.values.get("support", {}).items():
            if stored != self._support()[key]:
                raise InputError(
                    f"The stored network has {key}: {stored}. Set hyperparameters.{key} to that."
                )
        arrays, self._largest_reward = state.arrays, state.values.get("largest_reward", 0.0)
        if self._chance_watch and len(arrays.get("planner.dynamics.actions", ())) > self._replay.n_actions:
            self._add_outcomes()
        planner, observed = self._state
        if weights_only:  # a model file has no encoder of outcomes
            arrays = {**named_arrays(planner.network.encoder, "planner.encoder."), **arrays}
            planner = planner.restarted(with_arrays(planner.network, arrays, "planner."))
        else:
            planner = planner.restored(arrays, "planner")
            self._rng.bit_generator.state = state.values["rng"]
        if "normalizer.mean" in arrays and (normalizer := self._exporter().normalizer):  # from a model file
            observed = moments_behind(with_arrays(normalizer, arrays, "normalizer."), Moments, state)
        else:
            observed = with_arrays(observed, arrays, "observed.")
        self._state, self._update = PlannerState(planner, observed), None
        self._actor.load(self._actor_model())


class AlphaZero(MuZero):
    """Learns a board game by self-play, searching with its real `rules`. It learns no dynamics."""

    _settings_class = AlphaZeroSettings
