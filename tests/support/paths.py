"""Places in the checkout."""

from pathlib import Path

SUPPORT = Path(__file__).resolve().parent
FORMATS = SUPPORT.parent / "formats"
ROOT = SUPPORT.parents[1]
