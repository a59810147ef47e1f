"""One generation of search networks, running in onnxruntime."""

from dataclasses import fields

import numpy as np

from brainyard.brains.search_info import DYNAMICS, PREDICTION, REPRESENTATION, SearchInfo
from brainyard.brains.sessions import open_session, provider_for
from brainyard.core.errors import InputError, did_you_mean
from brainyard.games.rules import Rules
from brainyard.search.cache import PositionCache
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import OUTCOME_BOUNDS, Floats, Integers, LearnedModel, RealGame, World

_DYNAMICS_OUTPUTS = ["hidden", "rewards", "turn", "logits", "values"]


class SearchNetworks:
    """A search model's networks. Any number of threads may call them at once."""

    def __init__(self, info: SearchInfo, source: str = "The model", device: str = "cpu") -> None:
        self.info, self.source = info, source
        self.needs_rules = DYNAMICS not in info.networks
        self._n_values = info.n_players * (2 if info.has_chance and self.needs_rules else 1)
        provider = provider_for(device)
        self._sessions = {
            name: open_session(data, source, None, provider) for name, data in info.networks.items()
        }
        try:
            self.n_features, self.hidden_size = self._try_out()
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{source} has damaged search networks ({error}). Use another copy.") from error

    def represent(self, features: Floats) -> Floats:
        if self.needs_rules:
            return features
        hidden: Floats = self._sessions[REPRESENTATION].run(["hidden"], {"features": features})[0]
        return hidden

    def imagine(self, hidden: Floats, actions: Integers) -> tuple[Floats, Floats, Integers, Floats, Floats]:
        if self.needs_rules:
            raise InputError(
                "An AlphaZero model has no dynamics network. Play the move on the board instead."
            )
        feed = {"state": hidden, "action": actions}
        after, rewards, turns, logits, values = self._sessions[DYNAMICS].run(_DYNAMICS_OUTPUTS, feed)
        return after, rewards, turns, logits, values

    def predict(self, hidden: Floats) -> tuple[Floats, Floats]:
        logits, values = self._sessions[PREDICTION].run(["logits", "values"], {"state": hidden})
        return logits, values

    def world(self, rules: Rules | None) -> World:
        info = self.info
        if problems := info.problems(rules):
            raise InputError(
                f"{self.source} cannot be used: {'; '.join(problems)}. Its bare policy is simulations=0."
            )
        if rules and self.needs_rules:
            return RealGame(rules, PositionCache(self.predict, info.n_actions, self._n_values))
        sizes = info.n_actions, info.n_players, 4 * self.hidden_size
        bounds = OUTCOME_BOUNDS if info.is_game else None
        return LearnedModel(self.represent, self.imagine, self.predict, *sizes, bounds, info.n_outcomes)

    def settings(self, **changes: object) -> SearchSettings:
        """The model's settings, with `changes`. Another method drops the constants of its own."""
        known = [field.name for field in fields(SearchSettings)]
        for name in (*self.info.settings, *changes):
            if name not in known:
                raise InputError(f"'{name}' is not a search setting.{did_you_mean(name, known)}")
        own = SearchSettings(**self.info.settings)
        if "solve" in changes and not self.needs_rules:
            raise InputError("solve needs the real rules, which a MuZero model does not use. Leave it out.")
        if "normalization" in changes and changes.get("method") == "uct":
            raise InputError("normalization has no effect on uct search. Leave it out.")
        if "dirichlet_alpha" in changes and not changes.get("dirichlet_fraction"):
            raise InputError("dirichlet_alpha has no effect without a dirichlet_fraction. Give both.")
        kept = own.shared() if changes.get("method", own.method) != own.method else own.in_use()
        return SearchSettings(**{**kept, **changes})

    def _try_out(self) -> tuple[int, int]:
        """Checks the shapes, which the compiled search trusts. Gives the features' and the state's size."""
        first = self._sessions[PREDICTION if self.needs_rules else REPRESENTATION]
        n_features, info = int(first.get_inputs()[0].shape[1]), self.info
        hidden = self.represent(np.zeros((2, n_features), np.float32))
        outputs: list[np.ndarray] = [*self.predict(hidden)]
        wanted: list[tuple[int, ...]] = [(2, info.n_actions + info.n_outcomes), (2, self._n_values)]
        if not self.needs_rules:
            outputs += self.imagine(hidden, np.array([0, info.n_actions + info.n_outcomes - 1]))
            wanted += [hidden.shape, (2, info.n_players), (2,), *wanted]
        if (shapes := [each.shape for each in outputs]) != wanted or len(hidden.shape) != 2:
            raise ValueError(f"their outputs have the shapes {shapes}, not {wanted}")
        return n_features, hidden.shape[1]
