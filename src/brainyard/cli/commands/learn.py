"""`brainyard learn`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import brainyard
from brainyard.cli.flags import FloatImages, Force, Resume, given
from brainyard.cli.output import Output, show_progress
from brainyard.cli.results import run_output
from brainyard.core.errors import InputError
from brainyard.core.system.log import log

_Hidden = Annotated[bool, Parameter(show=False)]
_ENV_ARGS = "--env-args"


def respell(arguments: list[str]) -> list[str]:
    """Gives the build all that follows --env-args, whatever it looks like."""
    if _ENV_ARGS not in arguments:
        return arguments
    place = arguments.index(_ENV_ARGS)
    return [*arguments[:place], *(f"{_ENV_ARGS}={each}" for each in arguments[place + 1 :])]


def learn_command(
    config: Path | None = None,
    /,
    *,
    auto: bool = False,
    run_id: str | None = None,
    results_dir: str | None = None,
    resume: Resume = False,
    force: Force = False,
    initialize_from: str | None = None,
    inference: bool = False,
    deterministic: bool = False,
    seed: int | None = None,
    env: str | None = None,
    env_args: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)] = None,
    num_envs: int | None = None,
    num_areas: int | None = None,
    base_port: int | None = None,
    timeout_wait: int | None = None,
    max_lifetime_restarts: int | None = None,
    restarts_rate_limit_n: int | None = None,
    restarts_rate_limit_period_s: int | None = None,
    width: int | None = None,
    height: int | None = None,
    quality_level: int | None = None,
    time_scale: float | None = None,
    target_frame_rate: int | None = None,
    capture_frame_rate: int | None = None,
    no_graphics: bool = False,
    no_graphics_monitor: bool = False,
    torch_device: str | None = None,
    debug: bool = False,
    eval_env: str | None = None,
    eval_episodes: int | None = None,
    side_channel: list[str] | None = None,
    editor_port: int | None = None,
    host: str | None = None,
    float_images: FloatImages = None,
    load: _Hidden = False,
    train: _Hidden = False,
    torch: _Hidden = False,
    tensorflow: _Hidden = False,
) -> Output:
    """Train a Unity project, with the config and flags of mlagents-learn, and keep its best model.

    Args:
        config: An ML-Agents YAML config. Without one, every behaviour has ML-Agents' defaults.
        auto: Keep the config's behaviours, self-play, lessons, memory, reward signals and limits,
            and use Brainyard's own defaults for the rest.
        run_id: The run folder's name. By default ppo.
        results_dir: Where run folders go. By default results.
        initialize_from: Start from a run id, run folder or model, of Brainyard or of ML-Agents.
        inference: Do not train. Play the models of --resume or --initialize-from.
        deterministic: With --inference, take the most likely action.
        seed: By default a random one, which configuration.yaml records.
        env: A build to start. Without one, press Play in the Editor.
        env_args: All that follows is passed to the build.
        num_envs: Builds to run at once.
        num_areas: Training areas in each.
        base_port: The first build's port. By default 5005.
        timeout_wait: Seconds that a player may be silent. By default 60.
        max_lifetime_restarts: Restarts of one build. By default 10; -1 is no limit.
        restarts_rate_limit_n: Restarts of one build within the period. By default 1; -1 is no limit.
        restarts_rate_limit_period_s: That period. By default 60.
        width: Of a build's window. By default 84.
        height: Of a build's window. By default 84.
        quality_level: Unity's quality level. By default 5.
        time_scale: Unity's Time.timeScale. By default 20.
        target_frame_rate: Unity's Application.targetFrameRate. By default -1.
        capture_frame_rate: Unity's Time.captureFramerate. By default 60.
        no_graphics: Start builds with no graphics.
        no_graphics_monitor: The same, except for the first build.
        torch_device: Where updates run: cpu, cuda or cuda:N.
        debug: Show the whole config, and what builds print.
        eval_env: A build on which each summary's model is evaluated.
            By default they play in the training scene.
        eval_episodes: Episodes in each evaluation. By default 10.
        side_channel: file.py:NAME of a brainyard.SideChannel class. May be repeated.
        editor_port: By default 5004, as in Unity's project settings.
        host: The address to listen on. By default loopback alone.
    """
    flags = given(**locals())
    show_progress()
    for removed in ("torch", "tensorflow"):
        if flags.pop(removed, None):
            log.warning("--%s has no effect, in ML-Agents too.", removed)
    channels = [_side_channel(each) for each in flags.pop("side_channel", ())]
    return run_output(brainyard.learn(side_channels=channels, **flags))


def _side_channel(reference: str) -> Any:
    from brainyard.envs.user_code import find_attribute, import_module

    place, _, name = reference.rpartition(":")
    if not place:
        raise InputError(f"--side-channel {reference}: write file.py:NAME or module:NAME.")
    found = find_attribute(import_module(place), name, place)
    return found() if callable(found) else found
