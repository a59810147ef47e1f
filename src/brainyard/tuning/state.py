"""tuning.json: what is searched, and every trial so far. It is all that a resume needs."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from brainyard.core.errors import WRONG_SHAPE, InputError, too_new
from brainyard.core.system.files import read_bytes
from brainyard.tuning.space import Space

TUNING_FORMAT_VERSION = 1
_MAX_BYTES = 2**26


class Trial(BaseModel):
    """One run, with its best score after each quarter. No `values` means the config as it was given."""

    name: str
    seed: int
    values: dict[str, object]
    state: Literal["unfinished", "complete", "pruned", "failed"] = "unfinished"
    scores: list[float] = []
    error: str | None = None


class TuningState(BaseModel):
    """A search: its settings and space, its trials, and the winner's runs on fresh seeds."""

    format_version: int = TUNING_FORMAT_VERSION
    settings: dict[str, Any]
    space: Space
    n_trials: int
    trials: list[Trial] = []
    confirmations: list[Trial] = []

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode()

    @classmethod
    def read(cls, path: Path) -> Self:
        written = read_bytes(path, "tuning file", _MAX_BYTES)
        try:
            data = json.loads(written)
            if (version := data["format_version"]) <= TUNING_FORMAT_VERSION:
                return cls.model_validate(data)
        except WRONG_SHAPE:
            raise InputError(f"{path} is damaged. Start again with --force, or another --run-id.") from None
        raise too_new(path, version)

    @property
    def seed(self) -> int:
        return int(self.settings.get("seed", 0))

    @property
    def winner(self) -> Trial | None:
        complete = (trial for trial in self.trials if trial.state == "complete")
        return max(complete, key=lambda trial: trial.scores[::-1], default=None)  # a tie goes to the quicker
