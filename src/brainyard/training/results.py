"""What a finished run reports."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Literal

from brainyard.core.errors import InputError
from brainyard.core.scores import Z95, Score
from brainyard.runs.findings import Finding
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders.notebook import curves_html
from brainyard.runs.stored import StoredRun

StopReason = Literal["threshold", "plateau", "max_steps", "max_opts", "max_time", "interrupt"]


@dataclass(frozen=True)
class BehaviorResult:
    """One behaviour's best model, and how well it plays.

    `best_reward` and `score` are None if the run ended before the model could be scored.
    Among rivals they are against `opponent`, and `elo` is the rating. Where a behaviour plays every seat,
    `record` has its wins, draws and losses in those games. A small game with secrets has its exact
    `exploitability`.
    """

    best_model: Path
    best_step: int
    best_reward: float | None
    score: Score | None
    elo: float | None = None
    opponent: str | None = None
    score_source: str | None = None
    record: Sequence[int] | None = None
    exploitability: float | None = None

    def __str__(self) -> str:
        if self.elo is None:
            return f"step {self.best_step:,}, reward {self.score or 'not yet scored'}"
        outcome = f"mean outcome against {self.opponent}: {self.score}"
        if self.exploitability is not None:
            return f"step {self.best_step:,}, exploitability {self.exploitability:.3g}, {outcome}"
        return f"step {self.best_step:,}, Elo {self.elo:.0f}, {outcome}"

    @property
    def verdict(self) -> str | None:
        """Whether it beats its opponent, by a sign test over the games that were not drawn."""
        if not self.record:
            return None
        wins, draws, losses = self.record
        is_clear = abs(wins - losses) > Z95 * math.sqrt(wins + losses)
        verb = ("beats" if wins > losses else "loses to") if is_clear else "is level with"
        whom = {"heuristic": "the heuristic", "random": "random play"}.get(str(self.opponent), self.opponent)
        return f"It {verb} {whom}: {wins} won, {draws} drawn, {losses} lost."


@dataclass(frozen=True)
class TrainResult:
    """What `train` gives. The counts cover the whole run, with the parts before a resume.

    `env_closed` says that the interrupt came from the environment, as when Unity leaves Play mode.
    """

    run_dir: Path
    steps: int
    opts: int
    seconds: float
    stopped_by: StopReason
    behaviors: Mapping[str, BehaviorResult]
    env_closed: bool = False
    findings: Sequence[Finding] = ()

    @property
    def best_model(self) -> Path:
        """The best model of a run with one behaviour."""
        if len(self.behaviors) != 1:
            raise InputError(
                f"This run has several behaviours. Pick one of {list(self.behaviors)} in .behaviors."
            )
        return next(iter(self.behaviors.values())).best_model

    def records(self) -> dict[str, list[object]]:
        """The run's records as a table for pandas.DataFrame: a list for each key, with None for gaps."""
        rows = []
        path = RunFolder(self.run_dir).metrics
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # a line that a crash cut short
                rows.append(json.loads(line))
        keys = dict.fromkeys(key for row in rows for key in row if key != "format_version")
        return {key: [row.get(key) for row in rows] for key in keys}

    def _repr_html_(self) -> str:
        captions = {name: f"{each.best_model}: {each}" for name, each in self.behaviors.items()}
        findings = "".join(f"<p>{escape(str(each))}</p>" for each in self.findings)
        return curves_html(StoredRun(self.run_dir).refresh().behaviors, captions) + findings
