"""What a diagnosis says, and the file that keeps those which only the trainer could make."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from brainyard.core.system.files import write_atomically

DIAGNOSIS_FORMAT_VERSION = 1
CONSTANT_OBSERVATION_ADVICE = (
    "check that the sensor reads the live state. If it does, keep it: "
    "it may show something that no agent has reached yet."
)


@dataclass(frozen=True)
class Finding:
    """`behavior` is None for one that concerns the whole run."""

    code: str
    behavior: str | None
    title: str
    evidence: str
    advice: str

    @property
    def heading(self) -> str:
        return f"{self.behavior}: {self.title}" if self.behavior else self.title

    def with_present_advice(self) -> "Finding":
        """Stored runs may advise removing a number that the agent needs."""
        is_constant = self.code == "constant_observation"
        return replace(self, advice=CONSTANT_OBSERVATION_ADVICE) if is_constant else self

    def __str__(self) -> str:
        return f"{self.heading}. {self.evidence} Try: {self.advice}"


def write_findings(path: Path, findings: Sequence[Finding], goal: float | None) -> None:
    content = {"format_version": DIAGNOSIS_FORMAT_VERSION, "goal": goal, "findings": [*map(asdict, findings)]}
    write_atomically(path, json.dumps(content, indent=2).encode())
