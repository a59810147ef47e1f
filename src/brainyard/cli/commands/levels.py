"""`brainyard levels`."""

from collections.abc import Iterator
from pathlib import Path

from brainyard.cli.flags import EpisodeSeed
from brainyard.cli.output import Output, show_progress
from brainyard.core.errors import InputError, JsonObject
from brainyard.core.system.log import log

_GAMES = 20, 100_000


def levels_command(
    run: Path, /, *, target: str | None = None, games: int = 200, seed: EpisodeSeed = 0
) -> Output:
    """Measure easy, medium and hard levels, and store them in the model. Its weights do not change.

    Args:
        run: A run id or folder, for its best models; or an ONNX file.
        target: The game to measure in. By default that of the model's run.
        games: How many are played at a time. More give a more exact ladder, and take longer.
    """
    from brainyard.brains.onnx_brain import load
    from brainyard.cli.models import config_beside, models_named
    from brainyard.evaluation.api import matchup_of
    from brainyard.evaluation.calibration import measure_levels, with_levels
    from brainyard.play.setup import setup_of

    if not _GAMES[0] <= games <= _GAMES[1]:
        raise InputError(f"--games must be from {_GAMES[0]} to {_GAMES[1]:,}, not {games}.")
    show_progress()
    behaviors, lines = {}, []
    for path in models_named(run):
        brain, config = load(path, seed=seed), config_beside(path)
        if not (named := target or config):
            raise InputError(f"{path} lies in no run. Name its game with --target.")
        with matchup_of(brain, setup_of(named, seed), games, seed, meets_itself=True) as matchup:
            levels = measure_levels(brain.model, matchup, games, seed)
        stored = _store(path, brain.model.data, with_levels(brain.model.data, levels), config)
        behaviors[brain.info.behavior] = {"model": path, **levels.measured}
        lines += [*_table(levels.measured["levels"]), *(f"Stored in {each}" for each in stored)]
    return Output({"behaviors": behaviors}, lines)


def _store(path: Path, before: bytes, after: bytes, config: Path | None) -> list[Path]:
    """Writes the model, and its copy in the run's `model_dir`."""
    from brainyard.config.layers import read_layer
    from brainyard.core.system.files import write_atomically

    if path.read_bytes() != before:
        raise InputError(f"{path} was replaced meanwhile. Measure its levels once training has ended.")
    paths = [path]
    if config and isinstance(folder := read_layer(config).values.get("model_dir"), str):
        copy = Path(folder).expanduser() / path.name
        if copy.is_file() and not copy.samefile(path) and copy.read_bytes() == before:
            paths.append(copy)
    for each in paths:
        write_atomically(each, after)
    return paths


def _table(rows: JsonObject) -> Iterator[str]:
    from brainyard.core.scores import Score
    from brainyard.evaluation.calibration import STEP_RANGE

    for name in ("hard", "medium", "easy", "random"):
        if not (row := rows.get(name)):
            continue
        if points := row.get("points"):
            share, games = points["mean"], points["episodes"]
            result = f"takes {share:.0%} of the points from {row['against']} in {games} games"
            if name != "easy" and not STEP_RANGE[0] <= share <= STEP_RANGE[1]:
                log.warning(
                    "In this game, %s and %s could not be set a usual step apart.", name, row["against"]
                )
        else:
            result = f"scores {Score(**row['score'])}"
        yield f"{name:7} {result}"
        if manner := ", ".join(_manner(row)):
            yield f"{'':7} {manner}"


def _manner(row: JsonObject) -> Iterator[str]:
    if row.get("simulations"):
        count = int(row["simulations"] + 0.5)
        yield f"searches with {count} simulation{'s' * (count > 1)}"
    if row.get("delay"):
        yield f"looks every {1 + row['delay']:.1f} decisions"
    if row.get("aim_error"):
        yield f"steers {row['aim_error'] / 2:.0%} of its range off"
    if row.get("temperature"):
        yield f"chooses at a temperature of {row['temperature']:.2g}"
