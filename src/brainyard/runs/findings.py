"""A finding of diagnosis, and the file for those that only the trainer can make."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from brainyard.core.system.files import write_atomically

DIAGNOSIS_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Finding:
    """One fault, with its evidence and what to try. `behavior` is None if it concerns the whole run."""

    code: str
    behavior: str | None
    title: str
    evidence: str
    advice: str

    @property
    def heading(self) -> str:
        return f"{self.behavior}: {self.title}" if self.behavior else self.title

    def __str__(self) -> str:
        return f"{self.heading}. {self.evidence} Try: {self.advice}"


def write_findings(path: Path, findings: Sequence[Finding], goal: float | None) -> None:
    content = {"format_version": DIAGNOSIS_FORMAT_VERSION, "goal": goal, "findings": [*map(asdict, findings)]}
    write_atomically(path, json.dumps(content, indent=2).encode())
