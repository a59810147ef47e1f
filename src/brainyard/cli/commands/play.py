"""`brainyard play`."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.output import quiet_stdout, show
from brainyard.core.errors import InputError

if TYPE_CHECKING:
    from brainyard.cli.screens import Screen
    from brainyard.core.protocols import Brain, Env
    from brainyard.play.person import Person

_VIDEO_SECONDS = 10.0
_BOARD_SIMULATIONS = 600


def play_command(
    target: str,
    /,
    *,
    model: str | None = None,
    human: bool = False,
    turns: bool = False,
    video: Path | None = None,
    seconds: float | None = None,
    seat: int | None = None,
    simulations: int | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Watch a model play, take the keys yourself, or write a video. Or play a board game in the terminal.

    Parameters
    ----------
    target
        Anything that train takes, if it can draw itself.
    model
        An ONNX file, which is followed as it changes; or random. By default the heuristic plays.
        In a board game it is your opponent, and may be uct:N. By default uct:1000.
    human
        Steer the first agent by keyboard. In a board game you always play.
    turns
        With --human, the game waits for each of your keys, and 0 makes the choice that had none.
    video
        Write a .gif or .mp4. Without --human, no window opens.
    seconds
        Stop after this much play. By default 10 for a video, else when the window closes.
    seat
        Yours, in a board game. By default 0, which moves first.
    simulations
        Per move of a search model, in a board game. By default 600.
    seed
        The same seed gives the same episodes.
    json
        Print the result as one JSON object.
    """
    from brainyard.cli.screens import Window, open_video
    from brainyard.envs.targets import rules_in
    from brainyard.play import players
    from brainyard.play.person import Person
    from brainyard.play.playback import cast_for_play
    from brainyard.play.setup import open_for_play, setup_of

    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"--seconds must be above 0, not {seconds:g}.")
    with quiet_stdout():
        env = open_for_play(setup_of(target, seed), visible=True, behavior=players.behavior_named(model))
    if rules := rules_in(env):
        _refuse("a board game", {"--video": video, "--seconds": seconds, "--turns": turns or None})
        from brainyard.cli.play_board import play_board
        from brainyard.play.board_players import board_players

        with quiet_stdout():
            (brain,) = board_players(
                [model or "uct:1000"], rules, simulations, _BOARD_SIMULATIONS, seed, watch=True
            )
            result = play_board(rules, brain, seat or 0)
        show(*result, as_json=json)
        return
    with quiet_stdout(), closing(env), ExitStack() as stack:
        _refuse("this target", {"--seat": seat, "--simulations": simulations})
        check_player(model, human=human, turns=turns)
        rate, person = players.frame_rate(env), None
        lead, brains = cast_for_play(env, model, seed, watch=video is None)
        screens = [stack.enter_context(closing(open_video(video, rate)))] if video else []
        if human or not video:
            screens.append(window := stack.enter_context(closing(Window(f"{target} - Brainyard", rate))))
        if human:
            brains[lead] = person = Person(env, lead, brains[lead], window.is_pressed, in_turns=turns)
            print(f"Keys: {person.keys}. Escape quits.", file=sys.stderr)
        seconds = seconds or (_VIDEO_SECONDS if video and not human else math.inf)
        frames, returns = play_frames(env, brains, lead, screens, seed, seconds * rate, person=person)
    mean = sum(returns) / len(returns) if returns else None
    lines = [
        f"{len(returns)} episodes ended in {frames} frames"
        + ("." if mean is None else f", with a mean reward of {mean:.5g}.")
    ]
    data = {"frames": frames, "episodes": len(returns), "mean": mean, "video": video}
    show(data, lines + ([f"Wrote {video}"] if video else []), as_json=json)


def check_player(model: str | None, *, human: bool, turns: bool) -> None:
    if human and model:
        raise InputError("Give either --model or --human.")
    if turns and not human:
        raise InputError("--turns waits for your keys, so it needs --human.")


def _refuse(where: str, flags: Mapping[str, object]) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"{flag} has no meaning for {where}. Leave it out.")


def play_frames(
    env: "Env",
    brains: Mapping[str, "Brain"],
    lead: str,
    screens: Sequence["Screen"],
    seed: int,
    max_frames: float,
    is_over: Callable[[], bool] = bool,
    *,
    person: "Person | None" = None,
) -> tuple[int, list[float]]:
    """Plays onto the screens until one closes. Gives the number of frames, and each episode's return."""
    from brainyard.play.playback import Playback, picture_of

    playback, frames = Playback(env, brains, lead, seed), 0
    returns: list[float] = []
    while True:
        returns += playback.ended.returns.tolist()
        frame = picture_of(env) if screens else None
        while True:
            frames += bool(screens)
            is_open = [screen.show(frame) for screen in screens if frame is not None]
            if not all(is_open) or frames >= max_frames or is_over():
                return frames, returns
            if person is None or person.has_answer(playback.steps):
                break
        playback.advance()
