"""Teams, groups and an entity sensor. Places and velocities are complex numbers."""

import numpy as np
from numpy.typing import NDArray

from brainyard import (
    ActionBuffers,
    ActionSpec,
    Actuator,
    AgentBatch,
    EntitySensor,
    InputError,
    Keys,
    VectorSensor,
)
from brainyard.tasks import canvas
from brainyard.tasks.task import Task

HALF_LENGTH, HALF_WIDTH, HALF_GOAL = 1.5, 1.0, 0.45
PLAYER_RADIUS, BALL_RADIUS = 0.09, 0.06
SPEED, KICK, BALL_DRAG = 0.05, 0.11, 0.93
TEAMS = np.array([0, 0, 1, 1])
# Multiplying by this turns the pitch, so that every player attacks to the right.
FACING = np.array([1, 1, -1, -1])
OTHERS = np.array([(1, 2, 3), (0, 2, 3), (3, 0, 1), (2, 0, 1)])  # the teammate first


def as_pairs(*points: np.ndarray | complex) -> np.ndarray:
    return np.stack([part for point in points for part in (point.real, point.imag)], axis=-1)


def inside(points: np.ndarray, margin: float) -> np.ndarray:
    x, y = HALF_LENGTH - margin, HALF_WIDTH - margin
    return np.asarray(np.clip(points.real, -x, x) + 1j * np.clip(points.imag, -y, y))


