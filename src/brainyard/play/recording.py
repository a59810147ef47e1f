"""Recording what a brain does as a demonstration."""

from itertools import count
from pathlib import Path

import numpy as np

from brainyard.brains.simple import idle_actions
from brainyard.core.errors import EnvError
from brainyard.core.protocols import Brain
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps, join_actions, join_steps
from brainyard.core.system.files import safe_name
from brainyard.engines.unity.demos import encode_demo
from brainyard.learners.imitation.pauses import find_pauses, without_pauses
from brainyard.play.person import Person


def free_demo_path(folder: Path, behavior: str) -> Path:
    stem = safe_name(behavior)
    paths = (folder / (f"{stem}-{number}.demo" if number > 1 else f"{stem}.demo") for number in count(1))
    return next(path for path in paths if not path.exists())


class Recording:
    """A brain that records what another one decides, in the first `episodes` to begin.

    Those that end first would be the short ones. With `only_first`, it follows only the first agent to
    appear. An episode that outlasts `limit` is cut off, and a `Person`'s pauses are left out.
    """

    def __init__(
        self, brain: Brain, spec: BehaviorSpec, episodes: int, limit: int, *, only_first: bool
    ) -> None:
        self._brain, self._spec = brain, spec
        self._wanted, self._limit, self._only_first = episodes, limit, only_first
        self._episodes: list[list[tuple[Steps, Actions]]] = []
        self._open: dict[int, list[tuple[Steps, Actions]]] = {}
        self._asked: dict[int, list[tuple[Steps, Actions]]] = {}  # by row of the last batch
        self.first_agent: int | None = None

    @property
    def is_complete(self) -> bool:
        return len(self._episodes) == self._wanted and not self._open

    def see(self, steps: Steps) -> None:
        """Keeps a batch before it is answered, so that the outcome of the last action is never missing."""
        self._asked, unanswered = {}, idle_actions(self._spec.actions, 1)
        rows = zip(steps.agent_ids.tolist(), steps.done.tolist(), strict=True)
        for row, (agent, is_done) in enumerate(rows):
            self.first_agent = agent if self.first_agent is None else self.first_agent
            is_followed = agent == self.first_agent or not self._only_first
            is_wanted = is_followed and len(self._episodes) < self._wanted
            if agent not in self._open and is_wanted and not is_done:
                self._episodes.append(self._open.setdefault(agent, []))
            if (episode := self._open.get(agent)) is not None:
                episode.append((steps.rows([row]), unanswered))
                if is_done or len(episode) > self._limit:
                    del self._open[agent]
                else:
                    self._asked[row] = episode

    def decide(self, steps: Steps) -> Actions:
        """Answers the batch that it saw last."""
        actions = self._brain.decide(steps)
        for row, episode in self._asked.items():
            episode[-1] = episode[-1][0], Actions(actions.continuous[[row]], actions.discrete[[row]])
        return actions

    def to_demo(self, name: str, behavior: str) -> bytes:
        """A `.demo` file's bytes. Unfinished episodes count as cut short."""
        episodes, spec = [each for each in self._episodes if len(each) > 1], self._spec.actions
        if not episodes:
            raise EnvError("No agent took an action, so there is nothing to save.")
        rows = [row for episode in episodes for row in episode]
        steps, taken = join_steps([row[0] for row in rows]), join_actions([row[1] for row in rows])
        lasts = np.cumsum([len(each) for each in episodes]) - 1
        steps.truncated[lasts], steps.done[lasts] = ~steps.terminated[lasts], True
        if isinstance(self._brain, Person):
            pauses = find_pauses(steps, self._brain.are_idle(taken), self._spec.observations)
            steps, kept = without_pauses(steps, pauses, self._spec.observations)
            taken = taken.rows(kept)
        # Unity's form: each row has the action before it, and an episode's first has zeros.
        has_earlier = np.roll(~steps.done, 1)[:, None]
        continuous = np.roll(spec.to_unit(taken.continuous), 1, axis=0)
        discrete = np.roll(taken.discrete - np.array(spec.starts, int), 1, axis=0)
        return encode_demo(
            name, behavior, self._spec, steps, Actions(continuous * has_earlier, discrete * has_earlier)
        )
