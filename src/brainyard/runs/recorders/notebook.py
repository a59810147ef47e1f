"""Progress and results in a notebook, as HTML that needs no scripts or widgets."""

import sys
import time
from collections.abc import Mapping
from html import escape
from typing import Self

import numpy as np

from brainyard.runs.history.series import EVALUATION, History, Series
from brainyard.runs.recorders.terminal import figures_of
from brainyard.runs.records import Record

_SECONDS_BETWEEN_UPDATES = 0.5
_LEFT, _TOP, _WIDTH, _HEIGHT = 56, 10, 560, 170
_LINES = {
    "elo": ("Elo", "#3b7dd8"),
    "mean_reward": ("training", "#3b7dd8"),
    EVALUATION: ("evaluation", "#e08a1e"),
}


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class NotebookRecorder:
    """Shows progress in one output of a notebook. Use it in a `with` block."""

    def __init__(self) -> None:
        self._history = History()
        self._latest: dict[str, dict[str, object]] = {}
        self._shown_at, self._progress = 0.0, 0.0

    def __enter__(self) -> Self:
        self._output = sys.modules["IPython"].display.display(
            {"text/plain": "Starting..."}, raw=True, display_id=True
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._show()

    def write(self, record: Record) -> None:
        self._history.behaviors[record["behavior"]].add_record(record)
        self._latest.setdefault(record["behavior"], {}).update(record)
        self._progress = record["progress"]
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_UPDATES:
            self._show()

    def _show(self) -> None:
        self._shown_at = time.monotonic()
        lines = {name: figures_of(latest) for name, latest in self._latest.items()}
        bar = f'<progress value="{self._progress:.3f}" style="width:{_WIDTH}px;max-width:100%"></progress>'
        text = "\n".join(f"{name}: {line}" for name, line in lines.items())
        self._output.update(
            {"text/html": curves_html(self._history.behaviors, lines) + bar, "text/plain": text}, raw=True
        )


def curves_html(behaviors: Mapping[str, Series], captions: Mapping[str, str]) -> str:
    return "".join(
        f"<div><b>{escape(name)}</b> {escape(caption)}</div>{_svg(behaviors.get(name, Series()))}"
        for name, caption in captions.items()
    )


def _svg(series: Series) -> str:
    keys = ["elo"] if series.curves.get("elo") else [key for key in _LINES if series.curves.get(key)]
    if not keys:
        return ""
    best = [series.best] if series.best else []
    lines = {key: [series.curves[key][at] for at in series.curves[key].outline()] for key in keys}
    steps, values = np.array([point for line in lines.values() for point in line] + best).T
    low, high, last = values.min(), values.max(), max(steps.max(), 1)

    def place(step: float, value: float) -> tuple[float, float]:
        height = (value - low) / (high - low) if high > low else 0.5
        return round(_LEFT + _WIDTH * step / last, 1), round(_TOP + _HEIGHT * (1 - height), 1)

    def label(x: float, y: float, text: str, anchor: str = "end", colour: str = "currentColor") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}" font-size="12">{text}</text>'

    bottom, right = _TOP + _HEIGHT, _LEFT + _WIDTH
    parts = [
        f'<path d="M{_LEFT},{_TOP}V{bottom}H{right}" fill="none" stroke="#8888"/>',
        label(_LEFT - 6, _TOP + 6, f"{high:.4g}"),
        label(_LEFT - 6, bottom, f"{low:.4g}"),
        label(right, bottom + 16, f"{last:,.0f} steps"),
    ]
    for number, key in enumerate(keys):
        name, colour = _LINES[key]
        points = " ".join("{},{}".format(*place(*point)) for point in lines[key])
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(label(_LEFT + 70 * number, bottom + 16, name, "start", colour))
    for x, y in (place(*point) for point in best):
        parts.append(f'<circle cx="{x}" cy="{y}" r="5" fill="#1f9d63"/>')
        parts.append(label(_LEFT + 150, bottom + 16, "best model", "start", "#1f9d63"))
    style = f"width:{right + 10}px;max-width:100%;display:block"
    return f'<svg viewBox="0 0 {right + 10} {bottom + 22}" style="{style}">{"".join(parts)}</svg>'
