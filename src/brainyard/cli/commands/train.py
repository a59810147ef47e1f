"""`brainyard train`."""

from pathlib import Path

import brainyard
from brainyard.cli.flags import Count, Device, FloatImages, Force, Overrides, Resume, given
from brainyard.cli.output import Output
from brainyard.cli.results import run_output, seeds_output
from brainyard.config.launch import Launch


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
    device: Device = "auto",
    resume: Resume = False,
    force: Force = False,
    initialize_from: str | None = None,
    float_images: FloatImages = None,
    overrides: Overrides = None,
) -> Output:
    """Train a brain and keep its best model.

    Args:
        target: A built-in task or game, a Gymnasium id, file.py:name, module:name, or a YAML config.
            Or unity, unity:PATH, pettingzoo:MODULE, openspiel:NAME, gymnax:NAME or pgx:NAME.
        algo: The learning algorithm: ppo, poca, sac, dqn, bc, muzero, alphazero or mmd.
            By default it is chosen to suit the game, and is bc with demonstrations.
        demos: A .demo file, or a folder of them, for bc to clone.
        config: A YAML file of settings.
        run_id: The run folder's name. By default the target's name, numbered if that is taken.
        results_dir: Where run folders go.
        seed: The same seed gives the same model, without workers or with --set repeatable=true. By default 0.
        seeds: Train this many seeds in turn, and report them together.
        max_steps: Stop after this many decisions.
            With no limit given, a run ends when it stops improving, or at the environment's own threshold.
        max_opts: Stop after this many optimisation steps.
        max_time: Stop after this many seconds.
        eval_threshold: Stop when an evaluation's mean reward is at or above this.
        num_envs: Copies of the environment. By default 16, or a task's or game's own number.
        workers: Processes, or Ray actors, that share the copies. 0 for none.
            By default a slow environment gets some.
        ray: Play on a Ray cluster: --ray ADDRESS, or --ray alone for a local one.
        initialize_from: Start from the best weights of a run id, run folder, model or checkpoint.
        overrides: KEY=VALUE for any config key, such as hyperparameters.gamma=0.9. May be repeated.
    """
    settings = given(max_steps=max_steps, max_opts=max_opts, max_time=max_time, eval_threshold=eval_threshold)
    settings |= given(algo=algo, seed=seed, num_envs=num_envs, initialize_from=initialize_from)
    if demos:
        settings |= {"algo": algo or "bc", "hyperparameters": {"demo_path": demos}}
    launch = Launch(run_id, results_dir, resume, force, workers, ray or False, device)
    sources = given(config=config, overrides=overrides, float_images=float_images)
    if seeds is None:
        return run_output(brainyard.train(target, **vars(launch), **sources, **settings))
    from brainyard.tuning.seeds import train_seeds

    return seeds_output(train_seeds(target, seeds, launch, settings, **sources))


def respell(arguments: list[str]) -> list[str]:
    """Lets `--ray` stand without its value."""
    return [
        "--ray=local" if word == "--ray" and following.startswith("-") else word
        for word, following in zip(arguments, [*arguments[1:], "-"], strict=True)
    ]
