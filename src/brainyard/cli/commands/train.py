"""`brainyard train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import brainyard
from brainyard.cli.counts import Count
from brainyard.cli.output import quiet_stdout
from brainyard.cli.results import show_result, show_seeds


def train_command(
    target: str,
    /,
    *,
    algo: str | None = None,
    demos: str | None = None,
    config: Path | None = None,
    run_id: str | None = None,
    results_dir: Path = Path("results"),
    seed: int | None = None,
    seeds: int | None = None,
    max_steps: Count = None,
    max_opts: Count = None,
    max_time: float | None = None,
    eval_threshold: float | None = None,
    num_envs: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    initialize_from: str | None = None,
    float_images: Literal["channels_last", "channels_first"] | None = None,
    overrides: Annotated[list[str] | None, Parameter(name="--set")] = None,
    json: bool = False,
) -> int:
    """Train a brain and keep its best model.

    Parameters
    ----------
    target
        A built-in task or game, a Gymnasium id, file.py:name, module:name, or a YAML config.
        Or unity, unity:PATH, pettingzoo:MODULE, openspiel:NAME, gymnax:NAME or pgx:NAME.
    algo
        The learning algorithm: ppo, poca, sac, dqn, bc, muzero or alphazero.
        By default alphazero for a board game, bc with demonstrations, else ppo.
    demos
        A .demo file, or a folder of them, for bc to clone.
    config
        A YAML file of settings.
    run_id
        The run folder's name. By default the target's name, numbered if that is taken.
    results_dir
        Where run folders go.
    seed
        The same seed gives the same model, without workers or with --set repeatable=true. By default 0.
    seeds
        Train this many seeds in turn, and report them together.
    max_steps
        Stop after this many decisions. With no limit given: 1e6, or the environment's own threshold.
    max_opts
        Stop after this many optimisation steps.
    max_time
        Stop after this many seconds.
    eval_threshold
        Stop when an evaluation's mean reward is at or above this.
    num_envs
        Copies of the environment. By default 16, or a task's or game's own number.
    workers
        Processes, or Ray actors, that share the copies. 0 for none. By default a slow environment gets some.
    ray
        Play on a Ray cluster: --ray ADDRESS, or --ray alone for a local one.
    device
        Where to learn: auto, cpu, gpu, or gpu:N for one of several.
    resume
        Continue the run from its newest checkpoint.
    force
        Replace the run. Its best model moves to a previous-N folder.
    initialize_from
        Start from the best weights of a run id, run folder, model or checkpoint.
    float_images
        The order of Unity's uncompressed images. By default the package version or the pictures tell it.
    overrides
        KEY=VALUE for any config key, such as hyperparameters.gamma=0.9. May be repeated.
    json
        Print the result as one JSON object.
    """
    flags = {
        "algo": algo or (demos and "bc"),
        "hyperparameters": demos and {"demo_path": demos},
        "seed": seed,
        "max_steps": max_steps,
        "max_opts": max_opts,
        "max_time": max_time,
        "eval_threshold": eval_threshold,
        "num_envs": num_envs,
        "initialize_from": initialize_from,
    }
    settings: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    options: dict[str, Any] = {"config": config, "overrides": overrides or (), "results_dir": results_dir}
    options |= {"run_id": run_id, "resume": resume, "force": force}
    options |= {"workers": workers, "ray": ray or False, "device": device, "float_images": float_images}
    if seeds is not None:
        from brainyard.tuning.seeds import train_seeds

        with quiet_stdout():
            results = dict(train_seeds(target, seeds, settings, **options))
        return show_seeds(results, as_json=json)
    with quiet_stdout():
        result = brainyard.train(target, **options, **settings)
    return show_result(result, as_json=json)


def respell(arguments: list[str]) -> list[str]:
    """Lets `--ray` stand without its value."""
    return [
        "--ray=local" if word == "--ray" and following.startswith("-") else word
        for word, following in zip(arguments, [*arguments[1:], "-"], strict=True)
    ]
