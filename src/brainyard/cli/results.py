"""How a finished run is shown."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from brainyard.cli.output import EXIT_INTERRUPTED, show

if TYPE_CHECKING:
    from brainyard.training.results import TrainResult

_REASONS = {
    "threshold": "Reached the reward threshold",
    "max_steps": "Reached the step limit",
    "max_opts": "Reached the limit on optimisation steps",
    "max_time": "Reached the time limit",
    "interrupt": "Interrupted",
}


def show_result(result: "TrainResult", *, as_json: bool) -> int:
    """Gives the exit status. Leaving Play mode is an ordinary way to end."""
    can_resume = result.stopped_by == "interrupt" and result.behaviors
    reason = "The player closed. Stopped" if result.env_closed else _REASONS[result.stopped_by]
    saved = " and saved" if can_resume else ""
    lines = [f"{reason}{saved} after {result.steps:,} steps and {result.seconds:.1f} s."]
    for behavior in result.behaviors.values():
        lines.append(f"Best model: {behavior.best_model}")
        merit = f"reward {behavior.score or 'not yet scored'}"
        if behavior.elo is not None:
            merit = f"Elo {behavior.elo:.0f}, mean outcome against {behavior.opponent} {behavior.score}"
        lines.append(f"  step {behavior.best_step:,}, {merit}")
    if can_resume:
        lines.append("Add --resume to the same command to go on.")
    show(asdict(result), lines, as_json=as_json)
    return EXIT_INTERRUPTED if result.stopped_by == "interrupt" and not result.env_closed else 0
