"""One Gymnasium environment, held to that interface, with its `action_masks()` in its info."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium

from brainyard.core.errors import EnvError
from brainyard.envs.rows import MASKS_NAME
from brainyard.envs.signatures import check_reset, check_result


def layers_of(env: Any) -> Iterator[Any]:
    """Each wrapper, from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield from layers_of(env.env)


def mask_method_of(env: Any) -> Callable[[], Any] | None:
    methods = (getattr(layer, MASKS_NAME, None) for layer in layers_of(env))
    return next(filter(callable, methods), None)


class SingleGymEnv:
    def __init__(self, env: gymnasium.Env[Any, Any], *, can_mask: bool) -> None:
        self.env, self._masks = env, mask_method_of(env) if can_mask else None

    def reset(self, **arguments: Any) -> Any:
        try:
            check_result(self.env, "reset", result := self.env.reset(**arguments))
        except Exception as error:
            self._blame(error, with_options="options" in arguments)
            raise
        return (result[0], {**result[1], MASKS_NAME: self._masks()}) if self._masks else result

    def step(self, action: Any) -> Any:
        try:
            check_result(self.env, "step", result := self.env.step(action))
        except Exception as error:
            self._blame(error, with_options=False)
            raise
        if self._masks and not result[2]:
            # Other libraries never ask once an episode is over, so then the method need not work.
            with suppress(*([Exception] if result[3] else [])):
                return *result[:4], {**result[4], MASKS_NAME: self._masks()}
        return result

    def _blame(self, error: Exception, *, with_options: bool) -> None:
        """A wrapper fails in its own code on a fault of the layer inside it, so each is tried in turn."""
        place = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        is_users = place != Path(__file__) and not place.is_relative_to(Path(gymnasium.__file__).parent)
        if is_users and not isinstance(error, EnvError):
            return
        for layer in reversed([*layers_of(self.env)]):
            check_reset(layer, with_options=with_options or layer is not self.env)
            try:
                check_result(layer, "reset", layer.reset())
                check_result(layer, "step", layer.step(layer.action_space.sample()))
            except EnvError:
                raise
            except Exception:  # as on an illegal action; the first error is then the one to show
                return
