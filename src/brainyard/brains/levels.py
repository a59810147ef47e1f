"""Difficulty levels: what each does to a model's play, as `brainyard levels` measured it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject, did_you_mean, too_new

LEVELS_FORMAT_VERSION = 1
LEVELS_KEY = "brainyard.levels"
NAMED_LEVELS = {"easy": 0.2, "medium": 0.6, "hard": 1.0}
NO_LEVELS = "the model has no levels yet; measure them with `brainyard levels`"
_LARGEST = 1e9

Level = str | float  # a name, or a number from 0 to 1


class Handicap(NamedTuple):
    """How a level plays worse than the model can."""

    delay: float = 0.0  # for how many decisions it carries on before it looks again
    temperature: float = 0.0  # the scale of the Gumbel noise on its logits
    aim_error: float = 0.0  # the deviation of the noise on continuous actions, in half their range
    simulations: float = 0.0  # the most that a search may use


@dataclass(frozen=True)
class Levels:
    """A model's ladders. Each has the handicaps of evenly spaced levels, from 0 to 1."""

    policy: tuple[Handicap, ...]
    search: tuple[Handicap, ...]  # empty unless the model searches
    logits: tuple[str, ...]  # the graph's tensors from which the discrete actions are chosen
    is_greedy: bool  # it takes the highest logit even when it samples, as DQN does
    measured: JsonObject = field(default_factory=dict)

    def handicap(self, level: float, *, searches: bool) -> Handicap:
        ladder = self.search if searches else self.policy
        levels = np.linspace(0, 1, len(ladder))
        return Handicap(*(float(np.interp(level, levels, column)) for column in np.transpose(ladder)))

    def to_json(self) -> str:
        return json.dumps({**vars(self), "format_version": LEVELS_FORMAT_VERSION}, allow_nan=False)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: str, *, searches: bool) -> "Levels | None":
        if LEVELS_KEY not in metadata:
            return None
        try:
            data = json.loads(metadata[LEVELS_KEY])
            if (version := data["format_version"]) <= LEVELS_FORMAT_VERSION:
                ladders = _read_ladder(data["policy"]), _read_ladder(data["search"]) if searches else ()
                logits = tuple(map(str, data["logits"]))
                levels = cls(*ladders, logits, bool(data["is_greedy"]), dict(data["measured"]))
                levels.to_json()  # which refuses numbers that are not finite
                return levels
        except WRONG_SHAPE as error:
            raise InputError(f"{source} has damaged levels ({error!r}). Use another copy of it.") from error
        raise too_new(source, version)


def _read_ladder(rows: list[list[float]]) -> tuple[Handicap, ...]:
    ladder = tuple(Handicap(*map(float, row)) for row in rows)
    if len(ladder) < 2 or not all(0 <= number <= _LARGEST for row in ladder for number in row):
        raise ValueError("a ladder is too short, or out of range")
    return ladder


def level_number(level: Level | None) -> float:
    """A level as a number from 0 to 1. None is full strength."""
    if level is None:
        return 1.0
    word = str(level).strip().casefold()
    with suppress(ValueError):
        if 0 <= (number := float(NAMED_LEVELS.get(word, word))) <= 1:
            return number
    raise InputError(
        f"A level is easy, medium, hard or a number from 0 to 1, not {level!r}."
        + did_you_mean(word, NAMED_LEVELS)
    )
