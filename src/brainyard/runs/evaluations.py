"""The folders in which `eval` keeps its episodes, and what a page gets of them."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject, too_new
from brainyard.core.system.files import read_bytes, write_atomically

EVALUATION_FORMAT_VERSION = 1
KEPT_EVALUATIONS = 5
_MAX_SUMMARY_BYTES = 2**24


class EvaluationFolder:
    """The paths of one evaluation. It is whole once it has its `summary`, which is written last."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary = path / "evaluation.json"
        self.episodes = path / "episodes.jsonl"
        self.steps = path / "steps.safetensors"
        # Copies, since training on replaces the run's own.
        self.model = path / "model.onnx"
        self.checkpoint = self.model.with_suffix(".safetensors")

    @classmethod
    def new_in(cls, folder: Path) -> "EvaluationFolder":
        """The next one. Those before the newest `KEPT_EVALUATIONS` go."""
        folder.mkdir(parents=True, exist_ok=True)
        earlier = evaluations_in(folder)
        for number in count(int(earlier[0].path.name) + 1 if earlier else 1):
            with suppress(FileExistsError):  # another eval has just taken it
                (folder / str(number)).mkdir()
                break
        for old in earlier[KEPT_EVALUATIONS - 1 :]:
            shutil.rmtree(old.path, ignore_errors=True)
        return cls(folder / str(number))

    def details(self, episode: int) -> Path:
        """What the inspector shows of an episode, for the few that a report holds."""
        return self.path / f"episode-{episode}.json"

    def write_episodes(self, episodes: Iterable[Mapping[str, object]]) -> None:
        write_atomically(self.episodes, "".join(f"{json.dumps(each)}\n" for each in episodes).encode())

    def write_summary(self, summary: Mapping[str, object]) -> None:
        content = {"format_version": EVALUATION_FORMAT_VERSION, **summary}
        write_atomically(self.summary, json.dumps(content, default=str).encode())

    def read_summary(self) -> dict[str, Any]:
        try:
            summary = dict(json.loads(read_bytes(self.summary, "evaluation", _MAX_SUMMARY_BYTES)))
            if summary["format_version"] <= EVALUATION_FORMAT_VERSION:
                return summary
        except InputError:
            raise
        except WRONG_SHAPE as error:
            raise InputError(f"{self.summary} is damaged. Run `brainyard eval` again.") from error
        raise too_new(self.summary, summary["format_version"])


def evaluations_in(folder: Path) -> list[EvaluationFolder]:
    """Newest first."""
    paths = [each for each in folder.glob("*/") if each.name.isdecimal() and not each.is_symlink()]
    return [EvaluationFolder(each) for each in sorted(paths, key=lambda each: -int(each.name))]


def evaluation_view(
    folder: EvaluationFolder, read: Callable[[Path], JsonObject], *, with_details: bool
) -> dict[str, object] | None:
    """An evaluation as a page gets it, or None if it is not whole. `read` gives a file's JSON, or nothing."""
    summary = read(folder.summary)
    with suppress(*WRONG_SHAPE):
        if summary["format_version"] <= EVALUATION_FORMAT_VERSION and summary["score"]["ci95"]:
            numbers = [int(each["episode"]) for each in summary["worst"]]
            stored = {
                each: read(folder.details(each))
                for each in numbers
                if with_details and folder.details(each).is_file()
            }
            shown = {key: value for key, value in summary.items() if key not in ("spec", "game")}
            return {**shown, "id": folder.path.name, "details": {key: x for key, x in stored.items() if x}}
    return None
