"""Brainyard's benchmarks. Run one from the checkout's root, as in `python -m benchmarks.speed.start_up`.

They borrow environments and tools from the tests, so they import from the same folders as pytest.
"""

import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
sys.path += [str(ROOT / folder) for folder in _project["tool"]["pytest"]["ini_options"]["pythonpath"]]
