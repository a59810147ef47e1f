"""Every ML-Agents config in a folder trains for a few updates, and exports, against a scene that fits it.

    python -m benchmarks.checks.any_config ../shared/data/mlagents/configs

Only sizes that set the time to an update are cut: buffers, batches, steps and a turn's length.
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from mlagents_configs import train_briefly

import brainyard


def main(folder):
    failures = 0
    for path in sorted(Path(folder).resolve().rglob("*.yaml")):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            try:
                updates = [count for count, model in train_briefly(path) if brainyard.load(model)]
            except brainyard.BrainyardError as error:
                updates = [0]
                print(error)
        failures += min(updates) < 2
        print(f"{path.parent.name}/{path.name}: {updates} optimisation steps", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main(sys.argv[1])
