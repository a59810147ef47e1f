"""Summing up what `eval` has played, and storing it for the inspector."""

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import InputError, JsonObject
from brainyard.core.scores import Score
from brainyard.core.statistics import REWARD_PART
from brainyard.core.system.files import write_atomically
from brainyard.inspection.details import IN_REPORT
from brainyard.inspection.findings import lone_input, weak_point
from brainyard.inspection.scoring import Scoring
from brainyard.inspection.stored_steps import write_steps
from brainyard.runs.evaluations import EvaluationFolder

_IN_REPORT = 3  # the worst episodes, which can be opened with no server


@dataclass(frozen=True)
class Asked:
    """What `eval` was given, as far as playing its episodes again needs it. `config` is the model's run's."""

    player: str | OnnxBrain
    target: str
    overrides: Sequence[str]
    episodes: int
    seed: int
    config: Path | None


def store(folder: EvaluationFolder, asked: Asked, scoring: Scoring, *, for_a_page: bool) -> dict[str, Any]:
    """Fills the folder, and gives its summary."""
    keeper, player, sweep, behavior = scoring.keeper, asked.player, scoring.sweep, scoring.behavior
    behaviors = sorted(
        {name for each in keeper.worst if each.tape for own in each.tape.answers for name in own}
    )
    folder.write_episodes(keeper.rows)
    write_steps(folder.steps, keeper.worst, behaviors)
    scores = [Score.of(each.returns) for each in scoring.points]
    summary: dict[str, Any] = {
        "behavior": behavior,
        "player": player if isinstance(player, str) else Path(player.path or "").name,
        "step": None if isinstance(player, str) else player.info.step,
        "level": 1.0 if isinstance(player, str) else player.level,
        "time": time.time(),
        "seed": asked.seed,
        "settings": list(asked.overrides),
        "score": asdict(scoring.score),
        "endings": dict(Counter(each["ending"] for each in keeper.rows)),
        "statistics": _mean_statistics(scoring),
        "sweep": sweep and {"name": sweep.name, "values": sweep.values, "scores": [*map(asdict, scores)]},
        "worst": [each.row for each in keeper.worst],
        "spec": scoring.spec.to_dict(),
        "game": {
            "target": _from_anywhere(asked.target),
            "overrides": list(asked.overrides),
            "episodes": asked.episodes,
            "behaviors": behaviors,
            "is_board_game": scoring.rules is not None,
            "has_pictures": scoring.has_pictures,
            "sweeps_argument": sweep and sweep.is_argument,
        },
    }
    has_more_to_show = for_a_page or isinstance(player, OnnxBrain)
    summary["inputs"] = _inspected(folder, summary, asked, for_a_page=for_a_page) if has_more_to_show else {}
    findings = [*keeper.sightings.findings(behavior, scoring.spec)]
    findings += () if scoring.rules else lone_input(behavior, summary["inputs"])
    findings += weak_point(behavior, sweep.name, sweep.values, scores) if sweep else ()
    summary["findings"] = [*map(asdict, findings)]
    folder.write_summary(summary)
    return summary


def _inspected(
    folder: EvaluationFolder, summary: JsonObject, asked: Asked, *, for_a_page: bool
) -> dict[str, float]:
    """Stores the model and what a page shows of the worst episodes. Gives the inputs' shares."""
    # Here, since they import the libraries of ONNX and of configs.
    from brainyard.inspection.inspector import Inspector
    from brainyard.inspection.values import checkpoint_of

    if isinstance(player := asked.player, OnnxBrain) and player.path:
        write_atomically(folder.model, player.model.data)
        run = asked.config.parent if asked.config else None
        if for_a_page and (checkpoint := checkpoint_of(Path(player.path), player.info, run)):
            write_atomically(folder.checkpoint, checkpoint.read_bytes())
    with Inspector(folder, summary, asked.config) as inspector:
        for row in summary["worst"][: _IN_REPORT * for_a_page]:
            with suppress(InputError):  # nothing of it was kept, or the player never moved
                details = inspector.details(row["episode"], IN_REPORT)
                write_atomically(folder.details(row["episode"]), json.dumps(details).encode())
        return inspector.input_shares()


def _mean_statistics(scoring: Scoring) -> dict[str, float]:
    """Over the episodes where they have their own, and else over all that the game recorded meanwhile."""
    rows, values = scoring.keeper.rows, defaultdict(list)
    for row in rows:
        for name, value in row["statistics"].items():
            values[name].append(value)
    own = {
        name: sum(each) / len(rows if name.startswith(REWARD_PART) else each) for name, each in values.items()
    }
    has_parts = any(name.startswith(REWARD_PART) for name in own)
    shared = {
        name: fmean(each)
        for name, each in scoring.statistics.items()
        if not (has_parts and name.startswith(REWARD_PART))
    }
    return {name: value for name, value in sorted((shared | own).items()) if math.isfinite(value)}


def _from_anywhere(target: str) -> str:
    """The target, with its file's whole path."""
    file, colon, name = target.rpartition(":")
    if file.lower().endswith(".py"):
        return f"{Path(file).expanduser().absolute()}{colon}{name}"
    return str(Path(target).expanduser().absolute()) if target.lower().endswith((".yaml", ".yml")) else target
