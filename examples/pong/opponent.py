"""Pong against a trained opponent."""

from pathlib import Path

import pygame
from pong import HEIGHT, LEFT, RIGHT, WIDTH, Pong, run

import brainyard
from brainyard import ActionSpec, Agent, Keys, Scene


class Opponent(Agent):
    observation_size = 5
    actions = ActionSpec(discrete_branches=(3,))
    keys = Keys(discrete=[("up", None, "down")])
    decision_period = 4

    def __init__(self, game):
        self.game = game

    def observe(self):
        game = self.game
        return [game.x, game.y, game.dx, game.dy, game.y - game.paddles[RIGHT]]

    def act(self, actions):
        self.game.move(RIGHT, actions.discrete[0] - 1)


class Match(Scene):
    def __init__(self):
        super().__init__()
        self.game = Pong()
        self.opponent = self.add(Opponent(self.game))

    def update(self):
        side, was_hit = self.game.update()
        if side == RIGHT:
            self.opponent.add_reward(float(was_hit))
            self.opponent.end_episode()


class Practice(Match):
    """The left paddle never misses, so the ball keeps coming."""

    reward_threshold = 0.9
    frames_per_second = 15

    def begin(self):
        self.game.random.seed(int(self.rng.integers(2**32)))
        self.game.paddles[RIGHT] = self.rng.uniform(0, HEIGHT)
        self.game.serve()

    def update(self):
        self.game.paddles[LEFT] = self.game.y + self.rng.uniform(-25, 25)
        super().update()

    def render(self):
        screen = pygame.Surface((WIDTH, HEIGHT))
        self.game.draw(screen)
        return pygame.surfarray.array3d(screen).swapaxes(0, 1)


def main():
    match = Match()
    match.set_brain("Opponent", brainyard.load(Path(__file__).with_name("Opponent-best.onnx"), watch=True))
    run(match.game, lambda keys: match.step())
    print("Final score: {} : {}".format(*match.game.score))


if __name__ == "__main__":
    main()
