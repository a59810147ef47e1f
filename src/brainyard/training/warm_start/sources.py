"""Finding the weights that `--initialize-from` means."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.config.resolve import ResolvedConfig
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import LearnerState
from brainyard.core.readings import has_grid, read_as
from brainyard.core.scores import Score
from brainyard.core.specs import BehaviorSpec
from brainyard.core.system.files import safe_name
from brainyard.core.system.log import log, notify
from brainyard.core.weight_names import with_current_names
from brainyard.envs.grid_readings import readings_in
from brainyard.envs.vec_env import VecEnv
from brainyard.learners.protocol import Learner
from brainyard.nets.onnx.mlagents import read_policy
from brainyard.runs.checkpoints import Checkpoint
from brainyard.runs.folder import CHECKPOINT_SUFFIX, RunFolder
from brainyard.training.warm_start.widening import fitted_to

# How many observations the normaliser of an ML-Agents model is taken to have seen. Its file does not say.
_ASSUMED_STEPS = 200_000


def find_source(source: str, results_dir: Path) -> Path:
    """The path of a run, model or checkpoint. A PyTorch checkpoint stands for the model saved with it."""
    for path in (results_dir / source, Path(source).expanduser()):
        if path.suffix.lower() == ".pt":  # a pickle, which is never opened
            is_latest = path.stem == "checkpoint"
            latest = RunFolder(path.parent.parent).trained_model(path.parent.name, prefer_best=False)
            path = (is_latest and latest) or path.with_suffix(".onnx")
        if path.exists():
            return path
    if source.lower().endswith(".pt"):
        raise InputError(
            f"{source}: PyTorch files are not read, and no .onnx model lies beside it. Name one."
        )
    hint = did_you_mean(source, (each.name for each in results_dir.glob("*/")))
    raise InputError(f"--initialize-from: '{source}' is neither a run in {results_dir} nor a file.{hint}")


@dataclass(frozen=True)
class Weights:
    """One behaviour's weights, with the spec that they were trained for, and their score, if known."""

    source: str
    spec: BehaviorSpec
    state: LearnerState
    score: Score | None = None

    def load_into(self, learner: Learner, spec: BehaviorSpec) -> None:
        learner.restore(
            fitted_to(spec, learner.state(), self.spec, self.state, self.source), weights_only=True
        )


class WarmStart:
    """The weights in one source, by behaviour. It reads at once, since the new run may replace the old."""

    def __init__(self, source: str, results_dir: Path) -> None:
        self._path = path = find_source(source, results_dir)
        folder = RunFolder(path)
        self._found: dict[str, Weights | InputError] = {}
        if path.is_file():
            behavior, weights = _read(path)
            self._found[safe_name(behavior)] = weights
        for name in folder.behaviors_with_models():
            try:
                self._found[name] = _read(folder.trained_model(name, prefer_best=True) or path)[1]
            except InputError as error:  # it matters only if that behaviour appears
                self._found[name] = error

    def lies_in(self, folder: Path) -> bool:
        return self._path.resolve().is_relative_to(folder.resolve())

    def match(self, behaviors: Sequence[str], *, may_add: bool, expected: Collection[str] = ()) -> None:
        """Checks it against a run's first behaviours. With `may_add`, others can follow: the `expected`."""
        by_name_only = may_add and (self._path.is_dir() or self._found.keys() & map(safe_name, expected))
        if len(self._found) == len(behaviors) == 1 and not by_name_only:  # one brain on each side
            self._found = {safe_name(behaviors[0]): self._found.popitem()[1]}
        if not (self._found if by_name_only else self._found.keys() & map(safe_name, behaviors)):
            raise InputError(f"--initialize-from: {self._path} has no model for {', '.join(behaviors)}.")

    def spec_for(self, behavior: str) -> BehaviorSpec | None:
        """The spec of the behaviour's own weights, or else of the only ones."""
        found = (
            next(iter(self._found.values()))
            if len(self._found) == 1
            else self._found.get(safe_name(behavior))
        )
        return found.spec if isinstance(found, Weights) else None

    def weights_for(self, behavior: str) -> Weights | None:
        found = self._found.get(safe_name(behavior))
        if isinstance(found, InputError):
            raise found
        if found is None:
            log.warning("%s has no model for '%s', which starts fresh.", self._path, behavior)
            return None
        log.info("%s starts from the weights in %s.", behavior, self._path)
        return found


