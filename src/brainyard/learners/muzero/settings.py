"""The hyperparameters of AlphaZero and MuZero."""

from collections.abc import Mapping
from typing import ClassVar, Literal, TypeVar

from pydantic import Field

from brainyard.brains.searching.joint_actions import count_joint_actions
from brainyard.core.errors import InputError, SettingsError
from brainyard.games.rules import Rules
from brainyard.learners.settings import LearnerSettings, Schedule, Situation
from brainyard.nets.settings import PLAIN_NETWORK, NetworkSettings
from brainyard.search.settings import MAX_SIMULATIONS, SearchSettings

Kind = TypeVar("Kind", bound="SearchLearnerSettings")
MAX_REPLAY_BYTES = 4 * 2**30
_DEFAULT_REPLAY_BYTES = 2**29
_PLAYING_SIMULATIONS = 32
# Each method explores in its own way.
_EXPLORATION: dict[str, dict[str, float]] = {
    "gumbel": {"gumbel_scale": 1.0, "candidates": 16, "c_scale": 0.1},
    "puct": {"dirichlet_fraction": 0.25, "dirichlet_alpha": 0.3, "c_puct": 1.25, "temperature": 1.0},
}
_METHOD_KEYS = {key for keys in _EXPLORATION.values() for key in keys}


