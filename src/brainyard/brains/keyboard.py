"""A person at the keys, as a brain."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from brainyard.brains.simple import best_choices, idle_continuous
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.extras import import_extra

Pressed = Callable[[str], bool]
Key = str | None


@dataclass(frozen=True)
class Keys:
    """Keys by pygame's names, such as "left", "space" or "w".

    `continuous` has a pair for each action: the keys for its lowest and its highest value. `discrete`
    has, for each branch, a key for each choice; None marks the choice made when no key is down.
    Where a branch has no such choice, `play` and `record` wait for a key.
    """

    continuous: Sequence[tuple[Key, Key]] = ()
    discrete: Sequence[Sequence[Key]] = ()

    @classmethod
    def default(cls, spec: ActionSpec) -> "Keys":
        """Arrows and WASD for continuous actions. Digits, then rows of letters, for discrete ones."""
        pairs: list[tuple[Key, Key]] = [("left", "right"), ("down", "up"), ("a", "d"), ("s", "w")]
        rows = ["123456789", "yuiop", "hjkl", "bnm"] + [""] * len(spec.discrete_branches)
        branches = [
            (None, *row, *[None] * size)[:size]
            for row, size in zip(rows, spec.discrete_branches, strict=False)
        ]
        return cls((pairs + [(None, None)] * spec.continuous_size)[: spec.continuous_size], branches)

    @classmethod
    def joined(cls, parts: Iterable[tuple["Keys", ActionSpec]]) -> "Keys":
        continuous: list[tuple[Key, Key]] = []
        discrete: list[Sequence[Key]] = []
        for keys, spec in parts:
            continuous += keys.continuous or [(None, None)] * spec.continuous_size
            discrete += keys.discrete or [[None] * size for size in spec.discrete_branches]
        return cls(continuous, discrete)

    def check(self, spec: ActionSpec, owner: str) -> None:
        pairs, branches = [len(pair) for pair in self.continuous], tuple(map(len, self.discrete))
        if pairs not in ([], [2] * spec.continuous_size) or branches not in ((), spec.discrete_branches):
            raise InputError(
                f"{owner} needs {spec.continuous_size} pairs of continuous keys, and discrete keys "
                f"for branches of sizes {list(spec.discrete_branches)}."
            )

    def __str__(self) -> str:
        groups = ("/".join(filter(None, group)) for group in (*self.continuous, *self.discrete))
        return ", ".join(filter(None, groups))


class KeyboardBrain:
    """Gives every agent the action of the keys that are down. By default it asks pygame."""

    def __init__(self, spec: ActionSpec, keys: Keys, pressed: Pressed | None = None) -> None:
        keys.check(spec, "The keyboard brain")
        self.keys = keys
        self._spec, self._pressed = spec, pressed or pressed_in_pygame

    def decide(self, steps: Steps) -> Actions:
        spec, continuous = self._spec, idle_continuous(self._spec, len(steps))
        for index, pair in enumerate(self.keys.continuous):
            lowest, highest = (key is not None and self._pressed(key) for key in pair)
            if lowest != highest:
                bound = spec.high[index] if highest else spec.low[index]
                continuous[:, index] = bound if np.isfinite(bound) else continuous[:, index] + np.sign(bound)
        keys = [key for branch in self.keys.discrete for key in branch] or [None] * spec.mask_size
        # A pressed key beats the resting choice.
        wishes = np.array([1 if key is None else 2 * self._pressed(key) for key in keys])
        return Actions(continuous, best_choices(spec, wishes, steps))


def pressed_in_pygame(key: str) -> bool:
    pygame = import_extra("pygame", "play", otherwise="pass `pressed`")
    try:
        return bool(pygame.key.get_pressed()[pygame.key.key_code(key)])
    except ValueError:
        raise InputError(f"pygame has no key named {key!r}.") from None
    except pygame.error as error:
        raise InputError(f"Reading keys needs an open pygame window ({error}).") from None
