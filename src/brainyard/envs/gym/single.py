"""One Gymnasium environment, held to that interface. Those written for the old gym are refused."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium

from brainyard.core.errors import EnvError
from brainyard.core.spaces import Nested
from brainyard.envs.gym.spaces import GymEnv
from brainyard.envs.rows import MASKS_NAME, StepResult, snapshot

_FORMS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def check_result(env: object, method: str, result: Any) -> None:
    form = _FORMS[method]
    is_sequence = isinstance(result, (tuple, list))
    if is_sequence and len(result) == len(form) and isinstance(result[-1], (dict, Mapping)):
        return
    if method == "step" and is_sequence and len(result) == len(form) - 1:
        fault = "four values, as in the old gym"
        fix = " Split done into terminated (won or lost) and truncated (out of time)."
    elif is_sequence and len(result) == len(form):
        fault, fix = f"{result[-1]!r:.40} as its info", " The info is a dict, which may be {}."
    else:
        fault = "None" if result is None else f"{len(result)} values" if is_sequence else "one value"
        fix = " The info is a dict, which may be {}."
    raise EnvError(
        f"{type(env).__name__}.{method}() returned {fault}. {method}() must return ({', '.join(form)}).{fix}"
    )


def check_reset(env: Any, *, with_options: bool, returns: bool = True) -> None:
    """Refuses a `reset` without `seed`, or without `options`, which wrappers pass on even if it is None."""
    try:
        inspect.signature(env.reset).bind(seed=None, **({"options": None} if with_options else {}))
    except TypeError:
        raise EnvError(
            f"{type(env).__name__}.reset() does not take seed and options. Write it as "
            "reset(self, seed=None, options=None)." + " reset() must return (observation, info)." * returns
        ) from None


def layers_of(env: Any) -> Iterator[Any]:
    """Each wrapper, from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield from layers_of(env.env)


def mask_method_of(env: Any) -> Callable[[], Nested] | None:
    methods = (getattr(layer, MASKS_NAME, None) for layer in layers_of(env))
    return next(filter(callable, methods), None)


class SingleGymEnv:
    """Checks what an environment returns, copies the observation, and adds `action_masks()` to the info."""

    def __init__(self, env: GymEnv, *, can_mask: bool) -> None:
        self.env, self._masks = env, mask_method_of(env) if can_mask else None

    def reset(self, **arguments: Any) -> tuple[Nested, Mapping[str, Nested]]:
        try:
            check_result(self.env, "reset", result := self.env.reset(**arguments))
        except Exception as error:
            self._blame(error, with_options="options" in arguments)
            raise
        observation, info = result
        return snapshot(observation), {**info, MASKS_NAME: self._masks()} if self._masks else info

    def step(self, action: Nested) -> StepResult:
        try:
            check_result(self.env, "step", result := self.env.step(action))
        except Exception as error:
            self._blame(error, with_options=False)
            raise
        observation, reward, terminated, truncated, info = result
        if self._masks and not terminated:
            # Other libraries never ask once an episode is over, so then the method need not work.
            with suppress(*([Exception] if truncated else [])):
                info = {**info, MASKS_NAME: self._masks()}
        return snapshot(observation), reward, terminated, truncated, info

    def _blame(self, error: Exception, *, with_options: bool) -> None:
        """Raises for the layer that is at fault. A wrapper fails in its own code on a fault inside it."""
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
