"""Getting a behaviour's best model onto disk, and keeping it there."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import onnx

from brainyard.brains.model_info import METADATA_KEY, ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.core.errors import InputError
from brainyard.core.system.files import FileInUseError, move_or_copy, write_atomically
from brainyard.core.system.log import log
from brainyard.core.system.waiting import WaitingWrites
from brainyard.runs.folder import CHECKPOINT_SUFFIX, RunFolder
from brainyard.runs.previous import PreviousModels, free_previous_name
from brainyard.runs.stamping import with_entry


def stamped(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    """The model's file, with `info` as its metadata."""
    return with_entry(model, METADATA_KEY, info.to_json())


class _Unsaved(NamedTuple):
    info: ModelInfo
    model: bytes
    checkpoint: bytes | None  # None when it is already in the run folder


class BestModelFile:
    """One behaviour's `<Behavior>-best.onnx`, with its checkpoint and its copy in `model_dir`.

    `saved` describes the file at `path`, which is in the behaviour's folder while another program holds
    the usual one open. A model that could not be written, or moved into place, waits for `flush`.
    One that is replaced after a resume, or by a model that has no score, moves to `previous`.
    """

    def __init__(
        self,
        folder: RunFolder,
        behavior: str,
        model_dir: Path | None,
        previous: PreviousModels,
        writes: WaitingWrites,
    ) -> None:
        self.path = self._usual = folder.best_model(behavior)
        self._writes = writes
        self.saved: ModelInfo | None = None
        self.failure: str | None = None
        self._folder, self._behavior, self._previous = folder, behavior, previous
        self._copy = model_dir and model_dir / self.path.name
        if self._copy and self._copy.resolve() == self.path.resolve():
            self._copy = None
        self._copy_is_ours = False
        self._unsaved: _Unsaved | None = None
        self._on_disk = b""
        self._inherited: bytes | None = None  # the file as this start found it, while it has those weights

    def reopen(self, export: Callable[[int], bytes | None]) -> OnnxBrain | None:
        """The best model of the run that is being resumed. `export` makes that of a checkpoint again."""
        self.path = self._folder.newest_best_model(self._behavior)
        step, brain = self._folder.best_step(self._behavior), None
        with suppress(InputError):
            brain = load(self.path)
        steps = self._folder.checkpoint_steps(self._behavior)
        if brain is None or brain.info.step is None or (step in steps and brain.info.step not in steps):
            if self.path.exists():
                aside = self.path.replace(self.path.with_name(f"{self.path.name}.damaged"))
                log.warning("%s is damaged, or is not this run's. It is now %s.", self.path, aside.name)
            if step is None or (model := export(step)) is None:
                return None
            log.warning("The best model is exported again, from its checkpoint of step %s.", f"{step:,}")
            self._write(model)
            brain = load(self.path)
        self.saved, self._on_disk = brain.info, brain.model.data
        self._inherited = self._on_disk if brain.info.step else None
        if self._copy and self._copy.is_file() and self._copy.read_bytes() == brain.model.data:
            self._copy_is_ours = True
        elif self._copy:
            self._unsaved = _Unsaved(brain.info, brain.model.data, None)
        return brain

    def keep(self, info: ModelInfo, model: bytes, checkpoint: bytes | None) -> None:
        """Makes this the best model. `checkpoint` is None if it is in the run folder already."""
        self._unsaved = _Unsaved(info, stamped(onnx.load_model_from_string(model), info), checkpoint)
        self.flush()

    def flush(self) -> None:
        if self._unsaved:
            self._save(*self._unsaved)
        if self.path != self._usual:
            with suppress(OSError):
                self.path = self.path.replace(self._usual)

    def finish(self) -> None:
        """Tries for the last time, and says where the best model is if that is not the usual place."""
        self.flush()
        if self.path != self._usual:
            log.warning("Another program still has %s open. The best model is %s.", self._usual, self.path)

    def _save(self, info: ModelInfo, model: bytes, new_checkpoint: bytes | None) -> None:
        checkpoint = self._folder.checkpoint(self._behavior, info.step or 0)
        try:
            # The checkpoint goes first, so that a best model never exists without it.
            if new_checkpoint:
                write_atomically(checkpoint, new_checkpoint)
            if model != self._on_disk:
                self._keep_previous(info)
                self._write(model)
                self.saved, self._on_disk = info, model
                log.debug("%s: best model at step %d, reward %s", self._behavior, info.step, info.score)
            if self._copy and (info.step or info.score):  # not the untrained model
                self._write_copy(self._copy, model, checkpoint)
        except OSError as error:
            failure = f"Could not save the best model of step {info.step:,}: {str(error).rstrip('.')}."
            if failure != self.failure:
                log.warning("%s Trying again after each optimisation step.", failure)
            self.failure = failure
        else:
            self._unsaved = self.failure = None

    def _write(self, model: bytes) -> None:
        try:
            write_atomically(self.path, model)
        except FileInUseError:
            write_atomically(waiting := self._folder.waiting_model(self._behavior), model)
            log.warning("%s is open in another program. Until that closes it, see %s.", self.path, waiting)
            self.path = waiting

    def _keep_previous(self, successor: ModelInfo) -> None:
        if (saved := self.saved) and saved.step is not None and saved.step != successor.step:
            if model := self._inherited or (saved.score and not successor.score and self._on_disk):
                self._previous.keep(self._behavior, model, saved.step)
            self._inherited = None

    def _write_copy(self, path: Path, model: bytes, checkpoint: Path) -> None:
        if not self._copy_is_ours and path.is_file():
            aside = free_previous_name(path)
            for suffix in (CHECKPOINT_SUFFIX, ".onnx"):
                if path.with_suffix(suffix).exists():
                    move_or_copy(path.with_suffix(suffix), aside.with_suffix(suffix))
            log.warning("%s holds another model, which is now %s.", path, aside.name)
        self._copy_is_ours = True
        if checkpoint.exists():
            self._writes.write(path.with_suffix(CHECKPOINT_SUFFIX), checkpoint.read_bytes())
        self._writes.write(path, model)
