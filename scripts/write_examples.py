"""Puts newly exported brains into examples/browser and examples/c.

brainyard train connect-four --max-time 300 && brainyard levels connect-four
brainyard train CartPole-v1 && brainyard levels CartPole-v1
python scripts/write_examples.py results/connect-four/connect-four-best.onnx results/CartPole-v1/*-best.onnx
"""

import sys
from pathlib import Path

from brainyard.brains.model import Model
from brainyard.export.api import source_of
from brainyard.export.quantization import rounded_model

EXAMPLES = Path(__file__).parents[1] / "examples"
PAGE, HEADER = EXAMPLES / "browser" / "connect-four.html", EXAMPLES / "c" / "cart_pole_brain.h"
MARK = "// The brain begins here.\n"


def brain_source(path, language, name=None, *, rounds=True):
    model = Model(Path(path).read_bytes(), str(path))
    model = Model(rounded_model(model), str(path)) if rounds else model
    return next(iter(source_of(model, language, name).values()))


def page_with(source):
    return f"{PAGE.read_text('utf-8').partition(MARK)[0]}{MARK}{source}</script>\n"


def main(connect_four, cart_pole):
    PAGE.write_bytes(page_with(brain_source(connect_four, "js")).encode())
    HEADER.write_bytes(brain_source(cart_pole, "c", "CartPole").encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
