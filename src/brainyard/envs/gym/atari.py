"""Atari games with the standard preprocessing (Machado et al., arXiv:1709.06009).

An action lasts four frames. The agent sees the last four such steps, in grey, at 84 by 84 pixels.
Rewards are the game's own score, and an episode is a whole game.
"""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from brainyard.core.system.extras import import_extra
from brainyard.envs.gym.spaces import GymEnv, GymVectorEnv
from brainyard.envs.target import EnvArgs

_FRAME_SKIP = _FRAMES = 4


def shows_atari_screen(spec: EnvSpec, env_args: EnvArgs) -> bool:
    is_atari = str(spec.entry_point).startswith("ale_py.") and not spec.additional_wrappers
    return is_atari and {**spec.kwargs, **env_args}.get("obs_type") != "ram"


def make_atari(spec: EnvSpec, frameskip: int = _FRAME_SKIP, **env_args: Any) -> GymEnv:
    import_extra("cv2", "atari")
    env = gymnasium.make(spec, disable_env_checker=True, frameskip=1, **env_args)
    env = gymnasium.wrappers.AtariPreprocessing(env, frame_skip=frameskip)
    return gymnasium.wrappers.FrameStackObservation(env, _FRAMES, padding_type="zero")


def make_atari_vector(spec: EnvSpec, count: int) -> GymVectorEnv:
    """The same from the emulator's own vector form, which steps its copies on all cores."""
    own: EnvArgs = {"reward_clipping": False, "use_fire_reset": False}
    return gymnasium.make_vec(
        spec, count, "vector_entry_point", frameskip=_FRAME_SKIP, stack_num=_FRAMES, **own
    )
