"""What the built-in tasks have in common."""

from brainyard.agents.scene import Scene


class Task(Scene):
    """A built-in scene, with what the board tells a person who steers it."""

    how_to_play: str
