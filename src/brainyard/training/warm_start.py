"""Finding the weights that `--initialize-from` means."""

import logging
from pathlib import Path

import numpy as np
import onnx

from brainyard.brains.onnx_brain import load
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.specs import BehaviorSpec, require_fit
from brainyard.learners.protocol import LearnerState
from brainyard.runs.folder import CHECKPOINT_SUFFIX, RunFolder
from brainyard.training.checkpoints import Checkpoint

log = logging.getLogger("brainyard")


def find_weights(source: str, results_dir: Path, specs: dict[str, BehaviorSpec]) -> dict[str, LearnerState]:
    """Weights by behaviour, from a run id, a run folder, a model or a checkpoint."""
    path = next((each for each in (results_dir / source, Path(source).expanduser()) if each.exists()), None)
    if path is None:
        hint = did_you_mean(source, (each.name for each in results_dir.glob("*/")))
        raise InputError(f"--initialize-from: '{source}' is neither a run in {results_dir} nor a file.{hint}")
    files = sorted(path.glob("*-best.onnx")) if path.is_dir() else [path]
    found = [_read(file) for file in files]
    if len(found) == len(specs) == 1:  # one brain on each side, whatever their names
        found = [(next(iter(specs)), *found[0][1:])]
    weights = {}
    for behavior, spec, state in found:
        if behavior in specs:
            require_fit(spec, specs[behavior], str(path))
            weights[behavior] = state
    if not weights:
        raise InputError(f"--initialize-from: {path} has no best model for {', '.join(specs)}.")
    for behavior in specs.keys() - weights.keys():
        log.warning("%s has no model for '%s', which starts fresh.", path, behavior)
    return weights


def _read(path: Path) -> tuple[str, BehaviorSpec, LearnerState]:
    if path.suffix.lower() == CHECKPOINT_SUFFIX:
        checkpoint = Checkpoint.read(path)
        return checkpoint.behavior, checkpoint.spec, checkpoint.learner
    brain = load(path)
    info = brain.info
    if info.step is None:
        raise InputError(f"--initialize-from: {path} was not made by Brainyard.")
    search = brain.model.search
    graphs = [brain.model.data, *(search.networks.values() if search else ())]
    constants = [tensor for data in graphs for tensor in onnx.load_model_from_string(data).graph.initializer]
    if any(onnx.external_data_helper.uses_external_data(tensor) for tensor in constants):
        raise InputError(f"{path} keeps its weights in other files. Only a self-contained model can be used.")
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in constants}
    for beside in (
        path.with_suffix(CHECKPOINT_SUFFIX),
        RunFolder(path.parent).checkpoint(info.behavior, info.step),
    ):
        if beside.is_file():
            state = Checkpoint.read(beside).learner
            # A file of the right name may still come from another run.
            if all(
                np.array_equal(state.arrays[name], arrays[name])
                for name in state.arrays.keys() & arrays.keys()
            ):
                return info.behavior, info.spec, state
    values = {"network": info.network, "step": info.step}
    if search:  # it holds every network
        return info.behavior, info.spec, LearnerState(arrays, {**values, "algo": search.algo})
    log.warning("The checkpoint of %s is not beside it, so only the policy is taken over.", path)
    return info.behavior, info.spec, LearnerState(arrays, {**values, "algo": "ppo"})
