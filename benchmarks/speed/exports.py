"""One decision of a 32-128-128-4 policy in each exported language, beside onnxruntime at batch 1.

Each figure is the median of several turns, and a turn's is the median of many timed batches of decisions.
"""

import gzip
import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import toolchains
from exported import Exported

import brainyard
from benchmarks.common.harness import print_header, print_machine, print_row
from brainyard.brains.model import Model
from brainyard.brains.model_info import ModelInfo
from brainyard.brains.sessions import open_session
from brainyard.export.api import source_of
from brainyard.export.quantization import rounded_model
from brainyard.runs.best_file import stamped

TURNS = 9
NAMES = {
    "c": "C, gcc -O2",
    "cs": "C#, .NET",
    "js": "JavaScript, node",
    "gdscript": "GDScript",
    "python": "Python",
}
OUTPUT = "deterministic_continuous_actions"


def policy():
    spec = brainyard.BehaviorSpec((brainyard.ObservationSpec((32,)),), brainyard.ActionSpec(4))
    network = brainyard.NetworkSettings(hidden_units=128, num_layers=2, activation="tanh")
    return Model(
        stamped(brainyard.PPO(spec, network=network).export(), ModelInfo("Policy", spec, 0)), "policy"
    )


def onnxruntime_microseconds(data):
    """With its arrays bound beforehand, which is its quickest way from Python."""
    session = open_session(data, "policy")
    seen, action, binding = np.ones((1, 32), np.float32), np.zeros((1, 4), np.float32), session.io_binding()
    seen[:] = np.random.default_rng(0).standard_normal(32)
    binding.bind_input("obs_0", "cpu", 0, np.float32, seen.shape, seen.ctypes.data)
    binding.bind_output(OUTPUT, "cpu", 0, np.float32, action.shape, action.ctypes.data)
    return (
        statistics.median(timeit.repeat(partial(session.run_with_iobinding, binding), number=1000, repeat=51))
        * 1e3
    )


def without_sampling(data):
    """Only the part of the graph that a deterministic decision needs. onnxruntime would run all of it."""
    whole = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(data))
    return onnx.utils.Extractor(whole).extract_model(["obs_0"], [OUTPUT]).SerializeToString()


def kilobytes(model, language):
    return len(gzip.compress(next(iter(source_of(model, language).values())).encode())) / 1000


def main():
    model = policy()
    print_machine()
    versions = [
        toolchains.run(tool(), "--version").splitlines()[0]
        for tool in (toolchains.gcc, toolchains.node, toolchains.godot)
    ]
    dotnet = max(toolchains.dotnet().glob("sdk/*")).name
    print("With {}, node {}, Godot {} and .NET {}.\n".format(*versions, dotnet))
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "onnxruntime": partial(onnxruntime_microseconds, model.data),
            "onnxruntime, cut down": partial(onnxruntime_microseconds, without_sampling(model.data)),
        }
        for language in NAMES:
            brain = Exported(model, language, Path(folder, language), driver="time", c_flags=["-O2"])
            runs[language] = lambda brain=brain: float(brain.run().split()[-1])
        turns = [{name: run() for name, run in runs.items()} for _ in range(TURNS)]
    times = {name: statistics.median(turn[name] for turn in turns) for name in runs}
    weights = sum(
        4 * np.prod(each.dims) for each in onnx.load_model_from_string(model.data).graph.initializer
    )
    rounded = Model(rounded_model(model), "policy")
    print_header("Runs in", "µs", "Against onnxruntime", "KB gzipped", "At int8")
    for name, time in times.items():
        sizes = [f"{kilobytes(each, name):.0f}" if name in NAMES else "" for each in (model, rounded)]
        print_row(NAMES.get(name, name), f"{time:.1f}", f"{times['onnxruntime'] / time:.2f}x", *sizes)
    print(f"\nThe weights take {weights / 1000:.0f} KB.")


if __name__ == "__main__":
    main()
