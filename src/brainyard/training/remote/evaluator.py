"""Evaluation by workers. Each gets the models, and plays its share of the episodes by itself."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Mapping
from time import monotonic

import numpy as np

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import EnvError
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.envs.targets import set_parameters
from brainyard.runs.selection import Returns
from brainyard.training.evaluation import Evaluator
from brainyard.training.remote.crew import MAX_LOSSES_IN_A_ROW, Crew
from brainyard.training.remote.recipe import Recipe

# A worker reports this often, so that a long evaluation does not look like a hang.
_SECONDS_PER_REPORT = 0.25


class EvaluatingHand:
    def __init__(self, recipe: Recipe, max_steps: int, post: int, _serial: int) -> None:
        self._evaluator = Evaluator(recipe.open(post), recipe.copies[post] or 1, max_steps)
        self._playing: Generator[None, None, dict[str, Returns]]

    def begin(
        self, models: Mapping[str, bytes], parameters: Mapping[str, Parameter], seed: int
    ) -> dict[str, Returns] | None:
        set_parameters(self._evaluator.env, parameters)
        self._playing = self._evaluator.playing(
            {name: OnnxBrain(each) for name, each in models.items()}, seed
        )
        return self.go_on()

    def go_on(self) -> dict[str, Returns] | None:
        deadline = monotonic() + _SECONDS_PER_REPORT
        try:
            while monotonic() < deadline:
                next(self._playing)
        except StopIteration as finished:
            returns: dict[str, Returns] = finished.value
            return returns
        return None

    def close(self) -> None:
        self._evaluator.env.close()


class RemoteEvaluator:
    """A lost worker's successor plays the same episodes, so the result does not depend on losses."""

    def __init__(self, crew: Crew) -> None:
        self.crew = crew
        self.on_step: Callable[[], None] = lambda: None
        self._parameters: dict[str, Parameter] = {}
        self._free: set[int] = set()

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters |= values

    def play(self, brains: Mapping[str, OnnxBrain], seed: int) -> dict[str, Returns]:
        crew, losses = self.crew, Counter[int]()
        played: dict[int, dict[str, Returns]] = {}
        models = crew.share({name: brain.model.data for name, brain in brains.items()})
        while len(played) < len(crew):
            self.on_step()
            for post in self._free - played.keys():
                self._free.remove(post)
                crew.ask(post, "begin", models, self._parameters, derive_seed(seed, post))
            for post, kind, returns in crew.replies(_SECONDS_PER_REPORT):
                if kind == "answered" and returns is None:
                    crew.ask(post, "go_on")
                elif kind == "lost":
                    losses[post] += 1
                    if losses[post] == MAX_LOSSES_IN_A_ROW:  # the same episodes would lose the next one too
                        raise EnvError(
                            f"One evaluation lost its worker {losses[post]} times. Use --workers 0 to see "
                            "the fault in this process."
                        )
                else:
                    self._free.add(post)
                    played |= {post: returns} if kind == "answered" else {}
        parts = defaultdict(list)
        for post in sorted(played):
            for name, returns in played[post].items():
                parts[name].append(returns)
        return {name: np.concatenate(each) for name, each in parts.items()}
