"""PPO's hyperparameters, under ML-Agents' names."""

from pydantic import Field, field_validator, model_validator

from brainyard.core.errors import SettingsError
from brainyard.core.specs import BehaviorSpec
from brainyard.learners.rewards.settings import RewardAndCloningSettings
from brainyard.learners.settings import Schedule, Situation
from brainyard.nets.settings import NetworkSettings, is_camera

MAX_ROLLOUT_BYTES = 4 * 2**30
_DEFAULT_ROLLOUT_BYTES = 2**27
# An update needs a stretch of each agent's episode, or advantages rest on the critic alone.
_STEPS_PER_AGENT = 32
_MAX_DEFAULT_BUFFER = 2**14
_MANY_JOINTS = 3
# A game pays once, against an opponent that changes. That needs calm updates and lasting exploration.
_FOR_RIVALS = {"num_epoch": 4, "learning_rate": 1e-3, "lambd": 0.95, "beta": 0.005, "blank_critic": True}


class PPOSettings(RewardAndCloningSettings):
    """PPO's hyperparameters. Those that are not given are chosen to suit the agent."""

    known_as = {  # noqa: RUF012
        "clip_range": "epsilon",
        "ent_coef": "beta",
        "gae_lambda": "lambd",
        "lr": "learning_rate",
        "n_epochs": "num_epoch",
        "n_steps": "buffer_size",
    }

    buffer_size: int = Field(default=1024, ge=1)
    batch_size: int = Field(default=256, ge=1)
    num_epoch: int = Field(default=10, ge=1, le=1000)
    learning_rate: float = Field(default=3e-3, ge=0)
    learning_rate_schedule: Schedule = "linear"
    gamma: float = Field(default=0.995, ge=0, le=1)
    lambd: float = Field(default=0.9, ge=0, le=1)
    epsilon: float = Field(default=0.2, gt=0)
    epsilon_schedule: Schedule = "constant"
    final_epsilon: float = Field(default=0.0, ge=0)
    clip_each_action: bool = False
    beta: float = Field(default=0.005, ge=0)
    beta_schedule: Schedule = "constant"
    final_beta: float = Field(default=0.0, ge=0)
    time_horizon: int | None = Field(default=None, ge=1)
    shared_critic: bool = False
    max_grad_norm: float = Field(default=0.5, gt=0)
    normalize_returns: bool = True
    blank_critic: bool = False

    @model_validator(mode="after")
    def _check_sizes(self) -> "PPOSettings":
        if self.model_fields_set >= {"batch_size", "buffer_size"} and self.batch_size > self.buffer_size:
            problem = f"{self.batch_size} is more than buffer_size ({self.buffer_size})."
            raise SettingsError([(("batch_size",), problem)])
        return self

    def fitted(self, situation: Situation) -> "PPOSettings":
        spec, settings = situation.spec, self
        if situation.has_rivals:
            # Without a firm pull towards mixing, choices that beat each other in a circle drift apart.
            own = {"beta": 0.02 if spec.actions.continuous_size else 0.03} if spec.actions.mask_size else {}
            return self.with_defaults(**_FOR_RIVALS | own).completed(spec, situation.agents, patience=2)
        if situation.has_memory:  # an LSTM that has learned its task loses it again under large updates
            rate = min(1e-3, _defaults_for(spec, may_share=False)["learning_rate"])
            settings = self.with_defaults(learning_rate=rate, num_epoch=4)
        return settings.completed(spec, situation.agents)

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        if situation.has_rivals and network.style == "standard":
            network = network.with_defaults(hidden_units=128, activation="relu")
        return network.completed()

    def completed(self, spec: BehaviorSpec, agents: int = 1, patience: int = 1) -> "PPOSettings":
        """These settings, with those that were not given chosen from the spec and the number of agents."""
        row_bytes = 4 * sum(observation.size for observation in spec.observations) + spec.actions.mask_size
        given = self.model_fields_set
        defaults = _defaults_for(spec, may_share=type(self) is PPOSettings)
        buffer_size, batch_size = self.buffer_size, self.batch_size
        if "buffer_size" not in given:
            usual = int(defaults.get("buffer_size", buffer_size))
            wanted = max(usual, patience * min(_STEPS_PER_AGENT * agents, _MAX_DEFAULT_BUFFER))
            buffer_size = max(batch_size, min(wanted, _DEFAULT_ROLLOUT_BYTES // row_bytes))
        if "batch_size" not in given:
            batch_size = min(max(batch_size, buffer_size // 16), buffer_size)
        if buffer_size * (row_bytes + 64) > MAX_ROLLOUT_BYTES:
            raise SettingsError([(("buffer_size",), f"{buffer_size} steps need over 4 GiB. Lower it.")])
        return self.replace(buffer_size=buffer_size, batch_size=batch_size).with_defaults(**defaults)


class POCASettings(PPOSettings):
    @field_validator("shared_critic")
    @classmethod
    def _is_apart(cls, is_shared: bool) -> bool:
        if is_shared:
            raise ValueError("must be false: POCA's critic sees the whole group, and its actor one agent")
        return is_shared


def _defaults_for(spec: BehaviorSpec, *, may_share: bool) -> dict[str, float]:
    actions, plain = spec.actions, PPOSettings()
    # One step moves the policy further when it has more actions to move, or more inputs that add up.
    n_actions = actions.continuous_size + len(actions.discrete_branches)
    width = max(1.0, sum(observation.size for observation in spec.observations) / 32) ** 0.5
    defaults = {"learning_rate": max(3e-4, round(plain.learning_rate / n_actions / width, 5))}
    if actions.continuous_size >= _MANY_JOINTS:  # a body: each estimate needs more samples, and a longer view
        defaults |= {"buffer_size": 4096, "lambd": 0.95}
    if actions.continuous_size and actions.discrete_branches:  # ten passes shrink the spread too early
        defaults["num_epoch"] = 4
    if any(map(is_camera, spec.observations)):  # convolutions are costly, so they run once, and less often
        defaults |= {"shared_critic": may_share, "num_epoch": 4, "learning_rate": 1e-3}
    # A Gaussian explores through its learned spread, which an entropy bonus would only inflate.
    return {**defaults, "beta": 0.0, "gamma": 0.99} if actions.continuous_size else defaults
