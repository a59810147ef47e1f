"""One episode in the form that the inspector's page draws."""

from base64 import b64encode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.inspection.inputs import name_of, rays_in
from brainyard.play.frames import data_url

_LAST_FRAMES = 0.25  # of all: a failure is at the end, so there every decision is drawn
_MAX_CHANNELS = 8


class Room(NamedTuple):
    """How much of an episode a page may hold. A longer one shows some things only at every few decisions."""

    frames: int
    frame_side: int
    numbers: int  # in one table
    model_rows: int  # to find which inputs mattered
    always_replays: bool = True  # also a game that draws nothing, which may be slow to start


IN_REPORT = Room(80, 400, 200_000, 100_000, always_replays=False)
ON_BOARD = Room(1000, 560, 1_500_000, 1_000_000)


def spread_over(length: int, most: int) -> list[int]:
    """At most this many of an episode's decisions: evenly spaced ones, and all of the last few."""
    if length <= most:
        return list(range(length))
    tail = int(_LAST_FRAMES * most)
    even = np.linspace(0, length - tail, most - tail, endpoint=False).astype(int)
    return [*even.tolist(), *range(length - tail, length)]


def table_of(rows: np.ndarray, room: Room, at: list[int] | None = None) -> dict[str, object]:
    """Rows of numbers as float32 in Base64. `at` has their decisions, unless every one has a row."""
    rows = rows.reshape(len(rows), -1)
    if at is None and rows.size > room.numbers:
        rows = rows[at := spread_over(len(rows), max(1, room.numbers // rows.shape[1]))]
    return {"width": rows.shape[1], "at": at, "data": b64encode(rows.astype("<f4").tobytes()).decode()}


def observations_view(spec: BehaviorSpec, steps: Steps, room: Room) -> list[dict[str, object]]:
    views = []
    for index, (sensor, values) in enumerate(zip(spec.observations, steps.observations, strict=True)):
        view: dict[str, object] = {"name": name_of(spec, index), "shape": sensor.shape}
        if sensor.is_image:
            at = spread_over(len(values), room.frames)
            view["frames"] = {
                each: data_url(_pixels(values[each]), room.frame_side, is_exact=True) for each in at
            }
        else:
            view["table"] = table_of(values, room)
            if fan := rays_in(sensor):
                view["rays"] = {
                    "count": fan[1],
                    "tags": fan[2],
                    "field_of_view": sensor.geometry["field_of_view"],
                }
        views.append(view)
    return views


def actions_view(spec: BehaviorSpec, steps: Steps, taken: Actions, room: Room) -> dict[str, object]:
    actions = spec.actions
    legal = np.ones((len(steps), actions.mask_size)) if steps.action_masks is None else steps.action_masks
    centre, half = actions.unit_scale
    return {
        "branches": actions.discrete_branches,
        "starts": actions.starts,
        "ranges": np.column_stack([centre - half, centre + half]).tolist(),
        "legal": table_of(legal, room),
        "discrete": table_of(taken.discrete, room),
        "continuous": table_of(taken.continuous, room),
    }


def _pixels(image: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Three channels are a colour picture. Any other number lie side by side, with a line between."""
    levels = np.asarray(255 * image.clip(0, 1), np.uint8)
    if len(levels) == 3:
        return np.ascontiguousarray(levels.transpose(1, 2, 0))
    framed = np.pad(levels[-_MAX_CHANNELS:], ((0, 0), (0, 0), (0, 1)), constant_values=128)
    return np.ascontiguousarray(np.hstack(list(framed))[:, :-1])
