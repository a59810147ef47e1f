import json
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
from unity_players import BUILD, free_port

import brainyard
from brainyard import EnvError, InputError, UnityEnv
from brainyard.engines.unity.builds import RestartLimits, find_build


def started():
    return [json.loads(line) for line in Path("started.jsonl").read_text().splitlines()]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def play(env, until):
    """The number of batches by player, which is the high half of an id."""
    batches, counts = env.reset(0), Counter()
    brain = brainyard.RandomBrain(env.specs["Guess"].actions)
    while not until(counts):
        counts.update({agent >> 32 for steps in batches.values() for agent in steps.agent_ids.tolist()})
        batches = env.step({name: brain.decide(steps) for name, steps in batches.items()})
    return counts


def test_builds_get_unitys_arguments_and_a_slow_one_holds_back_no_other():
    port = free_port()
    own = ["trouble=slow", f"on={port + 1}"]
    with UnityEnv(
        BUILD, num_envs=2, base_port=port, arguments=own, no_graphics_monitor=True, log_dir="logs"
    ) as env:
        counts = play(env, lambda counts: counts[1] >= 4 and counts[0])
    assert counts[0] > 10 * counts[1]
    logs = [str(Path(f"logs/Player-{number}.log").absolute()) for number in (0, 1)]
    assert sorted(each["arguments"] for each in started()) == [
        ["--mlagents-port", str(port), "-logFile", logs[0], *own],
        ["-nographics", "-batchmode", "--mlagents-port", str(port + 1), "-logFile", logs[1], *own],
    ]
    assert not any(is_running(each["pid"]) for each in started())


@pytest.mark.parametrize(
    ("trouble", "cause"), [("crash", "was killed by signal 9"), ("hang", "sent nothing for 4 s")]
)
def test_a_build_is_restarted_within_limits(trouble, cause, caplog):
    with (
        pytest.raises(
            EnvError, match=f"{cause}.*not restarted again: --restarts-rate-limit-n allows 1 in 60 s"
        ),
        UnityEnv(BUILD, base_port=free_port(), arguments=[f"trouble={trouble}"], timeout_wait=4) as env,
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
    with subprocess.Popen([sys.executable, "-c", code]) as trainer:
        while not Path("troubled").exists() and trainer.poll() is None:
            time.sleep(0.05)
        family = psutil.Process(trainer.pid).children(recursive=True)
        trainer.send_signal(signal.SIGKILL)
    psutil.wait_procs(family, timeout=3)
    assert [is_running(each.pid) for each in family] == [False, False]


def test_a_script_that_forgets_to_close_still_exits():
    code = f"import brainyard; brainyard.UnityEnv({BUILD!r}, base_port={free_port()}).reset(0)"
    assert subprocess.run([sys.executable, "-c", code], timeout=30).returncode == 0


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