class WarmStarts:
    """All the sources that a run starts from: its own `initialize_from`, and those of its behaviours."""

    def __init__(self, config: ResolvedConfig) -> None:
        self._config = config
        self._resumed = config.folder.stored_behaviors() if config.launch.resume else []
        run, results = config.run, config.launch.results
        self._shared = (
            WarmStart(run.initialize_from, results) if run.initialize_from and not self._resumed else None
        )
        named = [] if self._resumed else [config.behavior(name).initialize_from for name in run.behaviors]
        self._own = {source: WarmStart(source, results) for source in set(named) if source}

    def lie_in(self, folder: Path) -> bool:
        return any(start and start.lies_in(folder) for start in (self._shared, *self._own.values()))

    def match(self, behaviors: Sequence[str], *, may_add: bool) -> None:
        if self._shared:
            self._shared.match(behaviors, may_add=may_add, expected=self._config.run.behaviors)

    def readings_for(self, env: VecEnv) -> dict[str, BehaviorSpec]:
        """The specs by which each environment's grids are to be read: as the first weights read them."""
        specs = {name: spec for name, spec in readings_in(env).items() if has_grid(spec)}
        for name, spec in specs.items():
            if (stored := self._spec_for(name)) and (kept := read_as(spec, stored)) != spec:
                specs[name] = kept
                notify(
                    "%s keeps reading its observations in the shapes %s, as its weights do. A new run reads "
                    "them as %s, and may learn better.",
                    name,
                    *([list(each.shape) for each in own.observations] for own in (kept, spec)),
                )
        return specs

    def _spec_for(self, behavior: str) -> BehaviorSpec | None:
        """The spec that the behaviour's first weights were trained for, on a resume too."""
        folder = self._config.folder
        for step in reversed(folder.checkpoint_steps(behavior) if self._resumed else []):
            with suppress(InputError):  # resuming reports a damaged one
                return Checkpoint.read(folder.checkpoint(behavior, step)).spec
        start = self._own_start(behavior) or self._shared
        return start.spec_for(behavior) if start else None

    def weights_for(self, behavior: str) -> Weights | None:
        if own := self._own_start(behavior):
            own.match([behavior], may_add=False)
        start = own or self._shared
        return start.weights_for(behavior) if start else None

    def _own_start(self, behavior: str) -> WarmStart | None:
        source = self._config.behavior(behavior).initialize_from
        if not source or safe_name(behavior) in self._resumed:
            return None
        return self._own.get(source) or WarmStart(source, self._config.launch.results)


def _read(path: Path) -> tuple[str, Weights]:
    if path.suffix.lower() == CHECKPOINT_SUFFIX:
        checkpoint = Checkpoint.read(path)
        return checkpoint.behavior, Weights(str(path), checkpoint.spec, checkpoint.learner)
    info = (brain := load(path)).info
    behavior = re.sub(r"-(best|\d+)$", "", path.stem) if info.step is None else info.behavior
    return behavior, Weights(str(path), info.spec, _state_of(brain, path), info.own_score)


def _state_of(brain: OnnxBrain, path: Path) -> LearnerState:
    info, search = brain.info, brain.model.search
    files = [brain.model.data, *(search.networks.values() if search else ())]
    graphs = [onnx.load_model_from_string(data).graph for data in files]
    constants = [tensor for graph in graphs for tensor in graph.initializer]
    if info.step is None:
        arrays, network = read_policy(graphs[0], info.spec, str(path))
        values = {"network": network, "step": _ASSUMED_STEPS, "algo": "ppo"}
        return LearnerState(arrays, values)
    arrays = with_current_names({tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in constants})
    for beside in (
        path.with_suffix(CHECKPOINT_SUFFIX),
        RunFolder(path.parent).checkpoint(info.behavior, info.step),
        RunFolder(path.parent.parent).checkpoint(info.behavior, info.step),  # a best model that waits
    ):
        if beside.is_file():
            state = Checkpoint.read(beside).learner
            # A file of the right name may still come from another run.
            if all(
                np.array_equal(state.arrays[name], arrays[name])
                for name in state.arrays.keys() & arrays.keys()
            ):
                return state
    values = {"network": info.network, "step": info.step}
    if search:  # it holds every network
        return LearnerState(arrays, {**values, "algo": search.algo})
    log.warning("The checkpoint of %s is not beside it, so only the policy is taken over.", path)
    return LearnerState(arrays, {**values, "algo": info.algo or "ppo"})
