"""One behaviour's numbered checkpoints in a run folder. A lasting one has its model beside it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from brainyard.core.errors import InputError
from brainyard.core.system.log import log
from brainyard.runs.checkpoints import Checkpoint, DamagedCheckpointError
from brainyard.runs.folder import RunFolder


class CheckpointFiles:
    def __init__(self, folder: RunFolder, behavior: str) -> None:
        self._folder, self._behavior = folder, behavior
        self._rewards: dict[int, float | None] = {}  # by step, so that no file is read twice

    def path(self, step: int) -> Path:
        return self._folder.checkpoint(self._behavior, step)

    def newest(self) -> Checkpoint | None:
        """The newest whole one. The damaged ones after it are then renamed."""
        damaged: list[Path] = []
        for path in map(self.path, reversed(self._folder.checkpoint_steps(self._behavior))):
            try:
                checkpoint = Checkpoint.read(path)
            except DamagedCheckpointError as error:
                log.warning("%s Trying the one before it.", error)
                damaged.append(path)
            else:
                for each in damaged:
                    each.replace(each.with_name(f"{each.name}.damaged"))
                return checkpoint
        return None

    def prune(self, keep: int, best_step: int | None) -> None:
        """Keeps the newest lasting checkpoints, the best model's, and the newest of all."""
        kept = (best_step, *self._folder.model_steps(self._behavior)[-keep:])
        for step in self._folder.checkpoint_steps(self._behavior)[:-1]:
            if step not in kept:
                with suppress(PermissionError):  # on Windows, while it is read; the next prune tries again
                    self.path(step).with_suffix(".onnx").unlink(missing_ok=True)
                    self.path(step).unlink(missing_ok=True)
                self._rewards.pop(step, None)

    def status(self) -> dict[str, object]:
        """The lasting ones, as ML-Agents lists them in training_status.json."""
        entries = [
            {
                "steps": step,
                "file_path": str(model),
                "reward": self._reward_at(step),
                "creation_time": model.stat().st_mtime,
                "auxillary_file_paths": [str(self.path(step))],  # ML-Agents' spelling
            }
            for step in self._folder.checkpoint_steps(self._behavior)
            if (model := self.path(step).with_suffix(".onnx")).exists()
        ]
        latest = {"file_path": str(self._folder.latest_model(self._behavior))}
        return {"checkpoints": entries, "final_checkpoint": entries[-1] | latest if entries else None}

    def note_returns(self, step: int, returns: Sequence[float]) -> None:
        self._rewards[step] = fmean(returns) if returns else None

    def _reward_at(self, step: int) -> float | None:
        if step not in self._rewards:  # written before a resume
            self._rewards[step] = None
            with suppress(InputError):
                self.note_returns(step, Checkpoint.read(self.path(step)).recent_returns)
        return self._rewards[step]
