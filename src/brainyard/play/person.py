"""A person who steers one agent by keyboard."""

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.keyboard import KeyboardBrain, Keys, Pressed
from brainyard.brains.simple import idle_actions
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.core.steps import Actions, Steps
from brainyard.envs.vec_env import VecEnv

_REACTION_SECONDS = 0.5


class Person:
    """A brain whose keys steer the first agent to appear. `others` decides for the rest.

    With `in_turns`, the first branch has no resting choice, so the game waits for a key.
    """

    def __init__(
        self, env: VecEnv, behavior: str, others: Brain, pressed: Pressed, *, in_turns: bool = False
    ) -> None:
        spec, keys = env.specs[behavior].actions, env.keyboard_keys(behavior)
        branches = [[*each] for each in keys.discrete] or [[None] * size for size in spec.discrete_branches]
        if in_turns:
            if not branches:
                raise InputError("--turns needs discrete actions, and these are continuous. Leave it out.")
            branches[0] = [key or "0" for key in branches[0]]
        self.keys = Keys(keys.continuous, branches)
        self._keyboard = KeyboardBrain(spec, self.keys, pressed)
        self._choice_keys = [key for branch in branches for key in branch]
        self._rests = np.array([key is None for key in self._choice_keys], bool)
        self._spec, self._others, self._pressed = spec, others, pressed
        self._agent: int | None = None
        self._held, self._frames_waited, self._reaction = (
            set[str](),
            0,
            _REACTION_SECONDS * env.capabilities.frame_rate,
        )

    def has_answer(self, steps: Steps | None) -> bool:
        """Whether the game may go on: the agent may rest, or a key makes a legal move. Ask once a frame."""
        if steps is None or not (rows := self._own_rows(steps) & ~steps.done).any():
            return True
        legal = np.ones_like(self._rests) if steps.action_masks is None else steps.action_masks[rows][0]
        keys = [key for key, is_legal in zip(self._choice_keys, legal, strict=True) if is_legal]
        keys += [key for pair in self.keys.continuous for key in pair]
        may_rest = all((self._rests & legal)[part].any() for part in self._spec.branch_slices)
        self._frames_waited += 1
        # The key that ended an episode is no answer to the next, until there has been time to let it go.
        is_new = (self._own_rows(steps) & steps.done).any() and self._frames_waited <= self._reaction
        self._held = {key for key in self._held if is_new and self._pressed(key)}
        return may_rest or any(key and key not in self._held and self._pressed(key) for key in keys)

    def decide(self, steps: Steps) -> Actions:
        actions, own, rows = self._others.decide(steps), self._keyboard.decide(steps), self._own_rows(steps)
        actions.continuous[rows], actions.discrete[rows] = own.continuous[rows], own.discrete[rows]
        self._held, self._frames_waited = {key for key in self._choice_keys if key and self._pressed(key)}, 0
        return actions

    def are_idle(self, actions: Actions) -> NDArray[np.bool_]:
        """Which of these need no key."""
        idle, starts = idle_actions(self._spec, 1), [part.start for part in self._spec.branch_slices]
        rests = self._rests[actions.discrete - idle.discrete + np.array(starts, int)]
        return np.asarray(rests.all(axis=1) & (actions.continuous == idle.continuous).all(axis=1))

    def _own_rows(self, steps: Steps) -> NDArray[np.bool_]:
        if self._agent is None:
            self._agent = int(steps.agent_ids[0])
        return np.asarray(steps.agent_ids == self._agent)
