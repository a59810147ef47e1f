"""Progress on stderr: a live view in a terminal, plain lines elsewhere."""

import math
import time
from collections import defaultdict
from datetime import timedelta
from typing import Self

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from brainyard.runs.history.curves import Curve
from brainyard.runs.records import Record

_PLAIN_LINE_SECONDS = 5.0
_CURVE_HEIGHT = 6


class TerminalRecorder:
    """Shows progress on stderr. Use it in a `with` block, which owns the live view."""

    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True, highlight=False)
        self._live: Live | None = None
        self._latest: dict[str, dict[str, object]] = {}
        self._curves: dict[str, Curve] = defaultdict(Curve)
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
            if "best_exploitability" in record:
                merit = f"exploitability {record['best_exploitability']:.3g}"
            self.say(f"{behavior}: new best model at step {step:,}, {merit}", "green")
        if self._live:
            if (height := record.get("elo", record.get("mean_reward"))) is not None:
                self._curves[behavior].add(record["n_steps"], height)
            self._live.update(self._view(running=True))
        elif "eval_seconds" in record or self._line_is_due(behavior):
            self._last_line_at[behavior] = time.monotonic()
            figures = {**self._latest[behavior], "mean_cum_eval_reward": None, **record}
            self.say(f"{behavior}: {figures_of(figures)}")

    def _line_is_due(self, behavior: str) -> bool:
        return time.monotonic() - self._last_line_at.get(behavior, -math.inf) >= _PLAIN_LINE_SECONDS

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Text(text, style), soft_wrap=True)

    def _view(self, *, running: bool) -> RenderableType:
        width = min(self._console.width, 100)
        parts: list[RenderableType] = []
        for behavior, latest in self._latest.items():
            parts.append(Text.assemble("\n", (behavior, "bold"), "  ", figures_of(latest)))
            parts += _area_chart(self._curves[behavior], width, plain=self._console.options.ascii_only)
        progress = self._newest["progress"]
        clock = f"{progress:4.0%}  {_clock(self._newest['seconds'])}{self._time_left() if running else ''}"
        bar = Table.grid(padding=(0, 1))
        bar.add_row(ProgressBar(1.0, progress, width=max(10, width - 40)), Text(clock))
        return Group(*parts, bar)

    def _time_left(self) -> str:
        assert self._first
        if self._newest.get("until_plateau"):
            return ", longer if it improves"
        gained, spent = (self._newest[key] - self._first[key] for key in ("progress", "seconds"))
        left = 1 - self._newest["progress"]
        return f", at most {_clock(spent / gained * left)} left" if gained > 0 else ""


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def figures_of(record: Record) -> str:
    """A record's main figures, in one line."""
    layouts = {
        "n_steps": "step {:,}",
        "mean_reward": "reward {:.5g}",
        "mean_cum_eval_reward": "evaluation {:.5g}",
        "best_reward": "best {:.5g}",
        "elo": "Elo {:.0f}",
        "exploitability": "exploitability {:.3g}",
        "validation_error": "held-out error {:.3g}",
        "steps_per_second": "{:,.0f} steps/s",
    }
    return "  ".join(
        layout.format(record[key]) for key, layout in layouts.items() if record.get(key) is not None
    )


def _area_chart(curve: Curve, width: int, *, plain: bool) -> list[Text]:
    """An area chart of reward or rating against steps, top line first."""
    if len(curve) < 2:
        return []
    steps, rewards = np.array(curve.steps), np.array(curve.values)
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
