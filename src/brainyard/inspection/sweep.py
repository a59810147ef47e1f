"""`--sweep`: one number of the game, and the values to score a model at."""

import math
from dataclasses import dataclass, replace

import numpy as np

from brainyard.core.errors import InputError
from brainyard.play.setup import Setup

MAX_POINTS = 100
_USUAL_POINTS, _LEAST_WHOLE_SPAN = 7, 4
_SECTIONS = {"env_args.": True, "environment_parameters.": False}


@dataclass(frozen=True)
class Sweep:
    """A number of the game, and its values. `is_argument`, of `env_args`, is None until that is known."""

    name: str
    values: tuple[float, ...]
    is_argument: bool | None = None

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        """`NAME=LOW:HIGH`, `NAME=LOW:HIGH:POINTS` or `NAME=A,B,C`."""
        name, _, given = (each.strip() for each in text.partition("="))
        advice = (
            f"--sweep {text}: write NAME=LOW:HIGH, NAME=LOW:HIGH:POINTS or NAME=A,B,C, as in gravity=3:15."
        )
        try:
            numbers = [float(each) for each in given.split(":" if ":" in given else ",")]
        except ValueError:
            raise InputError(advice) from None
        if not (name and all(map(math.isfinite, numbers))) or (":" in given and len(numbers) > 3):
            raise InputError(advice)
        count = len(numbers) if ":" not in given else numbers[2] if numbers[2:] else _USUAL_POINTS
        if count not in range(2, MAX_POINTS + 1):
            raise InputError(f"--sweep {text}: it takes from 2 to {MAX_POINTS} values.")
        if ":" in given:
            values = np.linspace(numbers[0], numbers[1], int(count))
            is_whole = not numbers[2:] and "." not in given and np.ptp(values) >= _LEAST_WHOLE_SPAN
            numbers = (values.round() if is_whole else values).tolist()
        numbers = sorted({float(f"{each:.10g}") for each in numbers})
        if len(numbers) < 2:
            raise InputError(f"--sweep {text}: its values are all the same. Give a range.")
        section = next(filter(name.startswith, _SECTIONS), "")
        return cls(
            name.removeprefix(section),
            tuple(int(x) if x.is_integer() else x for x in numbers),
            _SECTIONS.get(section),
        )

    def setup_at(self, setup: Setup, value: float) -> Setup:
        if self.is_argument:
            return replace(setup, env_args={**setup.env_args, self.name: value})
        return replace(setup, last_parameters={**setup.last_parameters, self.name: value})
