"""Steering a built-in scene from the page, and saving that as demonstrations."""

import secrets
import threading
from typing import Any

from brainyard.core.errors import InputError
from brainyard.core.files import write_atomically
from brainyard.envs.targets import make_visible_env
from brainyard.play.playback import cast_for_play, picture_of, played
from brainyard.play.players import frame_rate
from brainyard.play.recording import Recording, free_demo_path
from brainyard.tasks import TASKS
from brainyard.web import forms
from brainyard.web.pictures import data_url
from brainyard.web.shelf import Shelf

_MAX_DRIVES, _MAX_STEPS = 4, 100_000


class _Drive:
    def __init__(self, scene: str) -> None:
        self.env, self.down = make_visible_env(scene, {}), set[str]()
        seed = secrets.randbelow(2**31)
        self.lead, brains = cast_for_play(self.env, None, seed, human=True, pressed=self.down.__contains__)
        self.keys = str(brains[self.lead])
        self.recording = Recording(
            brains[self.lead], self.env.specs[self.lead], _MAX_STEPS, _MAX_STEPS, only_first=True
        )
        self._play = played(self.env, {**brains, self.lead: self.recording}, self.lead, seed)
        self.steps, self.returns = 0, list[float]()

    def step(self, keys: tuple[str, ...]) -> dict[str, Any]:
        if self.steps >= _MAX_STEPS:
            raise InputError(f"A recording holds at most {_MAX_STEPS:,} steps. Save it, and start another.")
        self.down.clear()
        self.down.update(keys)
        ended = next(self._play)
        self.steps += 1
        self.returns += ended.returns[ended.agent_ids == self.recording.first_agent].tolist()
        last = self.returns[-1] if self.returns else None
        counts = {"steps": self.steps, "episodes": len(self.returns), "reward": last}
        return {"frame": data_url(picture_of(self.env)), **counts}


class Steering:
    def __init__(self, shelf: Shelf) -> None:
        self._folder, self._lock = shelf.results / "demos", threading.Lock()
        self._drives: dict[str, _Drive] = {}

    def start(self, form: forms.SceneChoice) -> dict[str, Any]:
        if form.scene not in TASKS:
            raise InputError(
                f"The page steers {', '.join(TASKS)}. For other targets, use `brainyard record --human`."
            )
        with self._lock:
            name, drive = secrets.token_hex(8), _Drive(form.scene)
            self._drives = dict([*self._drives.items(), (name, drive)][-_MAX_DRIVES:])
            return {"drive": name, "keys": drive.keys, "rate": frame_rate(drive.env), **drive.step(())}

    def step(self, form: forms.Keystroke) -> dict[str, Any]:
        with self._lock:
            return self._drive(form).step(form.keys)

    def save(self, form: forms.Drive) -> dict[str, Any]:
        with self._lock:
            if self._folder.is_symlink():
                raise InputError(
                    f"{self._folder} is a link, and the board writes only inside the results folder."
                )
            drive = self._drive(form)
            path = free_demo_path(self._folder, drive.lead)
            write_atomically(path, drive.recording.to_demo(path.stem, drive.lead))
            del self._drives[form.drive]
            return {"path": str(path), "steps": drive.steps}

    def _drive(self, form: forms.Drive) -> _Drive:
        if form.drive not in self._drives:
            raise InputError("That recording is over. Start another.")
        return self._drives[form.drive]