class Soccer(Task):
    """Two against two. The first goal wins."""

    frames_per_second = 20.0
    how_to_play = (
        "You are the amber disc, and the blue one is with you. Run into the ball to kick it to the red goal."
    )
    reward_threshold: float | None = 0.6

    def __init__(self, num_envs: int = 32, opponent: str = "scripted") -> None:
        """With `opponent="agents"` both teams are agents. Their rewards cancel, so there is no threshold."""
        super().__init__()
        if opponent not in ("scripted", "agents"):
            raise InputError(f"opponent must be 'scripted' or 'agents', not {opponent!r}.")
        self.num_envs, self.seats = num_envs, 2 if opponent == "scripted" else 4
        if opponent == "agents":
            self.reward_threshold = None
        self.players, self.runs = np.zeros((2, num_envs, 4), complex)
        self.ball, self.ball_velocity = np.zeros((2, num_envs, 1), complex)
        self.group_of = 1 + 2 * np.arange(num_envs)[:, None] + TEAMS
        keys = Keys(continuous=[("left", "right"), ("down", "up")])
        legs = Actuator("run", ActionSpec(2), self.run, heuristic=self.follow_script, keys=keys)
        agents = AgentBatch(
            "Soccer",
            num_envs * self.seats,
            sensors=[VectorSensor("ball", 6, self.see_ball), EntitySensor("players", 3, 3, self.see_players)],
            actuators=[legs],
            begin_episode=self.kick_off,
            max_steps=300,
            teams=np.tile(TEAMS[: self.seats], num_envs),
            groups=self.by_slot(self.group_of),
        )
        self.add(agents)

    def by_slot(self, values: np.ndarray) -> np.ndarray:
        """From one row per pitch to one per agent."""
        return values[:, : self.seats].reshape(-1, *values.shape[2:])

    def kick_off(self, rows: NDArray[np.intp]) -> None:
        pitches = np.unique(rows // self.seats)
        x, y = self.rng.uniform(-1, 1, (2, len(pitches), 5))
        self.players[pitches] = (0.3 * x[:, :4] - 0.8 + 0.7j * y[:, :4]) * FACING
        self.ball[pitches], self.ball_velocity[pitches] = 0.1 * x[:, 4:] + 0.4j * y[:, 4:], 0

    def see_ball(self) -> np.ndarray:
        seen = (self.players, self.ball - self.players, self.ball_velocity / KICK)
        return self.by_slot(as_pairs(*(points * FACING for points in seen)))

    def see_players(self) -> np.ndarray:
        offsets = as_pairs((self.players[:, OTHERS] - self.players[..., None]) * FACING[:, None])
        sides = np.broadcast_to([[1], [-1], [-1]], (*offsets.shape[:-1], 1))
        return self.by_slot(np.concatenate([offsets, sides], axis=-1))

    def run(self, actions: ActionBuffers) -> None:
        if self.seats < 4:
            self.runs[:] = self.script()
        self.runs[:, : self.seats] = (actions.continuous @ np.array([1, 1j])).reshape(self.num_envs, -1)

    def update(self) -> None:
        strides = SPEED * self.runs / np.maximum(abs(self.runs), 1) * FACING
        self.players[:] = inside(self.players + strides, 0)
        away = self.ball - self.players
        touches = abs(away) < PLAYER_RADIUS + BALL_RADIUS
        kicks = (away / (abs(away) + 1e-9) * touches).sum(axis=1, keepdims=True)
        self.ball_velocity[:] = np.where(
            kicks != 0, KICK * kicks / np.maximum(abs(kicks), 1), BALL_DRAG * self.ball_velocity
        )
        free = self.ball + self.ball_velocity
        overshoot = free - inside(free, BALL_RADIUS)
        self.ball[:] = free - 2 * overshoot
        bounce_x, bounce_y = (np.where(part != 0, -1, 1) for part in (overshoot.real, overshoot.imag))
        self.ball_velocity[:] = self.ball_velocity.real * bounce_x + 1j * self.ball_velocity.imag * bounce_y

        goals = (np.sign(overshoot.real) * (abs(free.imag) < HALF_GOAL))[:, 0]  # 1 if team 0 scored
        if goals.any():
            groups = self.group_of[goals != 0, ::2]
            self.add_group_reward(groups.ravel(), (goals[goals != 0, None] * FACING[::2]).ravel())
            self.end_group_episode(groups.ravel())

    def script(self) -> np.ndarray:
        """The player nearer the ball gets behind it and shoots. The other one guards the goal."""
        players, ball = self.players * FACING, self.ball * FACING
        shot = (HALF_LENGTH - ball) / abs(HALF_LENGTH - ball)
        place = (players - ball) / shot  # with the ball at 0 and the goal to the right
        is_lined_up = abs(np.angle(-place)) < 0.5
        around = np.where(place.real > -0.1, -0.15 + 0.25j * np.where(place.imag > 0, 1, -1), -0.2)
        attack = ball + shot * np.where(is_lined_up, 0, around)
        guard = 0.3 * ball - 0.7 * HALF_LENGTH
        is_nearer = abs(place) <= abs(place)[:, OTHERS[:, 0]]
        runs = (np.where(is_nearer, attack, guard) - players) / SPEED
        return np.asarray(runs / np.maximum(abs(runs), 1))

    def follow_script(self, actions: ActionBuffers) -> None:
        actions.continuous[:] = self.by_slot(as_pairs(self.script()))

    def render(self, slot: int = 0) -> NDArray[np.uint8]:
        pitch, own = divmod(slot, self.seats)
        picture = canvas.Canvas(HALF_LENGTH + 0.15, HALF_WIDTH + 0.1)
        for side, colour in ((-1, canvas.BLUE), (1, canvas.RED)):
            picture.box((side * HALF_LENGTH, 0), (0.08, HALF_GOAL), colour)
        picture.box((0, 0), (HALF_LENGTH, HALF_WIDTH), canvas.SLATE)
        picture.line((0, -HALF_WIDTH), (0, HALF_WIDTH), canvas.GREY)
        colours = [canvas.BLUE, canvas.BLUE, canvas.RED, canvas.RED]
        colours[own] = canvas.AMBER
        for player, colour in zip(self.players[pitch], colours, strict=True):
            picture.circle(as_pairs(player), PLAYER_RADIUS, colour)
        picture.circle(as_pairs(self.ball[pitch, 0]), BALL_RADIUS, canvas.CHALK)
        return picture.pixels()
