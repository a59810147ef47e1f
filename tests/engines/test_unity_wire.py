import io
import logging
import struct
from pathlib import Path

import numpy as np
import pytest
from compile_protos import SOURCES, compile_proto
from deadlines import DEADLINE, join, until
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from hypothesis import given, strategies as st
from outside_data import UNITY_DATA, needs_unity_data
from PIL import Image
from unity_players import Guess, Replay, ask_peer, floats, free_port, hello, in_background, report

import brainyard
from brainyard import (
    Actions,
    ActionSpec,
    BehaviorSpec,
    EnvError,
    InputError,
    ObservationSpec,
    Steps,
    UnityEnv,
)
from brainyard.core.samplers import Sampler
from brainyard.engines.unity import wire
from brainyard.engines.unity.channels import EngineChannel, ParametersChannel, StatisticsChannel
from brainyard.engines.unity.demos import read_demo
from brainyard.engines.unity.encoding import ActionEncoder
from brainyard.engines.unity.images import PngDecoder, encode_pngs
from brainyard.engines.unity.remote_brain import RemoteBrain
from brainyard.engines.unity.side_channels import ChannelRouter, packed
from brainyard.engines.unity.wire import messages
from brainyard.tasks.balance import Balance

TWO_CHOICES = {"branch_count": 1, "branches": [2]}


@pytest.fixture
def editor():
    with UnityEnv(editor_port=free_port(), timeout_wait=DEADLINE) as env:
        env.port = env.settings.editor_port
        yield env


