"""Whether models do better by their likeliest actions, or must mix them by sampling."""

from typing import NamedTuple

from brainyard.evaluation.arena import Arena, Asking, Panel
from brainyard.evaluation.candidates import LIKELY, Candidate
from brainyard.play.players import Lineup, Repeater

_REMATCHES, _MAX_REPEATERS = 3, 6
# In games of up to this many decisions, looking for an exploit costs next to nothing.
_SHORT_GAME = 50


class Verdict(NamedTuple):
    """A candidate as it plays best, and the opponents, if any, that profit when it does not mix."""

    candidate: Candidate
    exploiters: dict[str, Lineup]


def in_better_mode(
    arena: Arena, given: Candidate, panel: Panel, batches: int, limit: float
) -> Asking[Verdict]:
    """Finds how to play: by the likeliest actions only if that earns more, and no fixed reply exploits it.

    A narrow lead is played again only while the arena's decisions stay within `limit`.
    """
    fixed, mixing = forms = [given.playing(dict.fromkeys(given.snapshots, each)) for each in (True, False)]
    yield from arena.screen(forms, panel, batches)

    def ahead(errors: float) -> set[str]:
        names = arena.comparable(panel, *forms)
        return {
            name for name in names if panel.estimate(fixed, name).beats(panel.estimate(mixing, name), errors)
        }

    for _ in range(_REMATCHES):
        if ahead(0) == ahead(LIKELY) or arena.decisions + 2 * batches * arena.cost(panel) > limit:
            break
        yield from arena.play(forms, panel, batches)
    # One that has proved itself keeps its way, until that falls behind.
    better = ahead(LIKELY) | {name for name in ahead(-1) if given.snapshots[name].info.deterministic}
    repeaters, exploited = _repeaters(given), set()
    if better or arena.cost(arena.scoring) <= _SHORT_GAME * arena.episodes:
        replies = Panel(repeaters, by_worst=True)
        yield from arena.screen(forms, replies, batches)
        names = arena.comparable(replies, *forms)
        exploited = {
            x for x in names if replies.estimate(mixing, x).beats(replies.estimate(fixed, x), LIKELY)
        }
    modes = {name: name in better - exploited for name in given.snapshots}
    chosen = fixed if all(modes.values()) else mixing.playing(modes)
    return Verdict(chosen, repeaters if exploited else {})


def sampling_if_better(arena: Arena, given: Candidate, panel: Panel, batches: int) -> Asking[Candidate]:
    """Without rivals: it samples if that clearly earns more, as where its likeliest actions get it stuck."""
    fixed, mixing = forms = [given.playing(dict.fromkeys(given.snapshots, each)) for each in (True, False)]
    yield from arena.screen(forms, panel, batches)
    modes = dict.fromkeys(given.snapshots, True)
    for name in arena.comparable(panel, *forms):
        # One that has had to sample keeps to it, until that falls behind.
        lead = LIKELY if given.snapshots[name].info.deterministic else 0
        modes[name] = not panel.estimate(mixing, name).beats(panel.estimate(fixed, name), lead)
    return fixed if all(modes.values()) else mixing.playing(modes)


def _repeaters(candidate: Candidate) -> dict[str, Lineup]:
    specs = [each.info.spec.actions for each in candidate.snapshots.values()]
    count = max(max((3 * bool(each.continuous_size), *each.discrete_branches)) for each in specs)
    numbers = range(min(count, _MAX_REPEATERS))
    return {f"action {number}": dict.fromkeys(candidate.snapshots, Repeater(number)) for number in numbers}
