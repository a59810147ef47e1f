"""`brainyard player`."""

from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from brainyard.cli.build_script import write_build
from brainyard.cli.output import EXIT_BAD_INPUT, EXIT_FAILED
from brainyard.core.errors import BrainyardError, InputError, describe


def respell(arguments: list[str]) -> list[str]:
    """Takes Unity's flags, which have one dash. Two of them ask for no window, and this player has none."""
    kept = [each for each in arguments if each.lower() not in ("-nographics", "-batchmode")]
    return ["--log-file" if each.lower() == "-logfile" else each for each in kept]


def player_command(
    target: str,
    /,
    *,
    port: Annotated[int, Parameter(name=("--mlagents-port", "--port"))] = 5004,
    num_envs: int | None = None,
    png: bool = False,
    wait: float = 60.0,
    log_file: Path | None = None,
    make_build: Path | None = None,
) -> int:
    """Act as a Unity build with no window, for `brainyard learn` or `mlagents-learn` to train.

    Args:
        target: A built-in task, file.py:name, module:name, or a YAML config.
        port: Where the trainer listens. By default the Editor's port.
        num_envs: Copies of the environment.
            By default the trainer's --num-areas if above 1, else the target's own.
        png: Send images as PNGs, as Unity's cameras do, and not as floats.
        wait: Seconds to wait for a trainer.
        log_file: Where output goes. Unity's -logFile means the same.
        make_build: Do not play. Write an executable here that a trainer's --env can start.
    """
    from brainyard.engines.unity.remote_brain import RemoteBrain
    from brainyard.play.setup import setup_of

    if make_build:
        setup_of(target).open_for_training(num_envs).close()
        flags = [*(["--png"] if png else []), *([f"--num-envs={num_envs}"] if num_envs else [])]
        print(f"Wrote {write_build(make_build, [target, *flags])}. Name it with --env.")
        return 0
    with ExitStack() as stack:
        if log_file:
            file = stack.enter_context(log_file.open("w", encoding="utf-8", buffering=1))
            stack.enter_context(redirect_stdout(file))
            stack.enter_context(redirect_stderr(file))
        try:
            env = stack.enter_context(closing(setup_of(target).open_for_training(num_envs)))
            brain = RemoteBrain(port, wait=wait, png=png)
            if not brain.is_connected:
                raise BrainyardError(
                    f"No trainer answers on port {port}. Start one, or give --mlagents-port."
                )
            stack.enter_context(brain)
            if num_envs is None and brain.num_areas > 1:
                env = stack.enter_context(closing(setup_of(target).open_for_training(brain.num_areas)))
            brain.drive(env)
        except Exception as error:
            if not log_file:
                raise
            print(f"Error: {error if isinstance(error, BrainyardError) else describe(error)}")
            return EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED
    return 0