def png(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def one_agent(*observations, name="A?team=0", **fields):
    return report({name: [{"id": 1, "observations": observations, **fields}]}, {name: TWO_CHOICES})


def random_actions(env, batches, seed=0):
    return {
        name: brainyard.RandomBrain(env.specs[name].actions, seed).decide(s) for name, s in batches.items()
    }


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_the_shipped_descriptors_match_their_sources(source):
    compile_proto(source, Path("fresh.binpb").absolute())
    fresh, shipped = (path.read_bytes() for path in (Path("fresh.binpb"), source.with_suffix(".binpb")))
    assert FileDescriptorSet.FromString(fresh) == FileDescriptorSet.FromString(shipped)


def unity_traffic(rng):
    """Every kind of observation and action, with teams, groups, endings and a behaviour that comes late."""

    def pngs(count):
        return b"".join(png(rng.integers(0, 256, (5, 7, 3), np.uint8)) for _ in range(count))

    def image(channels, count, mapping=()):
        return {"shape": [channels, 5, 7], "is_png": True, "pngs": pngs(count), "channel_mapping": mapping}

    def seer(number, **fields):
        observations = [
            floats(rng.normal(size=4), name="vector", axis_kinds=[1]),
            image(3, 1),
            floats(rng.normal(size=2), name="goal", kind=1),
            image(1, 1),
            image(5, 2),
            floats(rng.normal(size=(3, 2)), name="entities", axis_kinds=[4, 1]),
            image(2, 2, [0, 0, 0, 1, 1, 1]),
            image(4, 2, [0, 1, -1, 2, 3, -1]),
        ]
        return {"id": number, "reward": rng.normal(), "observations": observations, **fields}

    def plain(number, **fields):
        return {"id": number, "observations": [floats(rng.normal(size=3))], **fields}

    hybrid = {"continuous": 2, "branch_count": 2, "branches": [3, 300]}
    mask = bytes([1, 0, 0, *rng.integers(0, 2, 299), 0])
    return [
        report(
            {"Seer?team=0": [seer(1, forbidden=mask), seer(-2)], "Seer?team=1": [seer(3, group_id=2)]},
            {"Seer?team=0": hybrid, "Seer?team=1": hybrid},
        ),
        report(
            {"Seer?team=0": [seer(1, done=True), seer(-2, done=True, interrupted=True)], "Seer?team=1": []}
        ),
        report(
            {
                "Seer?team=1": [seer(3, done=True, group_id=2, group_reward=0.5), seer(3, forbidden=mask)],
                "Walker?team=0": [plain(7, reward=-1.0), plain(8)],
                "Picker?team=0": [plain(2**31 - 1, forbidden=bytes([0, 1]))],
            },
            {"Walker?team=0": {"continuous": 40}, "Picker?team=0": TWO_CHOICES},
        ),
    ]


def assert_same_rows(steps, rows, theirs):
    for side, own in (("deciding", rows & ~steps.done), ("done", rows & steps.done)):
        expected = theirs[side]
        assert steps.agent_ids[own].tolist() == expected["ids"]
        assert steps.rewards[own].tolist() == expected["rewards"]
        for column, key in ((steps.group_ids, "groups"), (steps.group_rewards, "group_rewards")):
            assert (np.zeros(len(steps)) if column is None else column)[own].tolist() == expected[key]
        sized = [each for each in expected["observations"] if np.size(each) or not own.any()]
        for values, wanted in zip(steps.observations, sized, strict=own.any()):
            assert values[own].tolist() == wanted
    assert steps.truncated[rows & steps.done].tolist() == theirs["done"]["interrupted"]
    assert (steps.terminated ^ steps.truncated == steps.done).all()
    if forbidden := theirs["deciding"]["forbidden"]:
        assert (~steps.action_masks[rows & ~steps.done]).tolist() == np.hstack(forbidden).tolist()


@pytest.mark.peer
def test_ml_agents_reads_the_same_traffic_as_the_same_arrays(editor):
    calls = unity_traffic(np.random.default_rng(0))
    player = Replay(editor.port, [*hello(), *calls, wire.GOODBYE])
    seen = [editor.reset(5)]
    assert list(editor.specs) == ["Seer"]
    sent = [random_actions(editor, seen[0])]
    for _ in calls[1:]:
        seen.append(editor.step(sent[-1]))
        sent.append(random_actions(editor, seen[-1]))
    with pytest.raises(brainyard.EnvClosedError, match="left Play mode"):
        editor.step(sent[-1])
    join(player.thread)
    welcome, reset = (messages.Envelope.FromString(each).from_trainer for each in player.answers[:2])
    assert (welcome.welcome.seed, welcome.welcome.api_version, reset.orders.command) == (5, "1.5.0", 1)

    (theirs,) = ask_peer(
        "decode", [[[a.hex(), b.hex()] for a, b in zip(calls, player.answers[2:], strict=False)]]
    )
    assert [sorted(each) for each in seen] == [["Seer"], ["Seer"], ["Picker", "Seer", "Walker"]]
    for batches, actions, message in zip(seen, sent, theirs, strict=True):
        for name, expected in message.items():
            behavior, team = wire.split_name(name)
            steps, spec = batches[behavior], editor.specs[behavior]
            rows = (np.zeros(len(steps)) if steps.team_ids is None else steps.team_ids) == team
            assert_same_rows(steps, rows, expected)
            observations, *sizes = expected["spec"]
            assert sizes == [spec.actions.continuous_size, list(spec.actions.discrete_branches)]
            assert [[list(o.shape), o.name, o.is_goal, o.is_entity_list] for o in spec.observations] == [
                [shape, name, kind == 1, 4 in axes] for shape, name, kind, axes in observations
            ]
            own, given = rows & ~steps.done, actions[behavior]
            pairs = zip(given.continuous[own].tolist(), given.discrete[own].tolist(), strict=True)
            assert expected["actions"] == list(map(list, pairs))


class Everything:
    """An `Env` with each kind of observation, two teams and groups."""

    observations = (
        ObservationSpec((3,), "goal", is_goal=True),
        ObservationSpec((4, 2, 3), "grid"),
        ObservationSpec((2, 3), "others", is_entity_list=True),
    )
    specs = {"All": BehaviorSpec(observations, ActionSpec(1, (2, 3)))}  # noqa: RUF012

    def __init__(self):
        self.given, self.got = [], []

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        return self.step(None)

    def step(self, actions):
        self.got += [actions["All"]] if actions else []
        views = [self.rng.integers(0, 256, (4, *each.shape)) / np.float32(255) for each in self.observations]
        groups = {"team_ids": [0, 0, 0, 2], "group_ids": [1, 1, 0, 3], "group_rewards": [0.5, 0.5, 0, -1]}
        legal = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 1, 1], [0, 1, 1, 0, 1], [1, 0, 0, 0, 1]])
        self.given.append(
            Steps([4, 5, 4, 6], views, [1, 2, 0, 4], [1, 0, 0, 0], [0, 1, 0, 0], action_masks=legal, **groups)
        )
        return {"All": self.given[-1]}


def exchange_everything(editor, as_png):
    """One step between our two ends: the world, its calls, and what the trainer got and sent."""
    world, calls = Everything(), []

    def play():
        brain = RemoteBrain(editor.port, wait=DEADLINE, png=as_png)
        send = brain._rpc
        brain._rpc = lambda data: calls.append(data) or send(data)
        brain.drive(world)

    player = in_background(play)
    batches = editor.reset(0)
    actions = random_actions(editor, batches)
    editor.step(actions)
    editor.close()
    join(player)
    return world, calls, batches, actions


