"""Steering a built-in scene from the page, and saving that as demonstrations."""

import secrets

from brainyard.core.errors import InputError
from brainyard.core.system.files import write_atomically
from brainyard.engines.unity.demos import read_demo
from brainyard.envs.python_target import PythonTarget
from brainyard.play.frames import data_url
from brainyard.play.person import Person
from brainyard.play.playback import Playback, picture_of
from brainyard.play.players import brains_for
from brainyard.play.recording import Recording, free_demo_path
from brainyard.tasks import TASKS
from brainyard.tasks.task import Task
from brainyard.web.board import forms
from brainyard.web.board.run_index import RunIndex

_MAX_UNPLAYED, _MAX_STEPS = 32, 100_000
_OVER: dict[str, object] = {
    "error": "That recording is over, and the board no longer has it. Start another.",
    "is_over": True,
}


class _SteeredScene:
    """One person's play of one scene, which is recorded as it goes."""

    def __init__(self, name: str) -> None:
        self.name, self._env, self._down = name, PythonTarget(name).open_visible({}), set[str]()
        task = self._env.unwrapped
        assert isinstance(task, Task)
        self.task = task
        seed = secrets.randbelow(2**31)
        self.lead, brains = brains_for(self._env, None, seed)
        self._person = Person(self._env, self.lead, brains[self.lead], self._down.__contains__)
        spec = self._env.specs[self.lead]
        self.recording = Recording(self._person, spec, _MAX_STEPS, _MAX_STEPS, only_first=True)
        self._playback = Playback(self._env, {**brains, self.lead: self.recording}, self.lead, seed)
        self.steps, self._returns, self._frame = 0, list[float](), data_url(picture_of(self._env))

    def about(self) -> dict[str, object]:
        words = {"goal": self.task.__doc__, "how_to_play": self.task.how_to_play}
        return {"keys": str(self._person.keys), "rate": self._env.capabilities.frame_rate, **words}

    def step(self, keys: tuple[str, ...]) -> None:
        """Plays the keys that answer the picture of the last `state`."""
        if self.steps >= _MAX_STEPS:
            raise InputError(f"A recording holds at most {_MAX_STEPS:,} steps. Save it to go on.")
        self._down.clear()
        self._down.update(keys)
        if self._person.has_answer(self._playback.steps):
            self._playback.advance()
            ended = self._playback.ended
            self._returns += ended.returns[ended.agent_ids == self.recording.first_agent].tolist()
            self.steps, self._frame = self.steps + 1, data_url(picture_of(self._env))

    def state(self) -> dict[str, object]:
        last = self._returns[-1] if self._returns else None
        return {"frame": self._frame, "steps": self.steps, "episodes": len(self._returns), "reward": last}


class Steering:
    """Answers the Steer page. A recording that has any steps stays until its page saves or discards it."""

    def __init__(self, index: RunIndex) -> None:
        self._folder = index.results / "demos"
        self._scenes: dict[str, _SteeredScene] = {}
        self._saved: dict[str, dict[str, object]] = {}

    def start(self, form: forms.SceneChoice) -> dict[str, object]:
        if form.scene not in TASKS:
            raise InputError(
                f"The page steers {', '.join(TASKS)}. For other targets, use `brainyard record --human`."
            )
        if (name := form.resume) is None or name not in self._scenes:
            self._scenes[name := secrets.token_hex(8)] = _SteeredScene(form.scene)
        steered = self._scenes[name]
        empty = [key for key, each in self._scenes.items() if not each.steps and key != name]
        for key in (form.discard or "", *empty[:-_MAX_UNPLAYED]):
            self._scenes.pop(key, None)
        return {"recording": name, **steered.about(), **steered.state()}

    def step(self, form: forms.Keystroke) -> dict[str, object]:
        if (steered := self._scenes.get(form.recording)) is None:
            return _OVER
        steered.step(form.keys)
        return steered.state()

    def save(self, form: forms.RecordingChoice) -> dict[str, object]:
        """Writes the recording as a .demo file. Asked again, it gives the same answer."""
        if steered := self._scenes.get(form.recording):
            self._saved[form.recording] = self._write(steered)
            del self._scenes[form.recording]
        return self._saved.get(form.recording, _OVER)

    def _write(self, steered: _SteeredScene) -> dict[str, object]:
        if self._folder.is_symlink():
            raise InputError(
                f"{self._folder} is a link, and the board writes only inside the results folder."
            )
        path = free_demo_path(self._folder, steered.lead)
        write_atomically(path, steered.recording.to_demo(path.stem, steered.lead))
        command = f'brainyard train {steered.name} --demos "{path}"'
        return {"path": str(path), "steps": len(read_demo(path).decisions()[0]), "command": command}
