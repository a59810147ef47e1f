"""All that a run folder shows to be wrong with its run."""

from collections.abc import Mapping
from dataclasses import replace

from brainyard.diagnostics.curve_checks import findings_in_curves, findings_in_time, reward_without_success
from brainyard.diagnostics.step_monitor import CONSTANT_OBSERVATION_ADVICE
from brainyard.runs.findings import Finding
from brainyard.runs.stored import StoredRun

_LONG_RUN_STEPS = 1_000_000


def diagnose(run: StoredRun) -> list[Finding]:
    """What the trainer found in the run's steps, followed by what its curves and timers show."""
    stored, goal = run.stored_findings()
    findings = [_with_present_advice(each) for each in stored]
    unrewarded = {each.behavior for each in stored if each.code == "no_reward"}
    starts_untrained = _starts_untrained(settings := run.settings())
    for name, series in run.behaviors.items():
        has_had_time = run.has_ended or series.steps >= _LONG_RUN_STEPS  # many tasks begin flat
        expects_gain = has_had_time and starts_untrained and name not in unrewarded
        findings += findings_in_curves(name, series, goal, expects_gain=expects_gain)
        findings += reward_without_success(name, series) if has_had_time else ()
    if settings.get("algo") == "alphazero":  # in workers, the time of its search passes for the environment's
        return findings
    return [*findings, *findings_in_time(run.seconds(), is_in_engine=run.is_in_engine)]


def _with_present_advice(finding: Finding) -> Finding:
    """A stored finding with today's advice. Version 1 advised removing a number that the agent may need."""
    is_constant = finding.code == "constant_observation"
    return replace(finding, advice=CONSTANT_OBSERVATION_ADVICE) if is_constant else finding


def _starts_untrained(settings: Mapping[str, str]) -> bool:
    """Whether the first scores are those of chance: no warm start, and ratings count from random play."""
    is_warm = any(key.endswith(("initialize_from", "init_path")) for key in settings)
    return not is_warm and settings.get("baselines", '["random"').startswith('["random"')
