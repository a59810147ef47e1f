"""A stand-in for a game with Godot RL Agents' plugin, with that protocol's traps. It takes --key=value.

Each agent sees a clue, and earns 1 for the choice that matches. An episode has three steps.
"""

import json
import os
import random
import socket
import sys
import time
from pathlib import Path

OPTIONS = dict(word[2:].split("=") for word in sys.argv if "=" in word)
TROUBLE, FORM = OPTIONS.get("trouble"), OPTIONS.get("form")
SEEN = {"obs": {"size": [2], "space": "box"}, "clue": {"size": 3, "space": "discrete"}}
if FORM == "camera":
    SEEN["eye_2d"] = {"size": [3, 1, 2], "space": "box"}
DONE = {
    "zoom": {"size": 1, "action_type": "continuous"},
    "pick": {"size": 3, "action_type": "discrete"},
    "aim": {"size": 2, "action_type": "continuous"},
}
NAMES = ["cat", "dog", "cat"] if FORM == "policies" else ["shared_policy"] * 8


class Game:
    def __init__(self):
        self.stream = socket.create_connection(("127.0.0.1", int(OPTIONS["port"]))).makefile("rwb")
        self.random, self.steps = random.Random(OPTIONS.get("env_seed")), 0
        self.zooms = set()
        self.begin()

    def begin(self):
        self.age, self.is_stale = 0, True
        self.clues = [self.random.randrange(3) for _ in NAMES]

    def observations(self):
        if FORM == "variety":
            return [{"obs": [0, 0], "clue": 0}] * len(NAMES)
        return [
            {"obs": [self.age, agent], "clue": clue, "eye_2d": "ff0033006600", "undeclared": "x"}
            for agent, clue in enumerate(self.clues)
        ]

    def send(self, message):
        data = json.dumps(message).replace("NaN", "null").replace("Infinity", "1e99999").encode()
        self.write(len(data).to_bytes(4, "little") + data)

    def write(self, data):
        self.stream.write(data)
        self.stream.flush()

    def describe(self):
        about = {"type": "env_info", "n_agents": len(NAMES), "observation_space": SEEN, "action_space": DONE}
        if FORM != "old":
            spaces = {"observation_space": [SEEN] * len(NAMES), "action_space": [DONE] * len(NAMES)}
            about |= {**spaces, "agent_policy_names": NAMES}
        self.send(about)

    def step(self, actions):
        Path("actions.json").write_text(json.dumps(actions)) if OPTIONS.get("tells") else None
        rewards = [float(action["pick"] == clue) for action, clue in zip(actions, self.clues, strict=True)]
        if FORM == "variety":  # it pays only for never doing the same twice
            rewards = [float(action["zoom"][0] not in self.zooms) for action in actions]
            self.zooms |= {action["zoom"][0] for action in actions}
        rewards, self.age = ([22.0] * len(NAMES), 0) if self.is_stale else (rewards, self.age + 1)
        self.steps, self.is_stale = self.steps + 1, False
        self.clues = [self.random.randrange(3) for _ in NAMES]
        last, is_over = self.observations(), self.age == 3
        self.age %= 3
        reply = {
            "type": "step",
            "obs": self.observations(),
            "reward": rewards,
            "done": [is_over] * len(NAMES),
        }
        if FORM != "old":
            endings = [{"terminal_observation": each, "TimeLimit.truncated": True} for each in last]
            reply["info"] = endings if is_over and FORM == "endings" else [{"is_success": True}] * len(NAMES)
        if self.steps == int(OPTIONS.get("after", 5)) and TROUBLE and not Path("troubled").exists():
            self.make_trouble(reply)
        self.send(reply)

    def make_trouble(self, reply):
        Path("troubled").touch()
        print("Something of the game's own", flush=True)
        match TROUBLE:
            case "nan" | "inf":
                reply["obs"][2]["obs"][1] = float(TROUBLE)
            case "size":
                reply["obs"][2]["obs"].append(0)
            case "clue":
                reply["obs"][2]["clue"] = 3
            case "no observation":
                reply["obs"][2] = None
            case "reward":
                reply["reward"][2] = float("nan")
            case "agents":
                reply["obs"].pop()
            case "huge":
                self.write((2**31).to_bytes(4, "little"))
            case "garbage":
                self.write(b"\x03\0\0\0{{{")
            case "half":
                self.write(b"\xff\0\0\0{")
                os._exit(3)
            case "crash":
                os._exit(3)
            case "hang":
                time.sleep(600)
            case "script":
                print(
                    "SCRIPT ERROR: Invalid call.\n   at: _process (res://enemy.gd:7)",
                    file=sys.stderr,
                    flush=True,
                )

    def run(self):
        while head := self.stream.read(4):
            message = json.loads(self.stream.read(int.from_bytes(head, "little")).decode("ascii"))
            match message["type"]:
                case "env_info":
                    self.describe()
                case "reset":
                    self.begin()
                    self.send({"type": "reset", "obs": self.observations()})
                case "action":
                    self.step(message["action"])
                case "close":
                    return


if __name__ == "__main__":
    Path(f"started-{os.getpid()}.json").write_text(json.dumps(sys.argv[1:]))
    Game().run()
