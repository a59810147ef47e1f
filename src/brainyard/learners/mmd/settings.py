"""The hyperparameters of magnetic mirror descent."""

from pydantic import Field

from brainyard.core.errors import InputError, SettingsError
from brainyard.learners.settings import LearnerSettings, Schedule, Situation
from brainyard.nets.settings import NetworkSettings

_ROLLOUT_BYTES = 2**27
_SHORT_GAME = 4  # in one player's moves


class MMDSettings(LearnerSettings):
    """MMD's hyperparameters. The weights are in units of a typical outcome."""

    can_remember = True

    buffer_size: int = Field(default=8192, ge=1, le=2**20)
    batch_size: int = Field(default=1024, ge=1)
    num_epoch: int = Field(default=1, ge=1, le=1000)
    learning_rate: float = Field(default=5e-3, ge=0)
    learning_rate_schedule: Schedule = "linear"
    lambd: float = Field(default=1.0, ge=0, le=1)
    random_moves: float = Field(default=0.2, ge=0, le=1)
    step_size: float = Field(default=0.5, gt=0)
    beta: float = Field(default=0.07, ge=0)
    magnet_weight: float = Field(default=0.2, ge=0)
    magnet_tau: float = Field(default=0.005, gt=0, le=1)
    max_grad_norm: float = Field(default=1.0, gt=0)

    def fitted(self, situation: Situation) -> "MMDSettings":
        if not (rules := situation.rules):
            raise InputError("mmd needs a board or card game's rules. For this target, use ppo.")
        row_bytes = 4 * rules.n_features * rules.n_players + 20 * rules.n_actions
        # Plain Python gives fewer steps, so each is learned from more often.
        usual: dict[str, float] = (
            {} if rules.is_compiled else {"buffer_size": 1024, "batch_size": 256, "num_epoch": 2}
        )
        if (own_moves := rules.typical_length / rules.n_players) > _SHORT_GAME:
            rate = _SHORT_GAME / own_moves  # so that a game has no more random moves or luck than a short one
            usual |= {"random_moves": round(0.2 * rate, 3), "lambd": round(0.9 + 0.1 * rate, 3)}
        size = min(self.with_defaults(**usual).buffer_size, max(256, _ROLLOUT_BYTES // row_bytes))
        settings = self.with_defaults(**{**usual, "buffer_size": size})
        settings = (
            settings
            if "batch_size" in self.model_fields_set
            else settings.replace(batch_size=min(settings.batch_size, settings.buffer_size))
        )
        if settings.batch_size > settings.buffer_size:
            problem = f"{settings.batch_size} is more than buffer_size ({settings.buffer_size})."
            raise SettingsError([(("batch_size",), problem)])
        if settings.buffer_size * row_bytes > 32 * _ROLLOUT_BYTES:
            raise SettingsError(
                [(("buffer_size",), f"{settings.buffer_size} steps need over 4 GiB. Lower it.")]
            )
        return settings

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        assert situation.rules
        usual = {
            "hidden_units": 64 if situation.rules.n_features <= 32 else 128,
            "activation": "relu",
            "vis_encode_type": "flatten",
        }
        return network.with_defaults(
            **usual, entity_encode_type="flatten", normalize=situation.rules.has_large_features
        )
