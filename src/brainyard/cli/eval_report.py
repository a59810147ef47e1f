"""What `eval` prints, and whether a model passes its gates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from brainyard.core.errors import JsonObject
from brainyard.core.scores import Score
from brainyard.runs.findings import Finding

if TYPE_CHECKING:
    from brainyard.inspection.scoring import Scoring

_WORST, _INPUTS, _STATISTICS, _BAR = 3, 3, 12, 30


@dataclass(frozen=True)
class Gate:
    flag: str
    passed: bool
    evidence: str


def gate_results(scoring: "Scoring", at_least: float | None, older: object) -> Iterator[Gate]:
    """In a sweep, a model must pass at every value."""
    points = scoring.points

    def where(value: float | None) -> str:
        return f" where {scoring.sweep.name} is {value:g}" if scoring.sweep else ""

    if at_least is not None:
        lowest = min(points, key=lambda each: each.returns.mean)
        is_met = (mean := lowest.returns.mean) >= at_least
        yield Gate(
            "at-least",
            is_met,
            f"{mean:.5g}{where(lowest.value)} is {'at least' if is_met else 'below'} {at_least:g}",
        )
    if older:
        value, gain = min(((x.value, x.gain) for x in points if x.gain), key=lambda each: each[1].ci95[1])
        is_met = gain.ci95[1] >= 0
        verdict = "not clearly worse" if is_met else "worse"
        yield Gate(
            "no-worse-than",
            is_met,
            f"it is {verdict}. In the same episodes{where(value)}, its lead is {gain}",
        )


def eval_lines(summary: JsonObject, data: JsonObject) -> Iterator[str]:
    score = Score(**summary["score"])
    yield f"Mean reward{f' against {score.opponent}:' if score.opponent else ''} {score}"
    yield f"  min {score.min:.5g}, max {score.max:.5g}"
    if "exploitability" in data and data["exploitability_is_exact"]:
        yield f"Exploitability {data['exploitability']:.4g}: what a best response gains in a game, exactly"
    elif "exploitability" in data:
        gain = data["exploitability"]
        yield f"Exploitability at least about {gain:.2g}: what a briefly trained best response gained"
    if summary["sweep"]:
        yield from _plot(summary["sweep"])
    yield "Endings: " + ", ".join(f"{count} {name}" for name, count in summary["endings"].items())
    if statistics := [*summary["statistics"].items()]:
        yield "Statistics: " + ", ".join(f"{name} {value:.4g}" for name, value in statistics[:_STATISTICS])
    if inputs := [(name, share) for name, share in summary["inputs"].items() if share][:_INPUTS]:
        yield "Inputs that matter most: " + ", ".join(f"{name} {share:.0%}" for name, share in inputs)
    if score.min < score.max:
        yield "Worst episodes:"
        for row in summary["worst"][:_WORST]:
            unit = ("move" if "moves" in row else "decision") + "s" * (row["length"] != 1)
            facts = [f"{row['ending']} after {row['length']:,} {unit}"]
            facts += [f"{summary['sweep']['name']} {row['sweep']:g}"] if "sweep" in row else []
            facts += [f"seed {row['seed']}"] if row["seed"] is not None else []
            yield f"  episode {row['episode']}: return {row['return']:.5g}, {', '.join(facts)}"
    yield from (str(replace(Finding(**each), behavior=None)) for each in summary["findings"])
    yield (
        f"Step through them: {data['report']}"
        if data["report"]
        else "To step through them, add --output episodes.html"
    )
    for gate in data["gates"]:
        yield f"{'Passed' if gate['passed'] else 'FAILED'} --{gate['flag']}: {gate['evidence']}."


def _plot(sweep: JsonObject) -> Iterator[str]:
    scores = [Score(**each) for each in sweep["scores"]]
    low, high = min(0.0, *(each.mean for each in scores)), max(0.0, *(each.mean for each in scores))
    yield f"By {sweep['name']}:"
    for value, score in zip(sweep["values"], scores, strict=True):
        start, end = (round(_BAR * (each - low) / (high - low or 1)) for each in sorted((0.0, score.mean)))
        yield f"  {value:>8g} {' ' * start + '#' * (end - start):{_BAR}} {score}"
