"""The `previous-N` folders of a run: best models that were replaced without losing an evaluation."""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path

from brainyard.core.system.files import write_atomically
from brainyard.core.system.log import notify
from brainyard.runs.folder import RunFolder

MAX_PREVIOUS = 5
_FOLDER, _KEPT = re.compile(r"previous-(\d+)"), re.compile(r".+-best\.(onnx|safetensors)")


def free_previous_name(model: Path) -> Path:
    """The first `<name>.previous-N.onnx` that is not taken."""
    names = (model.with_suffix(f".previous-{number}.onnx") for number in count(1))
    return next(name for name in names if not name.exists())


class PreviousModels:
    """Fills one new folder, and removes the oldest beyond `MAX_PREVIOUS` of those that hold nothing else."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._path: Path | None = None

    @property
    def path(self) -> Path:
        self._path = self._path or self._run.path / f"previous-{max(self._numbered(), default=0) + 1}"
        return self._path

    def keep(self, behavior: str, model: bytes | None, step: int | None) -> None:
        """Copies a model and the checkpoint of its step there, as far as there are any."""
        checkpoint = self._run.checkpoint(behavior, step or 0)
        name = self._run.best_model(behavior).name
        if (self.path / name).exists():
            self._path = None
        if step and checkpoint.is_file():
            write_atomically((self.path / name).with_suffix(checkpoint.suffix), checkpoint.read_bytes())
        if model:
            write_atomically(self.path / name, model)
        if self.path.exists():
            notify("The earlier best model of %s is kept in %s.", behavior, self.path)
            self._prune()

    def _numbered(self) -> dict[int, Path]:
        matches = (_FOLDER.fullmatch(path.name) for path in self._run.path.glob("previous-*"))
        return dict(sorted((int(match[1]), self._run.path / match[0]) for match in matches if match))

    def _prune(self) -> None:
        with suppress(OSError):
            folders = [each for each in self._numbered().values() if each.is_dir()]
            ours = [each for each in folders if all(_KEPT.fullmatch(path.name) for path in each.iterdir())]
            for folder in ours[:-MAX_PREVIOUS]:
                for path in list(folder.iterdir()):
                    path.unlink()
                folder.rmdir()
