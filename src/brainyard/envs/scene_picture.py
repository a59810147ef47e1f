"""A scene's picture: its own, or else one drawn from what its agents' sensors know."""

import inspect
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.parts import Rows
from brainyard.agents.scene import Scene
from brainyard.agents.sensors import Sensor, StackedSensor
from brainyard.agents.spatial_sensors import GridSensor, RaySensor
from brainyard.core.specs import ObservationSpec
from brainyard.tasks import canvas
from brainyard.tasks.canvas import Canvas

Pixels = NDArray[np.uint8]
Looking = tuple[RaySensor | GridSensor, Rows]  # a sensor, and the row of it that is one agent's
_TAG_COLOURS = (canvas.CHALK, canvas.RED, canvas.GREEN, canvas.BLUE, "#b18cf5", "#55c7f0", "#f77a9b")
_MAX_AGENTS, _MAX_THINGS, _MAX_PANELS, _MAX_BARS = 16, 2000, 4, 32
_PANEL = 0.6  # the half-width of the column beside the world, whose half-size is 1


class ScenePicture:
    """Draws one scene. The view only ever widens, so that the picture stands still."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._low, self._high = np.full(2, np.inf), np.full(2, -np.inf)
        self._seen: dict[tuple[str, int], list[np.ndarray]] = {}  # by agent, as of its last decision
        self._ranges: dict[tuple[str, int], float] = {}  # by sensor, the largest size so far

    def showing(
        self, behavior: str | None = None, slot: int = 0, *, is_elsewhere: bool = False
    ) -> Pixels | None:
        """A picture with this agent in it. It `is_elsewhere` if the first arena may not hold it."""
        scene, state = self._scene, self._scene.rng.bit_generator.state
        try:
            if "slot" in inspect.signature(scene.render).parameters:
                return scene.render(slot=slot)  # type: ignore[call-arg]
            own = None if is_elsewhere else scene.render()
            return self._from_sensors(behavior or next(iter(scene.specs)), slot) if own is None else own
        finally:  # looking must not change what happens next
            scene.rng.bit_generator.state = state

    def _from_sensors(self, behavior: str, slot: int) -> Pixels:
        agents = self._scene.sensors_around(behavior, slot)[:_MAX_AGENTS]
        looking = [
            [(x, rows) for x in map(_unstacked, sensors) if isinstance(x, RaySensor | GridSensor)]
            for sensors, rows in agents
        ]
        specs = [
            each
            for each in enumerate(self._scene.specs[behavior].observations)
            if "rays" not in each[1].geometry
        ]
        specs = [each for each in specs if "cell_size" not in each[1].geometry][:_MAX_PANELS]
        has_world = any(looking)
        width = _PANEL * bool(specs) if has_world else 1.4
        picture = Canvas(has_world + width, 1.0)
        if has_world:
            self._draw_world(picture, looking, np.array([-width, 0.0]))
        seen, height = self._observations(behavior, slot), 1 / max(1, len(specs))
        for place, (index, spec) in enumerate(specs if seen else ()):
            centre = np.array([float(has_world), 1 - (2 * place + 1) * height])
            size = self._ranges[behavior, index] = max(
                self._ranges.get((behavior, index), 1.0), float(np.abs(seen[index]).max())
            )
            _draw_panel(picture, spec, seen[index], size, centre, np.array([width, height]) - 0.04)
        return picture.pixels()

    def _observations(self, behavior: str, slot: int) -> list[np.ndarray]:
        """As they were last sent. Reading a sensor again could change the game."""
        steps = self._scene.asking.get(behavior)
        if steps is not None and len(rows := np.flatnonzero(steps.agent_ids == slot)):
            self._seen[behavior, slot] = [each[rows[-1]].copy() for each in steps.observations]
        return self._seen.get((behavior, slot), [])

    def _draw_world(self, picture: Canvas, agents: Sequence[Sequence[Looking]], centre: np.ndarray) -> None:
        """The first agent is drawn last, and brightest."""
        views = [[_View(*each) for each in own] for own in agents]
        points = np.concatenate([view.extent() for own in views for view in own])
        points = points[np.isfinite(points).all(axis=1)]
        self._low = np.minimum(self._low, points.min(axis=0, initial=np.inf))
        self._high = np.maximum(self._high, points.max(axis=0, initial=-np.inf))
        scale = 1.86 / max(float((self._high - self._low).max()), 1e-9)
        offset = centre - scale * (self._low + self._high) / 2
        for draw in (_View.draw_reach, _View.draw_things, _View.draw_agent):
            for place, own in reversed(list(enumerate(views))):
                for view in own:
                    draw(view, picture, scale, offset, not place)


class _View:
    """What one ray or grid sensor of one agent knows of the world."""

    def __init__(self, sensor: RaySensor | GridSensor, rows: Rows) -> None:
        self._ends, self._hits, self._heading = np.empty((0, 2)), np.empty(0, int), None
        self._segments, self._grid = np.empty((0, 5)), np.zeros(2)
        if isinstance(sensor, GridSensor):
            centres, things = sensor.surroundings(rows)
            self._place, cell = centres[0], sensor.spec.geometry["cell_size"]
            self._circles = np.insert(things[0].astype(float), 2, 0.3 * cell, axis=1)
            self._grid = self._reach = np.array(sensor.spec.shape[:0:-1]) * cell / 2
        else:
            around = sensor.surroundings(rows)
            self._place, self._heading = around[0][0, :2], float(around[0][0, 2])
            self._circles, self._segments = around[1][0].reshape(-1, 4), around[2][0].reshape(-1, 5)
            readings, length = (
                sensor.readings(1, *around).reshape(len(sensor.angles), -1),
                sensor.spec.geometry["length"],
            )
            angles, distances = self._heading + sensor.angles, length * (1 - readings.max(axis=1))
            self._ends = self._place + distances[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
            self._hits = np.where(readings.any(axis=1), readings.argmax(axis=1), -1)
            self._reach = np.full(2, 0.0 if len(self._segments) > 2 else length)  # walls frame it well enough
        self._circles, self._segments = (
            x[x[:, -1] >= 0][:_MAX_THINGS] for x in (self._circles, self._segments)
        )

    def extent(self) -> np.ndarray:
        centres, radii = self._circles[:, :2], self._circles[:, 2:3]
        around = [self._place - self._reach, self._place + self._reach]
        return np.concatenate(
            [around, centres - radii, centres + radii, self._segments[:, :4].reshape(-1, 2)]
        )

    def draw_reach(self, picture: Canvas, scale: float, offset: np.ndarray, is_first: bool) -> None:
        place = self._place * scale + offset
        if self._grid.any() and is_first:
            picture.box(place, self._grid * scale, canvas.SLATE)
        for end, tag in zip(self._ends * scale + offset, self._hits.tolist(), strict=True):
            picture.line(
                place, end, canvas.SLATE if not is_first else canvas.GREY if tag < 0 else _colour(tag)
            )

    def draw_things(self, picture: Canvas, scale: float, offset: np.ndarray, _: bool) -> None:
        for x, y, radius, tag in self._circles:
            picture.circle(np.array([x, y]) * scale + offset, max(radius * scale, 0.01), _colour(tag))
        for *ends, tag in self._segments:
            start, end = np.reshape(ends, (2, 2)) * scale + offset
            picture.line(start, end, _colour(tag), 2)

    def draw_agent(self, picture: Canvas, scale: float, offset: np.ndarray, is_first: bool) -> None:
        place, colour = self._place * scale + offset, canvas.AMBER if is_first else canvas.BLUE
        picture.circle(place, 0.035, colour)
        if self._heading is not None:
            picture.line(
                place, place + 0.08 * np.array([math.cos(self._heading), math.sin(self._heading)]), colour, 3
            )


def _unstacked(sensor: Sensor) -> Sensor:
    return _unstacked(sensor.inner) if isinstance(sensor, StackedSensor) else sensor


def _colour(tag: float) -> str:
    return _TAG_COLOURS[int(tag) % len(_TAG_COLOURS)]


def _draw_panel(
    picture: Canvas,
    spec: ObservationSpec,
    values: np.ndarray,
    size: float,
    centre: np.ndarray,
    half: np.ndarray,
) -> None:
    """An image as it is, entities by their first two numbers, and anything else as bars."""
    picture.box(centre, half, canvas.SLATE)
    picture.text(centre + half * (-1, 1) + (0.03, -0.02), spec.name, canvas.CHALK)
    centre, half = centre - (0, 0.04), half - (0.03, 0.07)
    if spec.is_image:
        channels = values[-3:] if len(values) >= 3 else values[-1:].repeat(3, axis=0)
        picture.image(centre, half, np.asarray(255 * channels.clip(0, 1).transpose(1, 2, 0), np.uint8))
    elif spec.is_entity_list and spec.shape[1] > 1:
        picture.circle(centre, 0.02, canvas.AMBER)
        for entity in values[values.any(axis=1)]:
            picture.circle(centre + entity[:2] / size * half.min(), 0.025, canvas.BLUE)
    else:
        numbers = values.ravel()[:_MAX_BARS] / size
        step = min(2 * half[1] / len(numbers), 0.12)
        for index, number in enumerate(numbers):
            middle = np.add(centre, (number * half[0] / 2, half[1] - (index + 0.5) * step))
            picture.box(middle, (max(abs(number) * half[0] / 2, 0.004), 0.35 * step), canvas.BLUE)
