"""`brainyard play`."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainyard.cli.output import quiet_stdout, show
from brainyard.core.errors import InputError

if TYPE_CHECKING:
    from brainyard.cli.screens import Screen
    from brainyard.core.protocols import Brain

_VIDEO_SECONDS = 10.0
_BOARD_SIMULATIONS = 600


def play_command(
    target: str,
    /,
    *,
    model: str | None = None,
    human: bool = False,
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
    from brainyard.training import casting
    from brainyard.training.run_settings import open_for_play

    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"--seconds must be above 0, not {seconds:g}.")
    with quiet_stdout():
        env = open_for_play(target, episodes=1, seed=seed, visible=True)[0]
    if rules := rules_in(env):
        _refuse("a board game", {"--video": video, "--seconds": seconds})
        from brainyard.cli.play_board import play_board
        from brainyard.training.contestants import contestants

        with quiet_stdout():
            (brain,) = contestants(
                [model or "uct:1000"], rules, simulations, _BOARD_SIMULATIONS, seed, watch=True
            )
            result = play_board(rules, brain, seat or 0)
        show(*result, as_json=json)
        return
    with quiet_stdout(), closing(env), ExitStack() as stack:
        _refuse("this target", {"--seat": seat, "--simulations": simulations})
        rate = casting.frame_rate(env)
        lead, brains = cast_for_play(env, model, seed, human=human, watch=video is None)
        screens = [stack.enter_context(closing(open_video(video, rate)))] if video else []
        if human or not video:
            screens.append(stack.enter_context(closing(Window(f"{target} - Brainyard", rate))))
        if human:
            print(f"Keys: {brains[lead]}. Escape quits.", file=sys.stderr)
        seconds = seconds or (_VIDEO_SECONDS if video and not human else math.inf)
        frames, returns = play_frames(env, brains, lead, screens, seed, seconds * rate)
    mean = sum(returns) / len(returns) if returns else None
    lines = [
        f"{len(returns)} episodes ended in {frames} frames"
        + ("." if mean is None else f", with a mean reward of {mean:.5g}.")
    ]
    data = {"frames": frames, "episodes": len(returns), "mean": mean, "video": video}
    show(data, lines + ([f"Wrote {video}"] if video else []), as_json=json)


def _refuse(where: str, flags: Mapping[str, object]) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"{flag} has no meaning for {where}. Leave it out.")


def cast_for_play(
    env: Any, model: str | None, seed: int, *, human: bool, watch: bool = False, lead: str | None = None
) -> tuple[str, dict[str, "Brain"]]:
    """Without a model, each behaviour has its heuristic, or else random actions."""
    from brainyard.training import casting

    if human and model:
        raise InputError("Give either --model or --human.")
    if model:
        first, brains = casting.cast(model, env, seed, watch=watch)
    else:
        brains = {
            name: casting.heuristic_of(env, name) or casting.random_brain(env, name, seed)
            for name in env.specs
        }
        first = next(iter(brains))
    lead = lead or first
    if human:
        brains[lead] = casting.HumanLead(env, lead, brains[lead])
    return lead, brains


def play_frames(
    env: Any,
    brains: Mapping[str, "Brain"],
    lead: str,
    screens: Sequence["Screen"],
    seed: int,
    max_frames: float,
    is_over: Callable[[], bool] = bool,
) -> tuple[int, list[float]]:
    import numpy as np

    from brainyard.core.episodes import EpisodeTracker
    from brainyard.core.errors import describe
    from brainyard.training.casting import random_brain
    from brainyard.training.collector import LocalCollector

    newcomer = partial(random_brain, env, seed=seed)
    collector, episodes = LocalCollector(env, brains, seed, newcomer=newcomer, phase="play"), EpisodeTracker()
    frames, returns = 0, []
    while frames < max_frames and not is_over():
        if asked := collector.exchange().get(lead):
            episodes.add(asked[0])
            returns += episodes.take_finished().returns.tolist()
        if not screens:
            continue
        try:
            frame: Any = env.render() if hasattr(env, "render") else None
        except Exception as error:
            raise InputError(f"Drawing the target failed with {describe(error)}") from error
        if np.ndim(frame) != 3:
            raise InputError("This target cannot draw itself. Give it a render() that returns an RGB array.")
        frames += 1
        if not all([screen.show(np.asarray(frame, np.uint8)[..., :3]) for screen in screens]):  # noqa: C419
            break
    return frames, returns
