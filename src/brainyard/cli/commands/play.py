"""`brainyard play`."""

import math
import secrets
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from brainyard.cli.flags import Level, Turns, refuse
from brainyard.cli.output import Output
from brainyard.core.errors import InputError

_VIDEO_SECONDS = 10.0
_BOARD_SIMULATIONS = 600


def play_command(
    target: str,
    /,
    *,
    model: str | None = None,
    level: Level = None,
    human: bool = False,
    turns: Turns = False,
    video: Path | None = None,
    seconds: float | None = None,
    seat: int | None = None,
    simulations: int | None = None,
    seed: int | None = None,
) -> Output:
    """Watch a model play, take the keys yourself, or write a video. Or play a board game in the terminal.

    Args:
        target: Anything that train takes, if it can draw itself.
        model: An ONNX file, which is followed as it changes; or random. By default the heuristic plays.
            In a board game it is your opponent, and may be uct:N. By default uct:1000, or
            random in a game with secrets.
        human: Steer the first agent by keyboard. In a board game you always play.
        video: Write a .gif or .mp4. Without --human, no window opens.
        seconds: Stop after this much play. By default 10 for a video, else when the window closes.
        seat: Yours, in a board game. By default 0, which moves first.
        simulations: Per move of a search model, in a board game. By default 600, or at a level its own.
        seed: The same seed gives the same episodes. By default 0, but dice and cards fall anew each time.
    """
    from brainyard.cli.screens import Window, open_video
    from brainyard.play import players
    from brainyard.play.person import Person
    from brainyard.play.playback import play_frames
    from brainyard.play.setup import setup_of

    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"--seconds must be above 0, not {seconds:g}.")
    is_seeded, seed = seed is not None, seed or 0
    env = setup_of(target, seed).open_for_play(visible=True, behavior=players.behavior_named(model))
    if rules := env.capabilities.rules:
        refuse("has no meaning for a board game", video=video, seconds=seconds, turns=turns)
        from brainyard.cli.play_board import play_board
        from brainyard.play.board_players import board_players

        opponent = model or ("random" if rules.has_secrets else "uct:1000")
        if not is_seeded and rules.has_luck:  # or every game would go the same way
            seed = secrets.randbelow(2**31)
        (brain,) = board_players(
            [opponent], rules, simulations, _BOARD_SIMULATIONS, seed, watch=True, levels=[level]
        )
        return play_board(rules, brain, seat or 0, seed)
    with closing(env), ExitStack() as stack:
        refuse("has no meaning for this target", seat=seat, simulations=simulations)
        check_player(model, human=human, turns=turns)
        rate, person = env.capabilities.frame_rate, None
        if not model:
            refuse("is for a --model", level=level)
        player = model and players.at_level(model, level, seed)
        lead, brains = players.brains_for(env, player, seed, watch=video is None)
        screens = [stack.enter_context(closing(open_video(video, rate)))] if video else []
        if human or not video:
            screens.append(window := stack.enter_context(closing(Window(f"{target} - Brainyard", rate))))
        if human:
            brains[lead] = person = Person(env, lead, brains[lead], window.is_pressed, in_turns=turns)
            print(f"Keys: {person.keys}. Escape quits.", file=sys.stderr)
        seconds = seconds or (_VIDEO_SECONDS if video and not human else math.inf)
        frames, returns = play_frames(env, brains, lead, screens, seed, seconds * rate, person=person)
    mean = sum(returns) / len(returns) if returns else None
    reward = "" if mean is None else f", with a mean reward of {mean:.5g}"
    lines = [f"{len(returns)} episodes ended in {frames} frames{reward}."]
    data = {"frames": frames, "episodes": len(returns), "mean": mean, "video": video}
    return Output(data, [*lines, f"Wrote {video}"] if video else lines)


def check_player(model: str | None, *, human: bool, turns: bool) -> None:
    if human and model:
        raise InputError("Give either --model or --human.")
    if turns and not human:
        raise InputError("--turns waits for your keys, so it needs --human.")
