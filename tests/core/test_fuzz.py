"""Every parser of ours either reads damaged input or refuses it in words. FUZZ_ROUNDS=20000 goes deeper."""

import json
import os
import queue
import random
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import safetensors.numpy
from worlds import vector_spec

import brainyard
from brainyard import (
    PPO,
    Actions,
    ActionSpec,
    BehaviorSpec,
    BrainyardError,
    InputError,
    ObservationSpec,
    Steps,
)
from brainyard.agents.parts import ALL
from brainyard.brains.model_info import ModelInfo
from brainyard.core.samplers import Sampler
from brainyard.engines.unity import wire
from brainyard.engines.unity.channels import EngineChannel, ParametersChannel, StatisticsChannel
from brainyard.engines.unity.demos import encode_demo, read_demo
from brainyard.engines.unity.encoding import AgentEncoder, describe_behavior
from brainyard.engines.unity.float_order import FloatOrder
from brainyard.engines.unity.session import Session
from brainyard.engines.unity.side_channels import ChannelRouter
from brainyard.runs.best_file import stamped
from brainyard.runs.checkpoints import Checkpoint
from brainyard.runs.history import events
from brainyard.runs.history.series import History

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 300))
SPEC = BehaviorSpec((ObservationSpec((2,)), ObservationSpec((3, 3, 3))), ActionSpec(1, (2,)))
STEPS = Steps(
    [1, 1], [np.ones((2, 2)), np.zeros((2, 3, 3, 3))], [0, 1], [False, True], action_masks=np.ones((2, 2))
)
ODD_VALUES = [None, True, -1, 0, 2**70, 1e308, float("inf"), float("nan"), "", "x", [], [[]], {}, {"a": 1}]


def damaged(data):
    rng = random.Random(0)
    for _ in range(ROUNDS):
        mutant = bytearray(data)
        for _ in range(rng.choice([1, 1, 1, 2, 8])):
            at = rng.randrange(len(mutant) + 1)
            new = rng.choice([rng.randbytes(1), bytes([rng.randrange(8)]), b"\xff\xff\xff\xff\x7f", b""])
            mutant[at : at + rng.choice([len(new), len(new), len(new), 1, 9999])] = new
        yield bytes(mutant)


def odd_copies(value):
    """Each place in a JSON value, with each odd value in it, and without it."""
    yield from ODD_VALUES
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for odd in odd_copies(value[key]):
            yield {**value, key: odd} if isinstance(value, dict) else [*value[:key], odd, *value[key + 1 :]]
        if isinstance(value, dict):
            yield {name: each for name, each in value.items() if name != key}


def some(values):
    values = list(values)
    return random.Random(0).sample(values, min(len(values), ROUNDS))


def refusals(read, inputs):
    count = 0
    for each in inputs:
        try:
            read(each)
        except BrainyardError:
            count += 1
    return count


def file_of(data, name="file"):
    Path(name).write_bytes(data)
    return Path(name)


def test_demonstrations():
    def read(data):
        demo = read_demo(file_of(data))
        return demo.decisions(), demo.returns()

    good = encode_demo("name", "Walker", SPEC, STEPS, Actions([[0], [1]], [[0], [1]]))
    assert read(good)[1].tolist() == [1]
    assert 0 < refusals(read, damaged(good)) < ROUNDS


def test_event_files():
    body = events.encode_event(step=3, summary={"values": [{"tag": "Losses/Value Loss", "scalar": 0.5}]})[
        12:-4
    ]

    def framed(body):
        length = struct.pack("<Q", len(body))
        return length + events._checksum(length) + body + events._checksum(body)

    def points(data):
        (history := History()).read_events(file_of(data))
        return [point for series in history.behaviors.values() for x in series.curves.values() for point in x]

    assert all(set(points(each)) <= {(3, 0.5)} for each in damaged(framed(body) * 3))
    assert all((3, 0.5) in points(framed(each) + framed(body)) for each in damaged(body))


def test_side_channels():
    parameters, statistics, engine = (
        ParametersChannel(),
        StatisticsChannel(),
        EngineChannel({"time_scale": 2}),
    )
    parameters.set({"mass": 1.0, "size": Sampler("uniform", (1.0, 2.0), 0)})
    statistics.record({"speed": 3.0})
    board = ChannelRouter([parameters, statistics, engine])
    good = board.greetings() + board.outgoing()
    board.deliver(good)
    assert 0 < refusals(board.deliver, damaged(good)) < ROUNDS