@pytest.mark.parametrize("as_png", [False, True])
def test_both_ends_carry_everything_unchanged(editor, as_png):
    world, _, batches, actions = exchange_everything(editor, as_png)
    assert editor.specs == world.specs
    for column in (
        "agent_ids",
        "rewards",
        "terminated",
        "truncated",
        "action_masks",
        "team_ids",
        "group_ids",
    ):
        np.testing.assert_array_equal(getattr(batches["All"], column), getattr(world.given[0], column))
    for kind in ("continuous", "discrete"):
        np.testing.assert_array_equal(getattr(world.got[0], kind)[2:], getattr(actions["All"], kind)[2:])


@pytest.mark.peer
@pytest.mark.parametrize("as_png", [False, True])
def test_ml_agents_reads_our_player(editor, as_png):
    world, calls, batches, _ = exchange_everything(editor, as_png)
    ((theirs,),) = ask_peer("decode", [[[calls[0].hex(), ""]]])
    for steps in (world.given[0], batches["All"]):
        for team in (0, 2):
            assert_same_rows(steps, steps.team_ids == team, theirs[f"All?team={team}"])


@pytest.mark.peer
def test_the_real_unity_environment_drives_our_player(command):
    assert command("player", "balance", "--num-envs=3", "--make-build=my build").status == 0
    theirs = ask_peer("drive", {"build": "./my build", "port": free_port(), "steps": 40})
    scene = Balance(3)
    scene.set_parameters({"gravity": 5.0})
    batches = scene.reset(7)
    for expected in theirs["seen"]:
        steps = batches["Balance"]
        steps.rewards = steps.rewards.astype(np.float32)
        assert_same_rows(steps, np.ones(len(steps), bool), expected)
        batches = scene.step({"Balance": Actions(np.tile([0.5, -1.0], (len(steps), 1)))})
    assert any(each["done"]["ids"] for each in theirs["seen"])
    assert (theirs["name"], theirs["statistics"]) == ("Balance?team=0", ["Balance/Distance"])


def image_sent_both_ways(shape):
    """A call that holds one image as a PNG and as floats, and the array that both stand for."""
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    camera = {"shape": shape, "is_png": True, "pngs": png(pixels)}
    call = one_agent(camera, floats(pixels / np.float32(255), shape))
    return call, pixels.transpose(2, 0, 1)[None] / np.float32(255)


@pytest.mark.parametrize(
    ("package", "shape"), [("2.0.1", (5, 7, 3)), ("2.3.0-exp.3", (5, 7, 3)), ("3.0.0", (3, 5, 7))]
)
def test_images_are_what_unitys_inference_sees_whatever_the_package(editor, package, shape):
    call, wanted = image_sent_both_ways(shape)
    Replay(editor.port, [*hello(package), call])
    for observation in editor.reset(0)["A"].observations:
        np.testing.assert_array_equal(observation, wanted)


@pytest.mark.peer
def test_ml_agents_reads_the_same_png_but_scrambles_the_floats():
    call, wanted = image_sent_both_ways((3, 5, 7))
    ((theirs,),) = ask_peer("decode", [[[call.hex(), ""]]])
    compressed, uncompressed = theirs["A?team=0"]["deciding"]["observations"]
    assert compressed == wanted.tolist() != uncompressed


def test_a_one_channel_grid_keeps_its_whole_value(editor):
    pixels = np.zeros((2, 2, 3), np.uint8)
    pixels[0, 1, 0] = 255
    Replay(editor.port, [*hello(), one_agent({"shape": [1, 2, 2], "is_png": True, "pngs": png(pixels)})])
    assert editor.reset(0)["A"].observations[0].tolist() == [[[[0, 1], [0, 0]]]]


def test_float_images_can_be_declared_channels_first():
    image = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    with UnityEnv(editor_port=(port := free_port()), float_images="channels_first") as env:
        Replay(port, [*hello(), one_agent(floats(image))])
        np.testing.assert_array_equal(env.reset(0)["A"].observations[0][0], image)


