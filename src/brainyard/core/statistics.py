"""The names under which a game's statistics carry the parts of its reward."""

from collections.abc import Iterable, Mapping

# Starts the name of a statistic that is one part of an episode's return.
REWARD_PART = "Reward/"
UNNAMED_PART = f"{REWARD_PART}(unnamed)"
MAX_STATISTICS = 100  # names, of one behaviour
_ROUNDING = 1e-5


def part_of(behavior: str) -> str:
    """The start of a part's name among the statistics of a whole scene, which has several behaviours."""
    return f"{REWARD_PART}{behavior}/"


def owner_of(name: str, behaviors: Iterable[str]) -> tuple[str | None, str]:
    """The behaviour whose part this statistic of a scene is, if any, and its name without that."""
    for behavior in behaviors:
        if name.startswith(part_of(behavior)):
            return behavior, REWARD_PART + name.removeprefix(part_of(behavior))
    return None, name


def with_unnamed_part(statistics: Mapping[str, float], total: float) -> dict[str, float]:
    """The statistics, with what the named parts leave of the return, if any are named."""
    parts = [value for name, value in statistics.items() if name.startswith(REWARD_PART)]
    rest = total - sum(parts)
    is_left = parts and abs(rest) > _ROUNDING * sum(map(abs, parts))
    return {**statistics, UNNAMED_PART: rest} if is_left else dict(statistics)
