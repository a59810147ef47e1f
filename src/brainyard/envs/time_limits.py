"""What an environment's time limit says about how far ahead to look."""

_SHORT_LIMIT = 200


def discount_within(limit: object) -> float | None:
    """A horizon of half a short time limit, or None where the learner's own default suits.

    With a horizon far past the limit, values are mostly bootstrapped from states that no episode
    leaves, and the critic's errors drown the rewards.
    """
    if not isinstance(limit, int) or limit >= _SHORT_LIMIT:
        return None
    return round(1 - 2 / max(limit, 10), 4)
