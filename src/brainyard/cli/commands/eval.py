"""`brainyard eval`."""

import math
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brainyard.cli.flags import EpisodeSeed, Level, Overrides, check_page_name
from brainyard.cli.output import EXIT_FAILED, Output
from brainyard.core.errors import InputError
from brainyard.core.system.log import log

if TYPE_CHECKING:
    from brainyard.inspection.scoring import Scoring
    from brainyard.inspection.summary import Asked

# The config's keys that change how episodes are played.
_KEYS = ("env_args", "environment_parameters", "wrappers", "eval_max_steps", "baselines", "behaviors")


def eval_command(
    model: str,
    target: str | None = None,
    /,
    *,
    against: str | None = None,
    episodes: int = 100,
    level: Level = None,
    seed: EpisodeSeed = 0,
    overrides: Overrides = None,
    at_least: float | None = None,
    no_worse_than: str | None = None,
    sweep: str | None = None,
    output: Path | None = None,
) -> Output:
    """Score a model on fresh episodes, and keep them to be inspected. Or fail a build if it falls short.

    Args:
        model: A run id or folder, for its best models; an ONNX file made by Brainyard or ML-Agents; or
            random, or heuristic.
        target: Anything that train takes. By default that of the model's run.
        against: Among rivals, who has the other seats: a model, heuristic, random or, in a board game, uct:N.
        episodes: How many episodes to play; in a sweep, at each value.
        overrides: KEY=VALUE for a config key of the game, such as environment_parameters.gravity=5.
        at_least: Exit with 1 if the mean reward is lower.
        no_worse_than: A model or a run. Exit with 1 if that does clearly better in the same episodes.
        sweep: Score it across a parameter of the game: NAME=LOW:HIGH, NAME=LOW:HIGH:POINTS or NAME=A,B,C.
        output: Write the worst episodes to this .html file. A run's model has them in its report anyway.
    """
    from brainyard.cli.eval_report import eval_lines, gate_results
    from brainyard.cli.models import config_beside, players_named
    from brainyard.inspection.scoring import play_episodes
    from brainyard.inspection.summary import Asked
    from brainyard.inspection.sweep import Sweep
    from brainyard.play.players import at_level, open_player
    from brainyard.play.setup import setup_of

    _check_flags(overrides := overrides or [], at_least, output)
    names, swept = players_named(model), Sweep.parse(sweep) if sweep else None
    olders = players_named(no_worse_than) if no_worse_than else []
    if output and len(names) > 1:
        raise InputError(
            f"--output is for one model, and {model} has {len(names)}. Name one, such as {names[0]}."
        )
    results, lines = {}, list[str]()
    for name in names:
        config = config_beside(Path(name).expanduser()) if Path(name).expanduser().is_file() else None
        named = target or _target_in(config, name)
        player, setup = at_level(name, level, seed), setup_of(named, seed, overrides=overrides)
        older = at_level(_counterpart(name, olders), level, seed) if olders else None
        scoring = play_episodes(player, setup, episodes, seed, against=against, sweep=swept, older=older)
        asked = Asked(open_player(player, seed), named, overrides, episodes, seed, config)
        summary, page = _kept(asked, scoring, output)
        data = {
            **summary["score"],
            **{key: summary[key] for key in ("statistics", "sweep", "inputs", "findings")},
        }
        data |= {"each_episode": scoring.keeper.rows, "report": page}
        if against is None and not swept and scoring.rules and scoring.rules.has_secrets and scoring.opponent:
            from brainyard.training.best_response import exploitability_of

            data["exploitability"], data["exploitability_is_exact"] = exploitability_of(
                player, scoring.rules, seed
            )
        data["gates"] = [*map(asdict, gate_results(scoring, at_least, older))]
        results[scoring.behavior] = data
        lines += [f"{scoring.behavior}:"] * (len(names) > 1) + [*eval_lines(summary, data)]
    has_failed = any(not gate["passed"] for each in results.values() for gate in each["gates"])
    return Output({"behaviors": results} if len(names) > 1 else data, lines, EXIT_FAILED * has_failed)


def _check_flags(overrides: Sequence[str], at_least: float | None, output: Path | None) -> None:
    for each in overrides:
        if "=" in each and each.partition("=")[0].partition(".")[0].strip() not in _KEYS:
            raise InputError(f"--set {each} has no effect on eval, which takes {', '.join(_KEYS)}.")
    if at_least is not None and not math.isfinite(at_least):
        raise InputError(f"--at-least must be a number, not {at_least}.")
    check_page_name(output)


def _target_in(config: Path | None, model: str) -> str:
    from brainyard.config.mlagents.translation import read_config

    if not config:
        raise InputError(f"{model} lies in no run. Name the game too: brainyard eval {model} TARGET")
    if not read_config(config, with_player=True).values.get("target"):
        raise InputError(f"{config} does not name its game. Name it: brainyard eval {model} TARGET")
    return str(config)


def _counterpart(model: str, olders: Sequence[str]) -> str:
    """Of an older run's models, that of the same behaviour."""
    from brainyard.play.players import behavior_named

    if len(olders) == 1:
        return olders[0]
    if not (same := [each for each in olders if behavior_named(each) == behavior_named(model)]):
        raise InputError(
            f"--no-worse-than: that run has no model of the same behaviour as {model}. Name a file."
        )
    return same[0]


def _kept(asked: "Asked", scoring: "Scoring", output: Path | None) -> tuple[dict[str, Any], Path | None]:
    """Stores the episodes in the model's run, if it has one. Gives their summary, and the page with them."""
    from brainyard.cli.results import report_on
    from brainyard.inspection.summary import store
    from brainyard.runs.evaluations import EvaluationFolder
    from brainyard.runs.folder import RunFolder

    run, folder = RunFolder(asked.config.parent) if asked.config else None, None
    with ExitStack() as stack:
        try:
            folder = EvaluationFolder.new_in(run.evaluations) if run and run.logs.is_dir() else None
        except OSError as error:  # as in a read-only checkout
            log.warning("The episodes cannot be kept in the run's folder: %s.", error.strerror)
        page = run.report if run and folder else None
        folder = folder or EvaluationFolder(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        summary = store(folder, asked, scoring, for_a_page=bool(page or output))
        if page:
            report_on([page.parent], page)
        if output:
            from brainyard.runs.report.html import write_evaluation

            write_evaluation(output, folder)
    is_below = page and page.is_relative_to(Path.cwd())
    return summary, output or (page.relative_to(Path.cwd()) if page and is_below else page)