@needs_unity_data
@pytest.mark.peer
def test_unitys_own_demonstrations_read_as_in_ml_agents():
    paths = sorted(path for path in UNITY_DATA.glob("demos/*.demo") if path.stem != "testdcvis")
    for path, theirs in zip(paths, ask_peer("demos", list(map(str, paths))), strict=True):
        demo = read_demo(path)
        assert len(demo.steps) == theirs["count"]
        assert_same_rows(demo.steps, np.ones(len(demo.steps), bool), theirs)
        assert np.hstack([demo.actions.continuous, demo.actions.discrete]).tolist() == list(
            filter(None, theirs["actions"])
        )
    # ML-Agents 1.1.0 cannot read this one, whose shape is in the order of package 2.x.
    old = read_demo(UNITY_DATA / "demos/testdcvis.demo")
    data = (UNITY_DATA / "demos/testdcvis.demo").read_bytes()
    first = np.asarray(Image.open(io.BytesIO(data[data.index(b"\x89PNG") :])).convert("RGB"))
    np.testing.assert_array_equal(old.steps.observations[0][0], first.transpose(2, 0, 1) / np.float32(255))
    for size in (0, 20, 40, len(data) // 2):
        Path("cut.demo").write_bytes(data[:size])
        with pytest.raises(InputError, match=r"not a whole \.demo file"):
            read_demo(Path("cut.demo"))


@pytest.mark.peer
def test_side_channels_are_byte_for_byte_those_of_ml_agents():
    engine = {"width": 320, "height": 200, "quality_level": 3, "time_scale": 7.5}
    engine |= {"target_frame_rate": -1, "capture_frame_rate": 60}
    values = {"a": 0.25, "b": Sampler("uniform", (1, 2), 11), "c": Sampler("gaussian", (3, 0.5), 12)}
    values["d"] = Sampler("multirangeuniform", (0, 1, 4, 6), 13)
    parameters, theirs = ParametersChannel(), bytes.fromhex(ask_peer("side_channels", None))
    parameters.set(values)
    assert ChannelRouter([EngineChannel(engine), parameters]).greetings() == theirs
    heard = [EngineChannel(), ParametersChannel()]
    ChannelRouter(heard).deliver(theirs)
    assert (heard[0].settings, heard[1].values) == (engine, values)


def test_statistics_follow_their_method_for_each_reader():
    channel = StatisticsChannel()
    channel.subscribe("a")
    channel.subscribe("b")
    for value in (1.0, 2.0, 6.0):
        for method, name in enumerate(["mean", "latest", "sum", "histogram"]):
            channel.receive(packed(name, value, method))
        if value == 1:
            assert channel.take("a") == dict.fromkeys(["mean", "latest", "sum", "histogram"], 1)
    assert channel.take("a") == {"mean": 4, "latest": 6, "sum": 8, "histogram": 4}
    assert channel.take("b") == {"mean": 3, "latest": 6, "sum": 9, "histogram": 3}


def test_a_game_with_its_own_loop_is_driven_and_then_goes_back_to_its_own_brain():
    class Mail(brainyard.SideChannel):
        def __init__(self, first):
            super().__init__("621f0a70-4f87-11ea-a6bf-784f4387d1f7")
            self.heard, self.first = [], first

        def greeting(self):
            return [self.first]

        def receive(self, message):
            self.heard.append(message)

    scene, ours, theirs, port, after = Guess(), Mail(b"hello"), Mail(b"hi"), free_port(), []
    assert not brainyard.connect(scene, port).is_connected
    scene.set_brain(
        "Guess", brainyard.HeuristicBrain(lambda s: after.append(1) or Actions(None, [[0]] * len(s)))
    )

    def game():
        brain = brainyard.connect(scene, port, side_channels=[theirs])
        for _ in until(lambda: after):
            scene.step()
        after.append(brain.engine["time_scale"])

    with UnityEnv(editor_port=port, side_channels=[ours], engine={"time_scale": 3}) as env:
        player = in_background(game)
        env.set_parameters({"prize": Sampler("multirangeuniform", (2, 3, 10, 13), 1)})
        prizes = []
        for _ in range(2):  # the second reset lands in the middle of the game's step
            steps = env.reset(0)["Guess"]
            assert steps.n_decisions == len(steps) == 8
            ours.send(b"again")
            for _ in range(202):
                steps = env.step({"Guess": Actions(None, steps.observations[0][:, :1] > 0)})["Guess"]
                prizes.append(steps.rewards[0])
        assert env.statistics()["Guess/Prize"] == pytest.approx(np.mean(prizes), rel=0.02)
    join(player)
    assert (ours.heard, theirs.heard, after) == ([b"hi"], [b"hello", b"again", b"again"], [1, 3])
    assert all(2 <= prize <= 3 or 10 <= prize <= 13 for prize in prizes)
    assert 0.6 < np.mean(np.greater(prizes, 5)) < 0.9  # by the intervals' widths
    assert len(set(prizes)) == 102  # one for each episode


@given(st.integers(0, 40), st.lists(st.integers(1, 20_000), max_size=3), st.integers(0, 4))
def test_encoded_actions_are_plain_protobuf(size, branches, rows):
    spec = ActionSpec(size or not branches, tuple(branches))
    rng = np.random.default_rng(0)
    continuous = rng.normal(size=(rows, spec.continuous_size)).astype(np.float32)
    discrete = rng.integers(0, branches, (rows, len(branches)))
    read = messages.ActionList.FromString(ActionEncoder(spec).encode(continuous, discrete)).actions
    assert [each.continuous for each in read] == [row.tobytes() for row in continuous]
    assert [list(each.discrete) for each in read] == discrete.tolist()


GOOD = floats([1, 2, 3])
HUGE_PNG = png(np.zeros((2, 2, 3), np.uint8)).replace(
    struct.pack(">II", 2, 2), struct.pack(">II", 60_000, 60_000), 1
)
CAMERA = {"shape": [3, 2, 2], "is_png": True}


@pytest.mark.parametrize(
    ("calls", "complaint"),
    [
        ([b"\xff\xfe nonsense"], "malformed message: its 11 bytes are not a valid Envelope"),
        ([*hello(), b""], "malformed message: it has no status"),
        (hello(api="2.0.0"), "speaks communication API '2.0.0'"),
        (hello("1.0.8", "1.0.0", {}), "too old"),
        ([*hello(), report({"A?team=0": [{"observations": [GOOD]}]})], "never described"),
        ([*hello(), one_agent(floats([1, 2], (3,)))], r"shapes \[\(3,\)\]"),
        ([*hello(), one_agent(floats([1], (2**20, 2**20)))], "over 16,777,216 numbers"),
        ([*hello(), one_agent(floats([1], (-1, -1)))], "positive dimensions"),
        ([*hello(), one_agent()], "needs at least one observation"),
        ([*hello(), one_agent(GOOD, floats([]))], "size 0"),
        ([*hello(), one_agent(GOOD, forbidden=b"\0\0\0")], "mask does not have 2 entries"),
        ([*hello(), one_agent({**CAMERA, "pngs": HUGE_PNG})], "height and width"),
        ([*hello(), one_agent({**CAMERA, "pngs": HUGE_PNG[:30]})], "0 whole PNGs"),
        ([*hello(), one_agent({**CAMERA, "pngs": b"", "channel_mapping": [0, 1, 1]})], "does not fill 3"),
        ([*hello(), report({}, side_channels=bytes(16) + b"\xff\xff\xff\xff")], "cut short"),
        ([*hello(), one_agent(GOOD, name="../x?team=0")], "'../x' cannot name a folder"),
        ([*hello(), one_agent(GOOD), one_agent(floats([1]), name="A?team=1")], "The agents of 'A' differ"),
    ],
)
def test_bad_traffic_ends_in_a_clear_error(editor, calls, complaint):
    Replay(editor.port, calls)
    with pytest.raises(EnvError, match=complaint):
        editor.step(random_actions(editor, editor.reset(0)))


def test_a_second_player_is_turned_away_and_a_second_trainer_is_told_why(editor, caplog):
    with pytest.raises(InputError, match=f"Port {editor.port} is busy"):
        UnityEnv(editor_port=editor.port)
    Replay(editor.port, [*hello(), one_agent(GOOD)])
    batches, second = editor.reset(0), []
    intruder = in_background(lambda: second.append(RemoteBrain(editor.port)))
    with caplog.at_level(logging.WARNING):
        for _ in until(lambda: not intruder.is_alive()):
            batches = editor.step(random_actions(editor, batches))
    assert not second[0].is_connected
    assert "second player" in caplog.text


@pytest.mark.parametrize(("sensor", "value"), [("StackingSensor_size2_Grid-OneHot", 1), ("Camera", 1 / 3)])
def test_red_alone_is_a_grids_value_and_a_third_of_a_cameras_grey(sensor, value):
    red = encode_pngs(np.ones((1, 2, 2), np.float32))
    assert PngDecoder((2, 2, 2), [0, 0, 0, 1, 1, 1], sensor).decode([red * 2]) == pytest.approx(value)
