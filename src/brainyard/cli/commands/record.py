"""`brainyard record`."""

import math
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from brainyard.cli.commands.inspect import demos_output
from brainyard.cli.commands.play import check_player
from brainyard.cli.flags import EpisodeSeed, Turns
from brainyard.cli.output import Output
from brainyard.core.errors import EnvClosedError, InputError, did_you_mean
from brainyard.core.system.files import write_atomically

_MAX_EPISODES = 100_000


def record_command(
    target: str,
    /,
    *,
    output: Path | None = None,
    model: str | None = None,
    human: bool = False,
    turns: Turns = False,
    episodes: int = 20,
    behavior: str | None = None,
    seed: EpisodeSeed = 0,
) -> Output:
    """Save demonstrations as an ML-Agents .demo file.

    Args:
        target: Anything that train takes.
        output: The file to write. By default demos/<Behavior>.demo, numbered if that is taken.
        model: An ONNX file that plays, or random. By default the heuristic does.
        human: Steer the first agent by keyboard. Your pauses are left out. Escape ends early, and saves.
        episodes: How many to record.
        behavior: Whose, if there are several. By default the model's, or the first.
    """
    from brainyard.cli.screens import Window
    from brainyard.play import players
    from brainyard.play.person import Person
    from brainyard.play.playback import play_frames
    from brainyard.play.recording import Recording, free_demo_path
    from brainyard.play.setup import setup_of

    if not 1 <= episodes <= _MAX_EPISODES:
        raise InputError(f"--episodes must be from 1 to {_MAX_EPISODES:,}, not {episodes}.")
    if output and (output.exists() or output.suffix.lower() != ".demo"):
        raise InputError(f"--output {output}: name a new file that ends in .demo.")
    check_player(model, human=human, turns=turns)
    setup, own = setup_of(target, seed), behavior or players.behavior_named(model)
    env = setup.open_for_play(episodes=episodes, visible=human, behavior=own)
    with closing(env), ExitStack() as stack:
        if behavior and behavior not in env.specs:
            raise InputError(f"The target has no behaviour {behavior!r}.{did_you_mean(behavior, env.specs)}")
        first, brains = players.brains_for(env, None if human else model or "heuristic", seed)
        lead = behavior or first
        screens, person = [], None
        if human:
            window = Window(f"{target} - Brainyard", env.capabilities.frame_rate)
            screens.append(stack.enter_context(closing(window)))
            brains[lead] = person = Person(env, lead, brains[lead], window.is_pressed, in_turns=turns)
            print(f"Keys: {person.keys}. Escape ends.", file=sys.stderr)
        recording = Recording(brains[lead], env.specs[lead], episodes, setup.eval_max_steps, only_first=human)
        brains[lead] = recording
        with suppress(KeyboardInterrupt, EnvClosedError):
            play_frames(
                env, brains, lead, screens, seed, math.inf, lambda: recording.is_complete, person=person
            )
    output = output or free_demo_path(Path("demos"), lead)
    write_atomically(output, recording.to_demo(output.stem, lead))
    return demos_output(output)
