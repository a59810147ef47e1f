"""The same run with several seeds, one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from brainyard.config.launch import Launch
from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import RunConfig
from brainyard.config.sources import gather_settings
from brainyard.core.errors import InputError
from brainyard.core.system.log import notify
from brainyard.runs.folder import RunFolder, choose_folder
from brainyard.training.api import train
from brainyard.training.results import TrainResult

MAX_SEEDS = 100


def train_seeds(
    target: str,
    count: int,
    launch: Launch,
    settings: Mapping[str, Any],
    config: Path | None = None,
    overrides: Sequence[str] = (),
    float_images: str | None = None,
) -> dict[Path, TrainResult | None]:
    """Trains into `<run-id>/seed-N`, counting up from the config's seed. An interrupt ends the series.

    A resume with the same settings gives no result for the seeds that had finished.
    """
    if not 2 <= count <= MAX_SEEDS:
        raise InputError(f"--seeds must be from 2 to {MAX_SEEDS}, not {count}. For one seed, use --seed.")
    found, layer = gather_settings(target, config, settings, overrides)
    first, resume = layer.build(RunConfig).seed, launch.resume
    group = choose_folder(launch.results, launch.run_id, f"{found.name}-seeds", reuse=resume or launch.force)
    folders = {seed: RunFolder(group.path / f"seed-{seed}") for seed in range(first, first + count)}
    begun = {seed for seed, folder in folders.items() if resume and folder.configuration.is_file()}
    if resume and not begun:
        raise InputError(f"There are no seeds to resume in {group.path}. Leave out --resume.")
    for seed, folder in folders.items():  # before the first has cost any time
        folder.check(resume=seed in begun, force=launch.force)
    results: dict[Path, TrainResult | None] = {}
    for seed, folder in folders.items():
        if seed + 1 in begun:
            stored = read_config(folder.configuration, with_player=found.speaks_mlagents)
            if stored.under(layer).values | {"seed": seed} == stored.values:
                results[folder.path] = None
                continue
        notify("Seed %d (%d of %d)", seed, seed - first + 1, count)
        own = replace(launch, run_id=folder.path.relative_to(launch.results).as_posix(), resume=seed in begun)
        sources = {"config": config, "overrides": [*overrides, f"seed={seed}"], "float_images": float_images}
        results[folder.path] = result = train(target, **{**vars(own), **sources, **settings})
        if result.stopped_by == "interrupt":
            break
    return results