def test_wire_messages():
    hello = {"api_version": wire.API_VERSION, "package_version": "3.0.0", "capabilities": wire.CAPABILITIES}
    said = {
        "introduction": {"behaviors": [describe_behavior("A?team=0", SPEC.actions)]},
        "report": {"agents": {"A?team=0": AgentEncoder(SPEC, png=True).encode(STEPS, ALL)}},
    }
    greeting, report = (
        wire.messages.Envelope(header={"status": wire.OK}, from_player=each).SerializeToString()
        for each in ({"introduction": hello}, said)
    )

    def hear(*messages):
        session = Session({}, ChannelRouter([]), 0, partial(FloatOrder.of_package, given=None))
        calls = (SimpleNamespace(data=data, peer="", port=0, answers=queue.Queue()) for data in messages)
        return [session.receive(call) for call in calls][-1]

    assert hear(greeting, report, report)[0].steps.rewards.tolist() == [0, 1]
    for before in ((), (greeting,), (greeting, report)):
        assert refusals(lambda data, x=before: hear(*x, data), damaged(report if before else greeting))


def test_checkpoints():
    state = brainyard.LearnerState({"weight": np.ones(3, np.float32)}, {"steps": 1})
    good = Checkpoint("A", SPEC, 1, 1, 1.0, [1.0], state).to_bytes()
    for data in damaged(good):
        with suppress(InputError):
            assert all(
                x.tobytes() == bytes(np.ones(3, "f"))
                for x in Checkpoint.read(file_of(data)).learner.arrays.values()
            )
    with safetensors.safe_open(file_of(good), "numpy") as file:
        header = json.loads(file.metadata()["brainyard"])
    with pytest.raises(InputError, match="checksum"):
        Checkpoint.read(file_of(good.replace(b'opts\\": 1', b'opts\\": 7')))
    del header["header_crc32"]
    files = (
        safetensors.numpy.save(state.arrays, {"brainyard": json.dumps(x)}) for x in some(odd_copies(header))
    )
    assert refusals(lambda data: Checkpoint.read(file_of(data)), files) > 100


def test_model_metadata():
    spec = brainyard.make_env("CartPole-v1", 1).specs["CartPole-v1"]
    info = ModelInfo("A", spec, 1, brainyard.Score.of(np.arange(3.0)), standing={"elo": 1.0})
    model = onnx.load_model_from_string(stamped(PPO(spec).export(), info))
    (entry,) = model.metadata_props

    def use(metadata):
        entry.value = json.dumps(metadata)
        brain = brainyard.OnnxBrain(model.SerializeToString())
        return brain.act(np.zeros(4)), brain.info.to_json(), str(brain.info.score)

    assert use(good := json.loads(entry.value))[0] in (0, 1)
    assert refusals(use, some(odd_copies(good))) > 100


def test_a_model_cannot_read_another_file():
    model = onnx.load_model_from_string(
        stamped(PPO(vector_spec()).export(), ModelInfo("A", vector_spec(), 1))
    )
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert Path("weights").exists()
    with pytest.raises(InputError, match="other files"):
        brainyard.load("model.onnx")


UNDER_A_CAP = """
import json, resource, sys
from brainyard import cli
import brainyard.training.api, brainyard.engines.unity.demos, brainyard.games.checks
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for arguments in json.loads(sys.argv[1]):
    print(cli.run(arguments))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
def test_input_past_a_limit_is_refused_within_a_gibibyte():
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    Path("aliases.yaml").write_text(f"a0: &a0 [1]\n{aliases}")
    Path("deep.yaml").write_text("a: " + "[" * 100_000)
    for name in ("large.onnx", "large.demo", "large.yaml"):
        with Path(name).open("wb") as file:
            file.truncate(2**33)
    good = encode_demo("name", "Walker", SPEC, STEPS, Actions([[0], [1]], [[0], [1]]))
    small = good[good.index(b"IHDR") :][:21]
    large = b"IHDR" + struct.pack(">II", 2**16, 2**16) + small[12:17]
    Path("image.demo").write_bytes(good.replace(small, large + struct.pack(">I", zlib.crc32(large))))
    cases = {
        "100,000 values": ["train", "aliases.yaml"],
        "20 levels": ["train", "deep.yaml"],
        "256 KiB": ["train", "large.yaml"],
        "1 GiB limit for a model": ["inspect", "large.onnx"],
        "1 GiB limit for a demonstration": ["inspect", "large.demo"],
        "(65536, 65536)": ["inspect", "image.demo"],
    }
    arguments = [sys.executable, "-c", UNDER_A_CAP, json.dumps([*cases.values()])]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["2"] * len(cases), done.stderr
    assert all(words in line for words, line in zip(cases, done.stderr.splitlines(), strict=True)), (
        done.stderr
    )
