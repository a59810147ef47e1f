"""Progress on stderr: a live view in a terminal, plain lines elsewhere."""

import math
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from brainyard.runs.recorders.basic import Record

_PLAIN_LINE_SECONDS = 5.0
_CURVE_HEIGHT = 6
_MAX_CURVE_POINTS = 2000


class TerminalRecorder:
    """Use it in a `with` block, which owns the live view."""

    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True, highlight=False)
        self._live: Live | None = None
        self._latest: dict[str, dict[str, Any]] = {}
        self._curves: dict[str, list[tuple[int, float]]] = {}
        self._last_line_at: dict[str, float] = {}
        self._first: Record | None = None
        self._newest: Record = {}

    def __enter__(self) -> Self:
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(Text("Starting...", "dim"), console=self._console, refresh_per_second=4)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.update(self._view(running=False) if self._latest else Text())
            self._live.stop()
            self._live = None

    def write(self, record: Record) -> None:
        behavior = record["behavior"]
        self._first = self._first or record
        self._latest.setdefault(behavior, {}).update(record)
        self._newest = record
        if record.get("new_best"):
            step, reward = record["best_step"], record["best_reward"]
            merit = f"Elo {record['best_elo']:.0f}" if "best_elo" in record else f"reward {reward:.5g}"
            self._say(f"{behavior}: new best model at step {step:,}, {merit}", "green")
        if self._live:
            self._extend_curve(record)
            self._live.update(self._view(running=True))
        elif "eval_seconds" in record or self._line_is_due(behavior):
            self._last_line_at[behavior] = time.monotonic()
            self._say(
                f"{behavior}: "
                + figures_of({**self._latest[behavior], "mean_cum_eval_reward": None, **record})
            )

    def _line_is_due(self, behavior: str) -> bool:
        return time.monotonic() - self._last_line_at.get(behavior, -math.inf) >= _PLAIN_LINE_SECONDS

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(text, style), soft_wrap=True)

    def _extend_curve(self, record: Record) -> None:
        curve = self._curves.setdefault(record["behavior"], [])
        if (height := record.get("elo", record.get("mean_reward"))) is not None:
            curve.append((record["n_steps"], height))
        if len(curve) > _MAX_CURVE_POINTS:  # thin evenly in steps, so that old and new keep the same detail
            steps, rewards = zip(*curve, strict=True)
            grid = np.linspace(steps[0], steps[-1], _MAX_CURVE_POINTS // 2)
            curve[:] = zip(grid.tolist(), np.interp(grid, steps, rewards).tolist(), strict=True)

    def _view(self, *, running: bool) -> RenderableType:
        width = min(self._console.width, 100)
        parts: list[RenderableType] = []
        for behavior, latest in self._latest.items():
            parts.append(Text.assemble("\n", (behavior, "bold"), "  ", figures_of(latest)))
            parts += draw_curve(self._curves[behavior], width, plain=self._console.options.ascii_only)
        newest = self._newest
        clock = (
            f"{newest['progress']:4.0%}  {_clock(newest['seconds'])}{self._time_left() if running else ''}"
        )
        bar = Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(1.0, newest["progress"], width=max(10, width - 40)), Text(clock))
        return Group(*parts, bar)

    def _time_left(self) -> str:
        assert self._first
        gained, spent = (self._newest[key] - self._first[key] for key in ("progress", "seconds"))
        return (
            f", at most {_clock(spent / gained * (1 - self._newest['progress']))} left" if gained > 0 else ""
        )


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def figures_of(record: Record) -> str:
    layouts = {
        "n_steps": "step {:,}",
        "mean_reward": "reward {:.5g}",
        "mean_cum_eval_reward": "evaluation {:.5g}",
        "best_reward": "best {:.5g}",
        "elo": "Elo {:.0f}",
        "validation_error": "held-out error {:.3g}",
        "steps_per_second": "{:,.0f} steps/s",
    }
    return "  ".join(
        layout.format(record[key]) for key, layout in layouts.items() if record.get(key) is not None
    )


def draw_curve(points: Sequence[tuple[float, float]], width: int, *, plain: bool = False) -> list[Text]:
    """An area chart of reward or rating against steps, top line first."""
    if len(points) < 2:
        return []
    steps, rewards = np.array(points).T
    heights = np.interp(np.linspace(steps[0], steps[-1], max(width - 11, 2)), steps, rewards)
    low, high = rewards.min(), rewards.max()
    eighths = 1 + np.round((heights - low) / ((high - low) or 1) * (8 * _CURVE_HEIGHT - 1)).astype(int)
    blocks = " ___===##" if plain else " ▁▂▃▄▅▆▇█"
    labels = {_CURVE_HEIGHT - 1: f"{high:.4g}", 0: f"{low:.4g}"}
    return [
        Text.assemble(
            (f"{labels.get(line, ''):>9} ", "dim"),
            ("".join(blocks[level] for level in np.clip(eighths - 8 * line, 0, 8)), "cyan"),
        )
        for line in reversed(range(_CURVE_HEIGHT))
    ]