class SearchLearnerSettings(LearnerSettings):
    """What AlphaZero and MuZero share."""

    algo: ClassVar[str]
    # Far below the papers' values: after a short training, values are more to be trusted than priors.
    playing_c_puct: ClassVar[float]
    tree_c_scale: ClassVar[float]
    known_as = {  # noqa: RUF012
        "discount": "gamma",
        "lr": "learning_rate",
        "num_simulations": "simulations",
        "num_unroll_steps": "unroll_steps",
        "reanalyze_ratio": "reanalyse",
        "replay_buffer_size": "buffer_size",
    }
    plain = {"normalize_returns": False, "value_unit": None}  # noqa: RUF012

    simulations: int = Field(default=32, ge=1, le=MAX_SIMULATIONS)
    search: Literal["gumbel", "puct"] = "gumbel"
    normalization: Literal["siblings", "tree"] = "tree"
    gumbel_scale: float | None = Field(default=None, ge=0)
    candidates: int | None = Field(default=None, ge=1, le=1024)
    c_scale: float | None = Field(default=None, ge=0)
    c_puct: float | None = Field(default=None, ge=0)
    dirichlet_fraction: float | None = Field(default=None, ge=0, le=1)
    dirichlet_alpha: float | None = Field(default=None, ge=1e-3, le=1e3)
    temperature: float | None = Field(default=None, ge=0, le=100)
    random_moves: float = Field(default=0.05, ge=0, le=1)

    gamma: float = Field(default=1.0, ge=0, le=1)
    td_steps: int = Field(default=12, ge=1, le=10_000)
    lambd: float = Field(default=0.8, ge=0, le=1)
    support_size: int = Field(default=1, ge=1, le=2001)
    value_bound: float = Field(default=1.0, ge=1, le=1e9)
    value_unit: float | None = Field(default=None, gt=0)
    value_weight: float = Field(default=2.0, ge=0)
    normalize_returns: bool = False

    steps_per_update: int = Field(default=8192, ge=1)
    buffer_size: int = Field(default=1_000_000, ge=2)
    replay_ratio: float = Field(default=6.0, gt=0, le=10_000)
    priority_exponent: float = Field(default=0.0, ge=0, le=1)
    reanalyse: float = Field(default=0.0, ge=0, le=100)
    symmetries: bool = True
    batch_size: int = Field(default=1024, ge=1, le=65_536)
    optimizer: Literal["adam", "muon"] = "muon"
    learning_rate: float = Field(default=1e-2, ge=0)
    learning_rate_schedule: Schedule = "linear"
    weight_decay: float = Field(default=0.03, ge=0)
    max_grad_norm: float = Field(default=2.0, gt=0)

    @property
    def unrolling(self) -> tuple[int, float]:
        """How many moves are unrolled, and the weight of the consistency loss."""
        return 0, 0.0

    def fitted(self: Kind, situation: Situation) -> Kind:
        spec, rules = situation.spec, situation.rules
        n_actions = count_joint_actions(spec.actions)
        if rules and rules.has_secrets:
            raise InputError(
                f"{rules.name} has hidden information, which {self.algo} would read. Use mmd or ppo."
            )
        for key in _METHOD_KEYS - _EXPLORATION[self.search].keys():
            if getattr(self, key) is not None:
                raise SettingsError([((key,), f"has no effect on {self.search} search. Set it to null.")])
        n_states = 2 if rules and rules.has_chance and not self.unrolling[0] else 1
        row_bytes = 4 * n_states * sum(each.size for each in spec.observations) + 5 * n_actions + 64
        defaults = {
            **self._defaults_for(situation),
            **(_for_game(rules) if rules else {}),
        }
        usual = self.with_defaults(**defaults)
        settings = self.with_defaults(buffer_size=min(usual.buffer_size, _DEFAULT_REPLAY_BYTES // row_bytes))
        steps_per_update = min(usual.steps_per_update, max(1, settings.buffer_size // 4))
        settings = settings.with_defaults(**{**defaults, "steps_per_update": steps_per_update})
        exploring = {
            **_EXPLORATION[self.search],
            **({"c_scale": self.tree_c_scale} if settings.is_gumbel_by_tree else {}),
        }
        settings = settings.replace(**{k: v for k, v in exploring.items() if getattr(settings, k) is None})
        if settings.buffer_size * row_bytes > MAX_REPLAY_BYTES:
            raise SettingsError(
                [(("buffer_size",), f"{settings.buffer_size} steps need over 4 GiB. Lower it.")]
            )
        if settings.buffer_size < (least := 2 * max(settings.steps_per_update, 2 * situation.agents)):
            problem = f"must be at least {least}: twice steps_per_update, and four steps for each agent."
            raise SettingsError([(("buffer_size",), problem)])
        if settings.normalize_returns and rules:
            raise SettingsError(
                [(("normalize_returns",), "a board game's outcomes need none. Leave it out.")]
            )
        if settings.value_unit and (settings.support_size > 1 or settings.value_bound > 1):
            problem = "such a value is one unbounded number. Leave support_size and value_bound out."
            raise SettingsError([(("value_unit",), problem)])
        if settings.symmetries and not rules:
            raise SettingsError([(("symmetries",), "only a board game has them. Leave it out.")])
        return settings

    @property
    def is_gumbel_by_tree(self) -> bool:
        return self.search == "gumbel" and self.normalization == "tree"

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        for key in ("memory", "encoders", "vis_encode_type", "entity_encode_type", "goal_conditioning_type"):
            if getattr(network, key) != getattr(NetworkSettings(), key):
                raise SettingsError(
                    [((key,), "a search's networks read all observations as one flat vector.")]
                )
        for key, plain in PLAIN_NETWORK.items():
            if getattr(network, key) != plain:
                raise SettingsError([((key,), "a search's networks do not have this. Leave it out.")])
        if isinstance(network.hidden_units, tuple):
            raise SettingsError([(("hidden_units",), "a search's layers are equally wide. Give one number.")])
        if network.style != "standard":
            raise SettingsError([(("style",), f"{self.algo} has only the standard style. Leave it out.")])
        rules = situation.rules
        is_large = rules is not None and rules.typical_length > 12 and not _is_small_dice_game(rules)
        shape = {"hidden_units": 128, "num_layers": 3} if is_large else {"hidden_units": 64, "num_layers": 2}
        normalize = rules is None or ((rules.has_chance or rules.has_points) and rules.has_large_features)
        return network.with_defaults(**shape, activation="relu", normalize=normalize)

    def exploring_search(self) -> SearchSettings:
        """The search of self-play."""
        own = {key: getattr(self, key) for key in _EXPLORATION[self.search]}
        return SearchSettings(
            self.simulations, self.search, discount=self.gamma, normalization=self.normalization, **own
        )

    def playing_search(self, *, is_game: bool, has_chance: bool) -> dict[str, object]:
        """What the exported model does unless it is told otherwise. It uses no noise.

        In a game without chance that is PUCT, which makes far better use of many simulations than Gumbel.
        """
        if has_chance:  # there moves differ little, and PUCT would never try one that the policy dislikes
            return {**self._without_noise(), "simulations": max(self.simulations, _PLAYING_SIMULATIONS)}
        if is_game:
            return SearchSettings(
                self.simulations, discount=self.gamma, normalization="tree", c_puct=self.playing_c_puct
            ).in_use()
        return self._without_noise()

    def _without_noise(self) -> dict[str, object]:
        noises = ("gumbel_scale", "dirichlet_fraction", "dirichlet_alpha", "temperature")
        return {key: value for key, value in self.exploring_search().in_use().items() if key not in noises}

    def _defaults_for(self, situation: Situation) -> Mapping[str, object]:
        return {"steps_per_update": max(1024, 8 * situation.agents)}


def _is_small_dice_game(rules: Rules) -> bool:
    """Its few moves differ far less than its luck does. A large or hasty network would learn that luck."""
    return rules.has_chance and not rules.pays_along and rules.n_actions <= 4 and rules.n_features <= 64


def _for_game(rules: Rules) -> dict[str, object]:
    points = {"value_unit": rules.typical_outcome, "support_size": 1} if rules.has_points else {}
    return {"gamma": rules.discount, **points}


class AlphaZeroSettings(SearchLearnerSettings):
    """AlphaZero's hyperparameters."""

    algo, playing_c_puct, tree_c_scale = "alphazero", 0.7, 1.0

    def fitted(self, situation: Situation) -> "AlphaZeroSettings":
        if situation.rules is None:
            raise InputError("alphazero needs a board game's rules. For this target, use muzero or ppo.")
        return super().fitted(situation)

    def _defaults_for(self, situation: Situation) -> Mapping[str, object]:
        assert situation.rules
        usual = super()._defaults_for(situation)
        if not situation.rules.has_chance:
            return usual
        # Luck makes each game say little, and a deep search say no more. So it plays many, and learns fresh.
        simulations = 8 if situation.rules.n_actions <= 4 else 16
        steps = max(512, 4 * situation.agents)
        sizes = {"steps_per_update": steps, "buffer_size": 16 * steps, "batch_size": 512, "replay_ratio": 2.0}
        # Its returns lean on the search's values sooner, which average over the dice.
        own = {"simulations": simulations, "learning_rate": 4e-3, "lambd": 0.6}
        if situation.rules.pays_along:  # one wild move can end a long game
            own["random_moves"] = 0.01
        elif situation.rules.n_actions <= 4:  # or a move that it underrates is never tried, and stays so
            own |= {"random_moves": 0.2, "lambd": 0.3}  # its search sees most of what the dice may do
        if _is_small_dice_game(situation.rules):
            own |= {"learning_rate": 2e-3, "buffer_size": 32 * steps}
        return {**usual, **sizes, **own}


class MuZeroSettings(SearchLearnerSettings):
    """MuZero's hyperparameters."""

    # A search decides for many episodes in little more time than for one.
    run_defaults = {"n_episodes_per_eval": 25}  # noqa: RUF012

    plain = {**SearchLearnerSettings.plain, "learns_chance": False}  # noqa: RUF012

    algo, playing_c_puct, tree_c_scale = "muzero", 0.3, 0.5

    unroll_steps: int = Field(default=5, ge=1, le=100)
    consistency_weight: float = Field(default=0.0, ge=0)
    learns_chance: bool | None = None  # by default, if the rules or its play show any

    @property
    def unrolling(self) -> tuple[int, float]:
        return self.unroll_steps, self.consistency_weight

    def _defaults_for(self, situation: Situation) -> Mapping[str, object]:
        if situation.rules:
            game = {
                "simulations": 16,
                "unroll_steps": 3,
                "consistency_weight": 2.0,
                "replay_ratio": 3.0,
                "support_size": 3,
            }
            return {**super()._defaults_for(situation), **game}
        return {
            "simulations": 16,
            "normalization": "siblings",
            "gamma": 0.997,
            "td_steps": 10,
            "lambd": 1.0,
            "support_size": 51,
            "value_bound": 1000.0,
            "value_weight": 0.5,
            "normalize_returns": "value_bound" not in self.model_fields_set,  # that is in the game's units
            "steps_per_update": max(512, 8 * situation.agents),
            "buffer_size": max(50_000, 200 * situation.agents),
            "replay_ratio": 16.0,
            "priority_exponent": 0.5,
            "reanalyse": 2.0,
            "symmetries": False,
            "batch_size": 128,
            "optimizer": "adam",
            "learning_rate": 1e-3,
            "weight_decay": 0.0,
        }
