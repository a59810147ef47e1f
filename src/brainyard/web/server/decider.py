"""A served model: checking each request, deciding for many at once, and taking up a new file."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.levels import NO_LEVELS, level_number
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.brains.watcher import ModelWatcher
from brainyard.core.errors import InputError
from brainyard.core.specs import ObservationSpec
from brainyard.core.steps import Actions, Steps, join_steps
from brainyard.web.server.forms import Asker, Question

if TYPE_CHECKING:
    from brainyard.games.rules import Rules

MAX_REMEMBERED_AGENTS = 100_000
_MAX_MEMORY_BYTES = 2**28
_LARGEST = float(np.finfo(np.float32).max)


class Asked(NamedTuple):
    """One request, checked and ready for the model."""

    steps: Steps
    agents: Sequence[Asker]
    client: Hashable
    level: float


class Decider:
    """Decides with a model file, and holds the memories of its clients' agents. `options` are for `load`.

    `checked` and `reload_if_changed` may run on any thread, and `decide` on one at a time.
    """

    def __init__(self, path: Path, rules: "Rules | None" = None, **options: Any) -> None:
        self._path, self.rules, self._options = path, rules, options
        self.watcher = ModelWatcher(known=path)
        brain = load(path, **options)
        self._level = brain.level
        self.spec = rules.spec if rules else brain.spec
        self.current = 1, self._tried(brain)  # its generation and the brain, swapped as one
        self.memories: OrderedDict[Hashable, NDArray[np.float32]] = OrderedDict()  # least recently used first

    def reload_if_changed(self) -> None:
        self.watcher.poll(self._path, self._reload)

    def _reload(self) -> None:
        self.current = self.current[0] + 1, self._tried(load(self._path, **self._options))

    def _tried(self, brain: OnnxBrain) -> OnnxBrain:
        """The brain, checked and after one decision, so that no client waits for a search to compile."""
        brain.bind(self.spec)
        if brain.searcher and brain.model.search and brain.model.search.problems(None) and not self.rules:
            raise InputError(
                f"{self._path} searches with its game's rules. Name the game with --game, or serve the "
                "bare policy with --simulations 0."
            )
        blank = [np.zeros((1, *each.shape)) for each in self.spec.observations]
        if self.rules:
            from brainyard.envs.game_vec_env import GameVecEnv

            brain.decide(GameVecEnv(self.rules, 1).reset(0)[self.rules.name])
        else:
            brain.decide(Steps([0], blank))
        return brain

    def checked(self, question: Question, connection: Hashable = None) -> Asked:
        """A request as steps. Its mistakes are refused here, so that they never fail a batch of others."""
        agents, brain = question.agents, self.current[1]
        level = self._level if question.level is None else level_number(question.level)
        if reason := _why_it_remembers(brain, level):
            ids = {agent.id for agent in agents}
            if None in ids or len(ids) < len(agents):
                raise InputError(f"{reason}. Give each agent its own id.")
        steps = self._positions(agents) if self.rules else self._observed(agents)
        return Asked(steps, agents, connection if question.client is None else question.client, level)

    def _observed(self, agents: Sequence[Asker]) -> Steps:
        wanted, actions = self.spec.observations, self.spec.actions
        masks = np.ones((len(agents), actions.mask_size), bool)
        observations = [np.empty((len(agents), each.size), np.float32) for each in wanted]
        for row, agent in enumerate(agents):
            if agent.moves is not None:
                raise InputError(f"agents.{row}.moves: start the server with --game, or send observations.")
            if agent.observations is None or len(agent.observations) != len(wanted):
                shapes = [list(each.shape) for each in wanted]
                raise InputError(f"agents.{row}.observations: send a list of arrays of the shapes {shapes}.")
            for index, (given, spec) in enumerate(zip(agent.observations, wanted, strict=True)):
                observations[index][row] = _numbers(given, spec, f"agents.{row}.observations.{index}")
            if (mask := agent.action_mask) is not None:
                if len(mask) != actions.mask_size or not all(any(mask[x]) for x in actions.branch_slices):
                    raise InputError(
                        f"agents.{row}.action_mask: send {actions.mask_size} values, with a legal action in "
                        f"each of the branches {list(actions.discrete_branches)}."
                    )
                masks[row] = mask
        shaped = [each.reshape(-1, *spec.shape) for each, spec in zip(observations, wanted, strict=True)]
        return Steps(np.arange(len(agents)), shaped, action_masks=masks)

    def _positions(self, agents: Sequence[Asker]) -> Steps:
        from brainyard.envs.game_vec_env import steps_of
        from brainyard.games.positions import states_after

        assert self.rules
        lines = {}
        for row, agent in enumerate(agents):
            if agent.moves is None or agent.observations is not None or agent.action_mask is not None:
                raise InputError(
                    f"agents.{row}: in a board game, send the moves so far, and no observations."
                )
            lines[f"agents.{row}.moves"] = tuple(agent.moves)
        states = states_after(self.rules, lines)
        view = self.rules.view(states)
        if view.is_over.any():
            raise InputError(f"agents.{view.is_over.argmax()}.moves: that game is over.")
        if (waits := ~view.legal.any(axis=1)).any():
            raise InputError(
                f"agents.{waits.argmax()}.moves: chance is to move. Add its outcome to the moves."
            )
        return steps_of(self.rules, states, np.arange(len(agents)))

    def decide(self, batch: Sequence[Asked]) -> list[dict[str, object] | InputError]:
        """An answer for each request. Those of one level share a call of the model."""
        answers = {
            level: iter(self._decide_at(level, [each for each in batch if each.level == level]))
            for level in dict.fromkeys(each.level for each in batch)
        }
        return [next(answers[each.level]) for each in batch]

    def _decide_at(self, level: float, batch: Sequence[Asked]) -> list[dict[str, object] | InputError]:
        generation, brain = self.current
        if level < 1 and not brain.model.levels:
            return [InputError(f"level: {NO_LEVELS}.") for _ in batch]
        brain.level, steps = level, join_steps([each.steps for each in batch])
        remembers = _why_it_remembers(brain, level)
        actions = self._remembering(brain, steps, batch) if remembers else brain.decide(steps)
        is_sound = np.isfinite(actions.continuous).all(axis=1, keepdims=True).ravel().tolist()
        rows = zip(actions.continuous.tolist(), actions.discrete.tolist(), strict=True)
        answers: list[dict[str, object] | InputError] = []
        start = 0
        for each in batch:
            own = [
                {"id": agent.id, "continuous": continuous, "discrete": discrete}
                for agent, (continuous, discrete) in zip(each.agents, rows, strict=False)
            ]
            answers.append(
                {"actions": own, "generation": generation, "step": brain.info.step}
                if all(is_sound[start : start + len(own)])
                else InputError("These observations are so large that the model overflows. Scale them down.")
            )
            start += len(own)
        return answers

    def _remembering(self, brain: OnnxBrain, steps: Steps, batch: Sequence[Asked]) -> Actions:
        brain.clear_memory()
        split, memories = brain.memory.size, self.memories
        size = split + (brain.intentions.size if brain.model.levels else 0)
        askers = [((each.client, agent.id), agent.reset) for each in batch for agent in each.agents]
        before = np.zeros((len(steps), size), np.float32)
        for row, (key, is_new) in enumerate(askers):
            if (kept := memories.pop(key, None)) is not None and len(kept) == size and not is_new:
                before[row] = kept
        steps.agent_ids = np.arange(len(steps))
        brain.memory.remember(steps, before[:, :split])
        if brain.level < 1:
            brain.intentions.remember(steps, before[:, split:])
        actions = brain.decide(steps)
        after = np.hstack([brain.memory.recall(steps), brain.intentions.recall(steps)])
        for (key, _), own in zip(askers, after, strict=True):
            memories[key] = own[:size].copy()
        while len(memories) > min(MAX_REMEMBERED_AGENTS, _MAX_MEMORY_BYTES // (4 * size)):
            memories.popitem(last=False)
        return actions


def _why_it_remembers(brain: OnnxBrain, level: float) -> str:
    """Why agents must be told apart, if they must."""
    model = brain.model
    if model.memory_size:
        return "This model has memory"
    is_slow = model.levels and model.levels.handicap(level, searches=bool(brain.searcher)).delay
    return "At this level an agent is slow to react, so it keeps to its last decision" if is_slow else ""


def _numbers(given: object, spec: ObservationSpec, place: str) -> NDArray[np.float64]:
    try:
        array = np.array(given)
    except ValueError:  # rows of different lengths
        array = np.empty(0)
    if array.shape not in (spec.shape, (spec.size,)):
        raise InputError(f"{place}: send {spec.size} numbers, flat or in the shape {list(spec.shape)}.")
    if not np.abs(array).max() <= _LARGEST:
        raise InputError(f"{place}: every number must be finite as a 32-bit float.")
    return array.ravel()
