"""`brainyard tune`."""

from dataclasses import asdict
from pathlib import Path

from brainyard.cli.flags import Count, Device, Overrides, given
from brainyard.cli.output import Output
from brainyard.config.launch import Launch


def tune_command(
    target: str,
    /,
    *,
    algo: str | None = None,
    config: Path | None = None,
    space: Path | None = None,
    trials: int | None = None,
    parallel: int | None = None,
    max_steps: Count = None,
    max_time: float | None = None,
    seed: int | None = None,
    device: Device = "auto",
    run_id: str | None = None,
    results_dir: Path = Path("results"),
    resume: bool = False,
    force: bool = False,
    overrides: Overrides = None,
) -> Output:
    """Search for good hyperparameters, confirm the winner on fresh seeds, and write it as a config.

    Args:
        target: As for train.
        algo: The learning algorithm. Each has a default search space.
        config: A YAML file of settings to start from. The first trial runs it as it is.
        space: A YAML file laid out like a config, with a list of choices or {low, high, log} for each value.
        trials: How many to run in all. By default 20.
        parallel: How many run at once. By default one for each core, up to 8.
        max_steps: Each trial's budget in decisions. With no limit given: 3e5.
        max_time: Each trial's budget in seconds.
        seed: For the search and its trials. By default 0.
        run_id: The folder's name. By default the target's name and -tune, numbered if that is taken.
        results_dir: Where the folder goes.
        resume: Continue the search. A higher --trials extends it.
        force: Replace the search, with its trials.
        overrides: KEY=VALUE for any config key, which is then not searched. May be repeated.
    """
    from brainyard.tuning.api import tune

    settings = given(algo=algo, max_steps=max_steps, max_time=max_time, seed=seed)
    launch = Launch(run_id, results_dir, resume, force, workers=0, device=device)
    try:
        result = tune(target, launch, settings, config, overrides or (), space, trials, parallel)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Add --resume to the same command to go on.") from None
    seeds = ", ".join(f"{score:.5g}" for score in result.confirmed)
    lines = [
        f"Trials: {', '.join(f'{count} {state}' for state, count in result.trials.items())}.",
        f"Winner: {result.trial}. On fresh seeds it scores {result.mean:.5g} ({seeds}).",
        *([] if result.start is None else [f"The config as given scored {result.start:.5g}."]),
        f"Train with it: brainyard train {result.config}",
    ]
    return Output(asdict(result), lines)
