"""Opening a target outside the trainer, set up as its config says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from brainyard.config.targets import NamedTarget, find_target, is_config_file
from brainyard.core.episodes import DEFAULT_EVAL_MAX_STEPS
from brainyard.core.errors import InputError
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import check_seed
from brainyard.envs.target import EnvArgs, Target
from brainyard.envs.vec_env import VecEnv
from brainyard.games import GAMES
from brainyard.games.protocol import Game
from brainyard.play.seating import Seating


@dataclass(frozen=True)
class Setup:
    """A target, and what its config, if it is named by one, says about the environment."""

    target: Target
    env_args: EnvArgs = field(default_factory=dict)
    num_envs: int | None = None
    first_parameters: Mapping[str, Parameter] = field(default_factory=dict)
    last_parameters: Mapping[str, Parameter] = field(default_factory=dict)
    eval_max_steps: int = DEFAULT_EVAL_MAX_STEPS
    baselines: tuple[str, ...] | None = None
    seating: Seating = field(default_factory=Seating)

    def open_for_play(
        self, *, episodes: int = 1, visible: bool = False, behavior: str | None = None
    ) -> VecEnv:
        """The environment with its bots in place. None plays all of `behavior`, which is the caller's."""
        env = self.open_without_bots(episodes=episodes, visible=visible, restart=episodes > 1)
        try:
            return self.seating.making_room_for(behavior).applied(env)
        except BaseException:
            env.close()
            raise

    def open_without_bots(self, *, episodes: int = 1, visible: bool = False, restart: bool = False) -> VecEnv:
        """The environment with the parameters of the last lessons."""
        if visible:
            env = self.target.open_visible(self.env_args)
        else:
            env = self.target.open_for_evaluation(episodes, self.env_args, restart=restart)
        env.set_parameters(self.last_parameters)
        return env

    def open_apart(self, episodes: int, *, visible: bool = False) -> VecEnv:
        """The same, as `Target.open_apart` gives it."""
        env = self.target.open_apart(episodes, self.env_args, visible=visible)
        env.set_parameters(self.last_parameters)
        return env

    def open_for_training(self, num_envs: int | None = None) -> VecEnv:
        """The environment as `train` would build it, for a trainer in another process."""
        env = self.target.open(num_envs or self.num_envs, self.env_args)
        env.set_parameters(self.first_parameters)
        return env

    def game(self) -> Game | None:
        return self.target.game(self.env_args)


def setup_of(
    named: NamedTarget,
    seed: int | None = None,
    env_args: EnvArgs | None = None,
    *,
    overrides: Sequence[str] = (),
) -> Setup:
    """`seed`, `env_args` and the `overrides` of `--set` are laid over the config's."""
    given = {"env_args": env_args} | ({} if seed is None else {"seed": check_seed(seed)})
    if env_args is None and not overrides and not is_config_file(named):
        return Setup(find_target(named))
    # Here, since the settings' libraries take as long to import as all the rest.
    from brainyard.config.schema import RunConfig, bots_in
    from brainyard.config.sources import gather_settings

    target, layer = gather_settings(named, settings=given, overrides=overrides)
    run = layer.build(RunConfig)
    first, last, seating = (
        run.parameters(final=False),
        run.parameters(final=True),
        Seating.of(*bots_in(layer)),
    )
    target = target.wrapped(run.wrappers)
    return Setup(target, run.env_args, run.num_envs, first, last, run.eval_max_steps, run.baselines, seating)


def open_game(named: str) -> Game:
    if (game := setup_of(named).game()) is None:
        raise InputError(
            f"{named} is not a board game. Name one of {', '.join(GAMES)}, openspiel:NAME or file.py:NAME."
        )
    return game
