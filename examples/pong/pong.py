"""Pong for two people: W and S on the left, the arrow keys on the right."""

import random

import pygame

WIDTH, HEIGHT = 640, 400
PADDLE_X = (20, WIDTH - 20)
PADDLE_HALF, PADDLE_SPEED = 35, 6
LEFT, RIGHT = 0, 1


class Pong:
    def __init__(self):
        self.random = random.Random()
        self.paddles = [HEIGHT / 2, HEIGHT / 2]
        self.score = [0, 0]
        self.serve()

    def serve(self):
        self.x, self.y = WIDTH / 2, self.random.uniform(50, HEIGHT - 50)
        self.dx, self.dy = self.random.choice([-8, 8]), self.random.uniform(-7, 7)

    def move(self, side, direction):
        y = self.paddles[side] + PADDLE_SPEED * direction
        self.paddles[side] = min(max(y, PADDLE_HALF), HEIGHT - PADDLE_HALF)

    def update(self):
        """Move the ball. If it reaches a paddle's line, gives that side and whether it was hit."""
        self.x += self.dx
        self.y += self.dy
        if not 0 < self.y < HEIGHT:
            self.dy = abs(self.dy) if self.y <= 0 else -abs(self.dy)
        side = RIGHT if self.dx > 0 else LEFT
        if (self.x - PADDLE_X[side]) * self.dx < 0:
            return None, False
        offset = (self.y - self.paddles[side]) / PADDLE_HALF
        if abs(offset) <= 1:
            self.dx, self.dy = -self.dx, 6 * offset + self.random.uniform(-2, 2)
            return side, True
        self.score[1 - side] += 1
        self.serve()
        return side, False

    def draw(self, screen):
        screen.fill("midnightblue")
        for x, y in zip(PADDLE_X, self.paddles, strict=True):
            pygame.draw.rect(screen, "white", (x - 5, y - PADDLE_HALF, 10, 2 * PADDLE_HALF))
        pygame.draw.circle(screen, "gold", (self.x, self.y), 7)


def run(game, each_frame):
    pygame.init()
    screen, clock = pygame.display.set_mode((WIDTH, HEIGHT)), pygame.time.Clock()
    while not any(event.type == pygame.QUIT for event in pygame.event.get()):
        keys = pygame.key.get_pressed()
        game.move(LEFT, keys[pygame.K_s] - keys[pygame.K_w])
        each_frame(keys)
        game.draw(screen)
        pygame.display.set_caption("{} : {}".format(*game.score))
        pygame.display.flip()
        clock.tick(60)


def main():
    game = Pong()

    def each_frame(keys):
        game.move(RIGHT, keys[pygame.K_DOWN] - keys[pygame.K_UP])
        game.update()

    run(game, each_frame)


if __name__ == "__main__":
    main()
