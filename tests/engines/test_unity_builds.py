import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest
from deadlines import DEADLINE, running, until, wait_until
from platforms import linux_only, windows_only
from unity_players import BUILD, free_port

import brainyard
from brainyard import EnvError, InputError, UnityEnv
from brainyard.engines.builds import RestartLimits, find_build


def started():
    return [json.loads(line) for line in Path("started.jsonl").read_text().splitlines()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def play(env, is_enough):
    """The number of batches by player, which is the high half of an id."""
    batches, counts = env.reset(0), Counter()
    brain = brainyard.RandomBrain(env.specs["Guess"].actions)
    for _ in until(lambda: is_enough(counts)):
        counts.update({agent >> 32 for steps in batches.values() for agent in steps.agent_ids.tolist()})
        batches = env.step({name: brain.decide(steps) for name, steps in batches.items()})
    return counts


def test_builds_get_unitys_arguments_and_a_slow_one_holds_back_no_other():
    def is_enough(counts):
        """Player 1 hangs after 30 steps, and may go on once player 0 has made 100 more."""
        if Path("troubled").exists():
            meanwhile.add(counts[0])
        if len(meanwhile) > 100:
            Path("released").touch()
        return counts[1] > 40

    port, meanwhile = free_port(), set()
    own = ["trouble=hang", f"on={port + 1}"]
    with UnityEnv(
        BUILD, num_envs=2, base_port=port, arguments=own, no_graphics_monitor=True, log_dir="logs"
    ) as env:
        play(env, is_enough)
    assert len(meanwhile) > 100
    logs = [str(Path(f"logs/Player-{number}.log").absolute()) for number in (0, 1)]
    assert sorted(each["arguments"] for each in started()) == [
        ["--mlagents-port", str(port), "-logFile", logs[0], *own],
        ["-nographics", "-batchmode", "--mlagents-port", str(port + 1), "-logFile", logs[1], *own],
    ]
    assert not any(is_running(each["pid"]) for each in started())


@pytest.mark.parametrize(
    ("trouble", "patience", "cause"),
    [
        ("crash", DEADLINE, "exited with status 9" if sys.platform == "win32" else "was killed by signal 9"),
        pytest.param("hang", 10, "sent nothing for 10 s", marks=pytest.mark.long),
    ],
)
def test_a_build_is_restarted_within_limits(trouble, patience, cause, caplog):
    options = {"arguments": [f"trouble={trouble}"], "timeout_wait": patience}
    with (
        pytest.raises(
            EnvError, match=f"{cause}.*not restarted again: --restarts-rate-limit-n allows 1 in 60 s"
        ),
        UnityEnv(BUILD, base_port=free_port(), **options) as env,
    ):
        play(env, lambda counts: False)
    assert cause in caplog.text
    assert [is_running(each["pid"]) for each in started()] == [False, False]


def test_restart_limits():
    limits = RestartLimits(3, -1, 60)
    assert [limits.refusal() for _ in range(4)] == [None, None, None, "--max-lifetime-restarts allows 3"]
    limits = RestartLimits(-1, 1, 0)
    assert [limits.refusal() for _ in range(20)] == [None] * 20


def test_no_build_outlives_a_trainer_that_is_killed_outright():
    code = f"""
import brainyard
env = brainyard.UnityEnv({BUILD!r}, base_port={free_port()}, arguments=["trouble=hang"])
batches, brain = env.reset(0), brainyard.RandomBrain(env.specs["Guess"].actions)
while True:
    batches = env.step({{name: brain.decide(steps) for name, steps in batches.items()}})
"""
    with running([sys.executable, "-c", code]) as trainer:
        wait_until(lambda: Path("troubled").exists() or trainer.poll() is not None)
        family = [each.pid for each in psutil.Process(trainer.pid).children(recursive=True)]
    assert started()[0]["pid"] in family
    wait_until(lambda: not any(map(is_running, family)))


def test_a_script_that_forgets_to_close_still_exits():
    code = f"import brainyard; brainyard.UnityEnv({BUILD!r}, base_port={free_port()}).reset(0)"
    assert subprocess.run([sys.executable, "-c", code], timeout=DEADLINE).returncode == 0


@windows_only
def test_finding_a_build_on_windows():
    Path("Игра").mkdir()
    for name in ("UnityCrashHandler64.exe", "Zoo.exe"):
        Path("Игра", name).write_text("not a program")
    for name in ("Игра", "Игра/Zoo", "Игра/Zoo.exe", "Игра/Zoo.x86_64"):
        assert find_build(name) == [str(Path("Игра/Zoo.exe").absolute())]
    with pytest.raises(EnvError, match="could not start"), UnityEnv("Игра", base_port=free_port()) as env:
        env.reset(0)


@linux_only
def test_finding_a_build():
    for name in ("Game/Game.x86_64", "Mac.app/Contents/MacOS/Mac", "locked"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("not a program")
        Path(name).chmod(0o644 if name == "locked" else 0o755)
    for name in ("Game", "Game/Game", "Game/Game.x86_64", "Game/Game.exe"):
        assert find_build(name) == [str(Path("Game/Game.x86_64").absolute())]
    assert find_build("Mac.app") == [str(Path("Mac.app/Contents/MacOS/Mac").absolute())]
    for name, complaint in (("Gane", "Did you mean 'Game'"), ("locked", "chmod")):
        with pytest.raises(InputError, match=complaint):
            find_build(name)
    with pytest.raises(EnvError, match="could not start"), UnityEnv("Game", base_port=free_port()) as env:
        env.reset(0)
