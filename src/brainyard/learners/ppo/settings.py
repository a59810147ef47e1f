"""PPO's hyperparameters, under ML-Agents' names."""

from pydantic import Field, field_validator, model_validator

from brainyard.core.errors import SettingsError
from brainyard.learners.rewards.settings import RewardAndCloningSettings
from brainyard.learners.settings import LONG_EPISODE, MANY_JOINTS, Schedule, Situation, for_cameras
from brainyard.nets.settings import NetworkSettings, is_camera

MAX_ROLLOUT_BYTES = 4 * 2**30
_DEFAULT_ROLLOUT_BYTES = 2**27
# An update needs a stretch of each agent's episode, or advantages rest on the critic alone.
_STEPS_PER_AGENT = 32
_MAX_DEFAULT_BUFFER = 2**14
_TARGET_KL = 0.02
_MANY_INPUTS, _MANY_AGENTS = 256, 32
# A game pays once, against an opponent that changes. That needs calm updates and lasting exploration.
_FOR_RIVALS = {"num_epoch": 4, "batch_size": 256, "learning_rate": 1e-3, "lambd": 0.95, "beta": 0.005}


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
    plain = {"explore_until_paid": False, "target_kl": None, "min_entropy": 0.0, "blank_critic": False}  # noqa: RUF012

    buffer_size: int = Field(default=1024, ge=1)
    batch_size: int = Field(default=128, ge=1)
    num_epoch: int = Field(default=6, ge=1, le=1000)
    learning_rate: float = Field(default=3e-3, ge=0)
    learning_rate_schedule: Schedule = "linear"
    gamma: float = Field(default=0.995, ge=0, le=1)
    lambd: float = Field(default=0.95, ge=0, le=1)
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
    blank_critic: bool = True
    target_kl: float | None = Field(default=None, gt=0)
    min_entropy: float = Field(default=0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_sizes(self) -> "PPOSettings":
        if self.model_fields_set >= {"batch_size", "buffer_size"} and self.batch_size > self.buffer_size:
            problem = f"{self.batch_size} is more than buffer_size ({self.buffer_size})."
            raise SettingsError([(("batch_size",), problem)])
        return self

    def fitted(self, situation: Situation) -> "PPOSettings":
        spec, given = situation.spec, self.model_fields_set
        defaults = _defaults_for(situation, is_poca=type(self) is not PPOSettings)
        if not ("learning_rate" in given or situation.has_rivals):  # a rate that was chosen is kept to
            defaults["target_kl"] = _TARGET_KL
        usual = PPOSettings().replace(**defaults)
        row_bytes = 4 * sum(observation.size for observation in spec.observations) + spec.actions.mask_size
        buffer_size, batch_size = (
            self.buffer_size,
            self.batch_size if "batch_size" in given else usual.batch_size,
        )
        if "buffer_size" not in given:
            by_agents = (1 + situation.has_rivals) * min(
                _STEPS_PER_AGENT * situation.agents, _MAX_DEFAULT_BUFFER
            )
            wanted = max(usual.buffer_size, by_agents)
            buffer_size = max(batch_size, min(wanted, _DEFAULT_ROLLOUT_BYTES // row_bytes))
        if "batch_size" not in given:
            batch_size = min(max(batch_size, buffer_size // 16), buffer_size)
        if buffer_size * (row_bytes + 64) > MAX_ROLLOUT_BYTES:
            raise SettingsError([(("buffer_size",), f"{buffer_size} steps need over 4 GiB. Lower it.")])
        if self.min_entropy and spec.actions.continuous_size:
            raise SettingsError(
                [(("min_entropy",), "it is for agents whose actions are all discrete. Leave it out.")]
            )
        return self.replace(buffer_size=buffer_size, batch_size=batch_size).with_defaults(**defaults)

    def fitted_network(self, network: NetworkSettings, situation: Situation) -> NetworkSettings:
        if network.style == "standard":
            if any(map(is_camera, situation.spec.observations)):  # the encoder ends in a layer of its own
                network = (
                    network
                    if isinstance(network.hidden_units, tuple)
                    else network.with_defaults(num_layers=1)
                )
            if situation.has_rivals or _n_inputs(situation) > _MANY_INPUTS:
                network = network.with_defaults(hidden_units=128, activation="relu")
            elif type(self) is not PPOSettings:
                network = network.with_defaults(activation="relu")
        return for_cameras(network, situation).completed()


class POCASettings(PPOSettings):
    @field_validator("shared_critic")
    @classmethod
    def _is_apart(cls, is_shared: bool) -> bool:
        if is_shared:
            raise ValueError("must be false: POCA's critic sees the whole group, and its actor one agent")
        return is_shared


def _n_inputs(situation: Situation) -> int:
    return sum(observation.size for observation in situation.spec.observations)


def _defaults_for(situation: Situation, *, is_poca: bool) -> dict[str, float]:
    """The defaults that differ from the class's. A later case overrides an earlier one."""
    actions, limit = situation.spec.actions, situation.time_limit or 0
    # One step moves the policy further when it has more actions to move, or more inputs that add up.
    n_actions = actions.continuous_size + len(actions.discrete_branches)
    width = min(max(1.0, _n_inputs(situation) / 32), 4) ** 0.5
    rate = max(3e-4, round(PPOSettings().learning_rate / n_actions / width, 5))
    defaults = {"learning_rate": rate}
    if actions.continuous_size:  # a Gaussian explores by its learned spread, which a bonus would only inflate
        defaults |= {"beta": 0.0, "gamma": 0.99}
    if actions.continuous_size >= MANY_JOINTS:  # a body: each estimate needs more samples
        defaults |= {"buffer_size": 4096, "num_epoch": 10}
    elif actions.continuous_size and limit >= LONG_EPISODE:  # a few controls may pay off only much later
        defaults |= {"gamma": round(1 - 1 / min(limit, 1000), 4), "lambd": 0.98, "buffer_size": 4096}
    if situation.is_in_engine and not actions.discrete_branches:  # its steps are slow, so each is used well
        defaults |= {"buffer_size": 4096, "num_epoch": 15}
    if actions.continuous_size and actions.discrete_branches:  # more passes shrink the spread too early
        defaults["num_epoch"] = 4
    is_small = _n_inputs(situation) <= _MANY_INPUTS and not situation.has_memory
    if is_small and actions.discrete_branches and situation.agents > _MANY_AGENTS:
        defaults["lambd"] = 0.85  # a small critic with many agents to learn from can soon be trusted
    if _n_inputs(situation) > _MANY_INPUTS:
        defaults |= {"num_epoch": 3, "batch_size": 256} | ({} if actions.continuous_size else {"beta": 0.01})
    if is_poca:  # its critic is costly, and a group must keep trying until its members find their roles
        defaults |= {"num_epoch": 2, "batch_size": 256, "lambd": 0.8, "gamma": 0.99}
        defaults |= {} if actions.continuous_size else {"beta": 0.02, "min_entropy": 0.3}
    if any(map(is_camera, situation.spec.observations)):  # convolutions are costly, so they run once
        defaults |= {"shared_critic": not is_poca, "learning_rate": 7e-4, "gamma": 0.99}
    if situation.has_memory:  # an LSTM that has learned its task loses it again under large updates
        defaults |= {"learning_rate": min(defaults["learning_rate"], 1e-3), "num_epoch": 4, "batch_size": 256}
    if situation.has_rivals:
        # Without a firm pull towards mixing, choices that beat each other in a circle drift apart.
        defaults |= _FOR_RIVALS
        defaults |= {"beta": 0.02 if actions.continuous_size else 0.03} if actions.mask_size else {}
    return defaults
