"""The same run with several seeds, one after another."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from brainyard.config.mlagents.translation import read_config
from brainyard.config.schema import RunConfig
from brainyard.config.sources import gather_settings
from brainyard.core.errors import InputError
from brainyard.runs.folder import RunFolder, choose_folder
from brainyard.training.api import train
from brainyard.training.results import TrainResult

log = logging.getLogger("brainyard")

MAX_SEEDS = 100


def train_seeds(
    target: str,
    count: int,
    settings: Mapping[str, Any],
    *,
    config: str | os.PathLike[str] | None,
    overrides: Sequence[str],
    run_id: str | None,
    results_dir: Path,
    resume: bool,
    force: bool,
    **options: Any,
) -> Iterator[tuple[Path, TrainResult | None]]:
    """Into `<run-id>/seed-N`, counting up from the config's seed. An interrupt ends the series.

    A resume with the same settings gives no result for the seeds that had finished.
    """
    if not 2 <= count <= MAX_SEEDS:
        raise InputError(f"--seeds must be from 2 to {MAX_SEEDS}, not {count}. For one seed, use --seed.")
    found, layer = gather_settings(target, config, settings, overrides)
    first, results = layer.build(RunConfig).seed, results_dir.expanduser()
    group = choose_folder(results, run_id, f"{found.name}-seeds", reuse=resume or force)
    folders = {seed: RunFolder(group.path / f"seed-{seed}") for seed in range(first, first + count)}
    begun = {seed for seed, folder in folders.items() if resume and folder.configuration.is_file()}
    if resume and not begun:
        raise InputError(f"There are no seeds to resume in {group.path}. Leave out --resume.")
    for seed, folder in folders.items():  # before the first has cost any time
        folder.check(resume=seed in begun, force=force)
    for seed, folder in folders.items():
        if seed + 1 in begun:
            stored = read_config(folder.configuration, with_player=found.speaks_mlagents)
            if stored.under(layer).values | {"seed": seed} == stored.values:
                yield folder.path, None
                continue
        log.warning("Seed %d (%d of %d)", seed, seed - first + 1, count, extra={"is_notice": True})
        result = train(
            target, config=config, overrides=[*overrides, f"seed={seed}"], results_dir=results, force=force,
            run_id=folder.path.relative_to(results).as_posix(), resume=seed in begun, **options, **settings,
        )  # fmt: skip
        yield folder.path, result
        if result.stopped_by == "interrupt":
            return
