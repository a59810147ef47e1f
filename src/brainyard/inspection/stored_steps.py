"""An evaluation's steps.safetensors. Its arrays are named `episodeN/...` and `tapeN/...`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from brainyard.core.errors import WRONG_SHAPE, InputError
from brainyard.core.system.files import write_atomically
from brainyard.inspection.keeper import KeptEpisode
from brainyard.inspection.traces import Arrays


def write_steps(path: Path, episodes: Sequence[KeptEpisode], behaviors: Sequence[str]) -> None:
    """Stores each episode's trace, and the tapes that they share."""
    arrays: Arrays = {}
    tapes = list(dict.fromkeys(each.tape for each in episodes if each.tape))
    for number, tape in enumerate(tapes):
        arrays |= {f"tape{number}/{key}": x for key, x in tape.arrays(behaviors).items()}
    for each in episodes:
        own = each.trace.arrays() if each.trace else {}
        own |= {"tape": np.array([tapes.index(each.tape)])} if each.tape else {}
        arrays |= {f"episode{each.row['episode']}/{key}": x for key, x in own.items()}
    write_atomically(
        path, safetensors.numpy.save({key: np.ascontiguousarray(x) for key, x in arrays.items()})
    )


def read_steps(path: Path) -> dict[str, Arrays]:
    """The arrays of each episode and each tape."""
    stored: dict[str, Arrays] = {}
    try:
        for key, array in safetensors.numpy.load(path.read_bytes()).items():
            owner, _, name = key.partition("/")
            stored.setdefault(owner, {})[name] = array
    except (safetensors.SafetensorError, OSError, *WRONG_SHAPE) as error:
        raise InputError(f"{path} is damaged or missing. Run `brainyard eval` again.") from error
    return stored
