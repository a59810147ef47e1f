import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from brainyard import (
    EntitySensor,
    GridSensor,
    ImageSensor,
    InputError,
    RaySensor,
    StackedSensor,
    VectorSensor,
)


def sense(sensor, agents=1, rows=slice(None), prepare=True):
    if prepare:
        sensor.prepare(agents)
    out = np.full((len(np.arange(agents)[rows]), *sensor.spec.shape), np.nan, np.float32)
    sensor.write(out, rows)
    return out


def test_a_vector_is_per_agent_or_shared():
    assert sense(VectorSensor("v", 2, lambda: [[1, 2], [3, 4], [5, 6]]), 3, np.array([2, 0])).tolist() == [
        [5, 6],
        [1, 2],
    ]
    assert sense(VectorSensor("v", 2, lambda: (1, 2)), 2).tolist() == [[1, 2], [1, 2]]
    assert sense(VectorSensor("v", 1, lambda: [7, 8]), 2).tolist() == [[7], [8]]
    with pytest.raises(InputError, match=r"'v' read values of shape \(3,\), but needs \(2\) or \(3, 2\)"):
        sense(VectorSensor("v", 2, lambda: [1, 2, 3]), 3)


def test_a_stack_keeps_each_agents_own_history():
    now = np.zeros(2)
    stack = StackedSensor(VectorSensor("v", 1, lambda: now), 3)
    stack.prepare(2)
    for time, rows in enumerate([slice(None), np.array([1]), slice(None)], start=1):
        now[:] = time
        seen = sense(stack, 2, rows, prepare=False)
    assert seen.tolist() == [[0, 1, 3], [1, 2, 3]]
    stack.reset(np.array([1]))
    assert sense(stack, 2, prepare=False).tolist() == [[1, 3, 3], [0, 0, 3]]


def test_images_are_channels_first_and_stack_by_channel():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    (seen,) = sense(StackedSensor(ImageSensor("i", 4, 5, lambda: pixels), 2))
    np.testing.assert_allclose(seen, [*np.zeros((3, 4, 5)), *pixels.transpose(2, 0, 1) / 255], rtol=1e-6)


@pytest.mark.parametrize(
    ("entities", "expected"),
    [([], [[0, 0], [0, 0]]), ([[1, 2]], [[1, 2], [0, 0]]), ([[1, 2], [3, 4], [5, 6]], [[1, 2], [3, 4]])],
)
def test_entities_are_padded_and_cut(entities, expected):
    assert sense(EntitySensor("e", 2, 2, lambda: entities)).tolist() == [expected]


def test_in_a_batch_each_agent_has_its_own_number_of_entities():
    sensor = EntitySensor("e", 2, 1, lambda: [[1], [2], [3]], present=lambda: [[0, 0, 1], [0, 1, 1]])
    assert sense(sensor, 2)[..., 0].tolist() == [[3, 0], [2, 3]]


def test_a_grid_is_centred_on_the_agent():
    things = [(10, 20, 0), (12.2, 19, 1), (10, 22, -1), (99, 20, 0)]
    (seen,) = sense(GridSensor("g", lambda: (10, 21), lambda: things, height=3, width=5, tags=2, cell_size=2))
    assert np.argwhere(seen).tolist() == [[0, 1, 2], [1, 0, 3]]


def test_rays_in_a_known_room():
    circles = [
        (0, 0, 0.5, 0),
        (3, 0, 1, 0),
        (6, 0, 1, 1),
        (0, -2, 1, -1),
    ]  # itself, near, behind that, hidden
    sensor = RaySensor(
        "r", lambda: (0, 0, 0), rays=3, length=10, tags=2, field_of_view=1.5 * math.pi,
        circles=lambda: circles, segments=lambda: [(-1, 5, 1, 5, 1)],
    )  # fmt: skip
    np.testing.assert_allclose(sense(sensor).reshape(3, 2), [[0, 0], [0.8, 0], [0, 0.5]], atol=1e-6)
    circles.append((1, 1, 1, 2))
    with pytest.raises(InputError, match="'r' saw tag 2"):
        sense(sensor)


@given(st.integers(0, 10**6))
def test_rays_agree_with_walking_along_them(seed):
    rng = np.random.default_rng(seed)
    poses, circles = (
        rng.uniform(-3, 3, (2, 3)),
        np.dstack([rng.uniform(-3, 3, (2, 4, 2)), np.ones((2, 4)), np.zeros((2, 4))]),
    )
    corners = rng.uniform(4, 5, (4, 1)) * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    walls = np.hstack([corners, np.roll(corners, -1, axis=0), np.ones((4, 1))])
    sensor = RaySensor(
        "r", lambda: poses, rays=5, length=6, tags=2, circles=lambda: circles, segments=lambda: walls
    )
    for (x, y, heading), own, readings in zip(poses, circles, sense(sensor, 2).reshape(2, 5, 2), strict=True):
        for angle, reading in zip(sensor.angles, readings, strict=True):
            path = x + 1j * y + np.linspace(0, 6, 6001)[:, None] * np.exp(1j * (heading + angle))
            inside = abs(path - own[:, :2] @ (1, 1j)) < 1
            start, end = walls[:, :2] @ (1, 1j), walls[:, 2:4] @ (1, 1j)
            hits = [
                (inside & ~inside[0]).any(axis=1),
                (((path - start) / (end - start)).imag < 0).any(axis=1),
            ]
            distances = [hit.argmax() if hit.any() else 6001 for hit in hits] + [6000]
            expected = np.eye(3)[np.argmin(distances), :2] * (1 - min(distances) / 6000)
            np.testing.assert_allclose(reading, expected, atol=1e-3)
