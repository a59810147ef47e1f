"""A scene with no `render` is drawn from its sensors."""

import numpy as np
import pytest
from PIL import ImageColor

from brainyard import (
    ActionSpec,
    Agent,
    EntitySensor,
    GridSensor,
    ImageSensor,
    RaySensor,
    Scene,
    StackedSensor,
    VectorSensor,
)
from brainyard.envs.user_env import as_vec_env
from brainyard.tasks import canvas


def seen(make_sensor):
    agent = Agent()
    agent.actions, agent.act, agent.sensors = ActionSpec(1), print, [make_sensor(agent)]
    env = as_vec_env(scene := Scene(agent))
    env.reset(0)
    state, picture = scene.rng.bit_generator.state, env.render()
    assert scene.rng.bit_generator.state == state
    return picture


def place_of(colour, picture):
    """The mean x and y of that colour, with y upwards."""
    rows, columns = np.nonzero((picture == ImageColor.getrgb(colour)).all(axis=2))
    assert len(rows)
    return np.array([columns.mean(), -rows.mean()])


def rays(agent):
    noisy = lambda: [(3 + agent.rng.normal(0, 1e-3), 4, 1, 1)]  # noqa: E731
    return RaySensor("eyes", lambda: (0, 0, 0), rays=9, length=8, tags=2, circles=noisy)


@pytest.mark.parametrize(
    ("make_sensor", "colour"),
    [
        (rays, canvas.RED),
        (lambda agent: StackedSensor(rays(agent), 2), canvas.RED),
        (
            lambda _: GridSensor("near", lambda: (1, 1), lambda: [(4, 5, 1)], height=9, width=9, tags=2),
            canvas.RED,
        ),
        (lambda _: EntitySensor("foes", 4, 3, lambda: [(0.6, 0.8, 1)]), canvas.BLUE),
    ],
)
def test_a_thing_is_drawn_where_the_sensor_has_it(make_sensor, colour):
    picture = seen(make_sensor)
    towards = place_of(colour, picture) - place_of(canvas.AMBER, picture)
    assert towards / np.linalg.norm(towards) == pytest.approx([0.6, 0.8], abs=0.05)


def test_rays_that_hit_nothing_lie_ahead():
    picture = seen(lambda _: RaySensor("eyes", lambda: (0, 0, 0), rays=9, length=8, tags=1, circles=list))
    is_ray = (picture != ImageColor.getrgb(canvas.NIGHT)).any(axis=2)
    assert is_ray[:, 200:].sum() > 1000 and not is_ray[:, :160].any()


def test_a_camera_and_plain_numbers_are_shown_too():
    green = np.full((8, 8, 3), ImageColor.getrgb(canvas.GREEN), np.uint8)
    place_of(canvas.GREEN, seen(lambda _: ImageSensor("camera", 8, 8, lambda: green)))
    right, left = (seen(lambda _, x=x: VectorSensor("speed", 1, lambda: [x])) for x in (1, -1))
    assert place_of(canvas.BLUE, right)[0] > right.shape[1] / 2 > place_of(canvas.BLUE, left)[0]
