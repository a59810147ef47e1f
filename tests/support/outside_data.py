"""Files that others wrote, which lie beside the checkout."""

import os
from pathlib import Path

import pytest

UNITY_DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "mlagents"
needs_unity_data = pytest.mark.skipif(
    not UNITY_DATA.is_dir() and not os.environ.get("CI"), reason="ML-Agents' files are not in ../shared/data"
)
