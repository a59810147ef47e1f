"""Images from every release of Unity's package, live and in `.demo` files."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from deadlines import until
from outside_data import UNITY_DATA, needs_unity_data
from paths import FORMATS
from unity_players import Replay, floats, free_port, hello, report

from brainyard import Actions, InputError, UnityEnv
from brainyard.engines.unity import wire
from brainyard.engines.unity.decoding import AgentDecoder
from brainyard.engines.unity.demos import read_demo
from brainyard.engines.unity.float_order import order_of_pictures
from brainyard.engines.unity.images import PngDecoder, encode_pngs, padded_mapping
from brainyard.engines.unity.wire import MalformedError, messages, varint

FIRST, LAST = "channels_first", "channels_last"
TWO_CHOICES = {"branch_count": 1, "branches": [2]}
NOISE = np.random.default_rng(0).random((3, 12, 16), np.float32)
CONFIG = """default_settings:
  hyperparameters: {batch_size: 8, buffer_size: 64}
  network_settings: {hidden_units: 4, vis_encode_type: fully_connected}
"""


def picture(seed=0, height=12, width=16):
    """Sky, ground and a few boxes."""
    rng = np.random.default_rng(seed)
    image = np.empty((3, height, width), np.float32)
    image[:] = rng.random((3, 1, 1))
    image[:, rng.integers(1, height) :] = rng.random((3, 1, 1))
    for top, left in rng.integers(0, (height - 3, width - 3), (3, 2)):
        image[:, top : top + height // 4, left : left + width // 4] = rng.random((3, 1, 1))
    return image


def written(image, order):
    """As `ObservationWriter` fills its list, number by number."""
    channels, height, width = image.shape
    c, h, w = np.indices(image.shape)
    places = (c * height + h) * width + w if order == FIRST else (h * width + w) * channels + c
    numbers = np.empty(image.size, np.float32)
    numbers[places] = image
    return numbers.reshape(image.shape)


def agent(order, *images, **fields):
    sensors = [floats(written(each, order), axis_kinds=[1, 2, 2]) for each in images]
    return {"id": 1, "observations": sensors, **fields}


def calls(package, order, *moments):
    agents = (report({"A?team=0": [agent(order, *each)]}, {"A?team=0": TWO_CHOICES}) for each in moments)
    return [*hello(package), *agents]


def seen(package, order, *moments, **settings):
    with UnityEnv(editor_port=(port := free_port()), **settings) as env:
        Replay(port, calls(package, order, *moments))
        batches = [env.reset(0)]
        for _ in until(lambda: len(batches) >= len(moments)):
            batches.extend(filter(None, [env.step({"A": Actions(None, [[0]])})]))
    return [[each[0] for each in batch["A"].observations] for batch in batches]


def unitys_demo(path, order, images):
    rows = [
        messages.DemoRow(
            agent=messages.Agent(**agent(order, image, done=row % 4 == 3)).SerializeToString(),
            action={"discrete": [row % 2]},
        )
        for row, image in enumerate(images)
    ]
    behavior = messages.Behavior(name="A?team=0", actions=TWO_CHOICES)
    head, *body = (
        varint(each.ByteSize()) + each.SerializeToString()
        for each in (messages.DemoSummary(version=1, steps=len(rows)), behavior, *rows)
    )
    Path(path).write_bytes(b"".join([head.ljust(33, b"\0"), *body, head]))
    return Path(path)


@pytest.fixture
def decoded(monkeypatch):
    """The first image of each batch that a player or a file gave."""
    images, decode = [], AgentDecoder.decode

    def spy(self, data):
        images.append((steps := decode(self, data)).observations[0][0])
        return steps

    monkeypatch.setattr(AgentDecoder, "decode", spy)
    return images


@pytest.mark.parametrize(
    ("package", "order"),
    [("3.0.0-exp.1", LAST), ("4.0.1", FIRST), ("4.2.0-pre.1", FIRST), ("4.10.0", FIRST), ("5.0.0", FIRST)],
)
def test_the_package_version_gives_the_order(package, order, caplog):
    np.testing.assert_array_equal(seen(package, order, [NOISE]), [[NOISE]])
    assert "uncompressed" not in caplog.text


@pytest.mark.parametrize("order", [FIRST, LAST])
@pytest.mark.parametrize("package", ["4.0.0", "unknown"])
def test_where_the_version_cannot_say_the_pictures_do_once_they_show_something(package, order, caplog):
    moments = [[0 * NOISE, 0 * NOISE], [NOISE, picture()], [NOISE, NOISE]]
    np.testing.assert_array_equal(seen(package, order, *moments), moments)
    assert re.findall(r"By the pictures, it is (\w+)", caplog.text) == [order]


@pytest.mark.parametrize("order", [FIRST, LAST])
def test_pictures_that_cannot_tell_need_the_flag_unless_they_have_one_channel(order):
    with pytest.raises(InputError, match="give --float-images=channels_last, and from"):
        seen("4.0.0", order, [NOISE])
    np.testing.assert_array_equal(seen("4.0.0", order, [NOISE], float_images=order), [[NOISE]])
    np.testing.assert_array_equal(seen("4.0.0", order, [NOISE[:1]]), [[NOISE[:1]]])


def one_hot(seed, size):
    rng, kinds = np.random.default_rng(seed), np.zeros((20, 20), int)
    for top, left in rng.integers(0, 20, (8, 2)):
        kinds[top : top + size, left : left + size] = rng.integers(1, 5)
    return np.eye(5, dtype=np.float32)[kinds].transpose(2, 0, 1)[1:]


def grey(image):
    return np.repeat(image.mean(axis=0, keepdims=True), 4, axis=0)


def sky(seed):
    colours = np.linspace(*np.random.default_rng(seed).random((2, 3), np.float32), 24)
    return np.broadcast_to(colours.T[:, :, None], (3, 24, 24))


CLEAR = {
    "camera": lambda seed: picture(seed, 36, 48),
    "grey stack": lambda seed: grey(picture(seed, 36, 48)),
    "fresh stack": lambda seed: np.concatenate([0 * picture(), picture(seed)]),
    "pixel art": lambda seed: picture(seed).repeat(6, axis=1).repeat(6, axis=2),
    "sky": sky,
}
UNCLEAR = {
    "noise": lambda seed: np.random.default_rng(seed).random((3, 9, 9), np.float32),
    "grey sky": lambda seed: grey(sky(seed)),
    "single cells": lambda seed: one_hot(seed, 1),
    "patches": lambda seed: one_hot(seed, 3),
    "tiny": lambda seed: np.random.default_rng(seed).random((3, 2, 2), np.float32),
}


@pytest.mark.parametrize("order", [FIRST, LAST])
@pytest.mark.parametrize("kind", [*CLEAR, *UNCLEAR])
def test_pictures_never_tell_the_wrong_order(kind, order):
    draw = (CLEAR | UNCLEAR)[kind]
    told = [order_of_pictures(written(draw(seed), order)[None]) for seed in range(30)]
    assert set(told) <= {order, None}
    assert kind in UNCLEAR or told.count(order) >= 27


@needs_unity_data
@pytest.mark.parametrize("order", [FIRST, LAST])
@pytest.mark.parametrize("name", ["testdcvis", "testhybridvis"])
def test_each_frame_of_unitys_own_camera_tells_its_order(name, order):
    frames = read_demo(UNITY_DATA / f"demos/{name}.demo").steps.observations[0]
    assert {order_of_pictures(written(each, order)[None]) for each in frames} == {order}


@pytest.mark.parametrize("order", [FIRST, LAST])
def test_unitys_demonstrations_are_read_by_their_pictures(order, caplog, command):
    images = [0 * NOISE, *map(picture, range(7))]
    demo = read_demo(unitys_demo("a.demo", order, images))
    np.testing.assert_array_equal(demo.steps.observations[0], images)
    assert re.findall(r"a\.demo .* By the pictures, it is (\w+)", caplog.text) == [order]

    path = unitys_demo("b.demo", order, [NOISE] * 8)
    with pytest.raises(InputError, match=r"b\.demo does not say.*--float-images"):
        read_demo(path)
    np.testing.assert_array_equal(read_demo(path, order).steps.observations[0], [NOISE] * 8)
    assert command("inspect", path, "--json").json["demos"][0]["episodes"] == 2


@pytest.mark.parametrize("given", [None, FIRST])
def test_our_own_demonstrations_read_as_they_were_written(given, caplog):
    demo = read_demo(FORMATS / "version-1/floats.demo", given)
    numbers = np.arange(288, dtype=np.float32).reshape(3, 6, 8, 2).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(demo.steps.observations[0], numbers * 37 % 101 / 101)
    assert not caplog.text


@pytest.mark.long
@pytest.mark.parametrize("name", ["learn", "train"])
def test_a_run_of_version_1_keeps_the_order_that_it_was_trained_with(name, command, decoded):
    def run(*flags):
        Replay(port := free_port(), [*calls("4.1.0", FIRST, *[[NOISE]] * 3), wire.GOODBYE])
        Path("c.yaml").write_text(CONFIG)
        own = {
            "learn": ["c.yaml", f"--editor-port={port}"],
            "train": ["unity", "--set", f"env_args.editor_port={port}"],
        }
        done = command(name, *own[name], "--run-id=x", *flags)
        assert done.status == 0, done.err
        return "scrambles them" in done.err, decoded[-1].tolist()

    right, scrambled = (False, NOISE.tolist()), (True, NOISE.reshape(12, 16, 3).transpose(2, 0, 1).tolist())
    assert run() == run("--resume") == right
    stored = Path("results/x/configuration.yaml")
    stored.write_text(stored.read_text().replace("format_version: 3", "format_version: 1"))
    assert run("--resume") == run("--resume") == scrambled
    assert name == "train" or run("--resume", "--inference") == scrambled
    assert run("--resume", f"--float-images={FIRST}") == run("--resume") == right

    model = onnx.load("results/x/A.onnx")
    for version, (_, wanted) in ((2, right), (1, scrambled)):
        (entry,) = (each for each in model.metadata_props if each.key == "brainyard")
        entry.value = re.sub(r'"format_version": \d', f'"format_version": {version}', entry.value)
        onnx.save(model, "alone.onnx")
        if name == "learn":
            run("--inference", "--initialize-from=alone.onnx")
        else:
            Replay(port := free_port(), [*calls("4.1.0", FIRST, [NOISE]), wire.GOODBYE])
            Path("e.yaml").write_text(f"target: unity\nenv_args: {{editor_port: {port}}}")
            decoded.clear()
            command("eval", "alone.onnx", "e.yaml")
        assert decoded[-1].tolist() == wanted


@pytest.mark.long
def test_the_flag_reaches_demonstrations_and_version_1_keeps_its_reading_of_them(command, decoded):
    unitys_demo("a.demo", FIRST, [NOISE] * 16)
    clone = ("train", "a.demo", "--set", "network_settings.hidden_units=4")
    assert "give --float-images=channels_last" in command(*clone, "--max-opts=1").err
    assert command(*clone, "--max-opts=1", f"--float-images={FIRST}").status == 0
    np.testing.assert_array_equal(decoded[-1], NOISE)

    stored = Path("results/a/configuration.yaml")
    stored.write_text(
        re.sub(r" +float_images.*\n", "", stored.read_text().replace("version: 3", "version: 1"))
    )
    for opts in (2, 3):
        assert command(*clone, "--resume", f"--max-opts={opts}").status == 0
        np.testing.assert_array_equal(written(decoded[-1], LAST), NOISE)

    guides = (
        "  reward_signals: {gail: {demo_path: a.demo, network_settings: {vis_encode_type: fully_connected}}}"
    )
    Path("c.yaml").write_text(f"{CONFIG}{guides}\n  behavioral_cloning: {{demo_path: a.demo}}")
    Replay(port := free_port(), [*calls("4.0.0", FIRST, [NOISE]), wire.GOODBYE])
    decoded.clear()
    done = command("learn", "c.yaml", f"--editor-port={port}", f"--float-images={FIRST}")
    assert done.status == 0, done.err
    np.testing.assert_array_equal(decoded, [NOISE] * 3)


def test_the_flag_is_refused_where_it_would_do_nothing(command):
    done = command("train", "CartPole-v1", f"--float-images={FIRST}")
    assert (done.status, "this run has none" in done.err) == (2, True)


def stack_of(frames, slots):
    """As packages before 4.1.0 send it."""
    channels = len(frames[0])
    one = padded_mapping(channels)
    mapping = [each if each < 0 else each + slot * channels for slot in range(slots) for each in one]
    black = encode_pngs(np.zeros((3, *frames[0].shape[1:]), np.float32))
    return mapping, black * (slots - len(frames)) + b"".join(map(encode_pngs, frames))


@pytest.mark.parametrize(("channels", "slots"), [(4, 2), (5, 3), (7, 4), (3, 2)])
def test_the_empty_frames_of_a_stack_are_zeros_and_come_first(channels, slots):
    frames = np.random.default_rng(0).integers(0, 2, (slots, channels, 4, 6)).astype(np.float32)
    frames[0] = 0  # a real frame may be black too
    sent = [stack_of(frames[:filled], slots) for filled in range(1, slots + 1)]
    sensor = {"shape": [slots * channels, 4, 6], "is_png": True, "channel_mapping": sent[0][0]}
    agents = [{"id": n, "observations": [{**sensor, "pngs": pngs}]} for n, (_, pngs) in enumerate(sent)]
    with UnityEnv(editor_port=(port := free_port())) as env:
        Replay(port, [*hello(), report({"A?team=0": agents}, {"A?team=0": TWO_CHOICES})])
        (stacks,) = env.reset(0)["A"].observations
    for filled, stack in enumerate(stacks, 1):
        wanted = np.concatenate([0 * frames[filled:], frames[:filled]])
        np.testing.assert_array_equal(stack, wanted.reshape(-1, 4, 6))


def test_a_stack_that_lacks_a_real_png_is_still_malformed():
    mapping, _ = stack_of([white := np.ones((4, 2, 2), np.float32)], 2)
    for pngs in (encode_pngs(white) + encode_pngs(white[:3]), encode_pngs(white), encode_pngs(white) * 3):
        with pytest.raises(MalformedError, match="whole PNGs, not 4"):
            PngDecoder((8, 2, 2), mapping).decode([pngs])
