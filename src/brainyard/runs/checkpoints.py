"""Checkpoints: one safetensors file each, with JSON in its header. Nothing is pickled."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject, too_new
from brainyard.core.protocols import LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.weight_names import with_current_names

CHECKPOINT_FORMAT_VERSION = 2
_HEADER_KEY = "brainyard"


class DamagedCheckpointError(InputError):
    """The file was cut short or changed, or is no checkpoint."""


@dataclass(frozen=True)
class Checkpoint:
    """All that one behaviour needs to resume training."""

    behavior: str
    spec: BehaviorSpec
    steps: int
    opts: int
    seconds: float
    recent_returns: list[float]
    learner: LearnerState
    trainer: JsonObject = field(default_factory=dict)  # lessons, ratings and opponents

    def to_bytes(self) -> bytes:
        arrays = {name: np.asarray(array, order="C") for name, array in self.learner.arrays.items()}
        header = {
            **vars(self),
            "spec": self.spec.to_dict(),
            "learner": self.learner.values,
            "format_version": CHECKPOINT_FORMAT_VERSION,
            "crc32": _checksum(arrays),
        }
        header["coaching"] = header.pop("trainer")  # its key in the file
        header["header_crc32"] = _header_checksum(json.loads(json.dumps(header)))
        return safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header, sort_keys=True)})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()[_HEADER_KEY])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if header["format_version"] <= CHECKPOINT_FORMAT_VERSION:
                own = header.pop("header_crc32")
                if header["crc32"] != _checksum(arrays) or own != _header_checksum(header):
                    raise ValueError("its checksum is wrong")
                return cls(
                    str(header["behavior"]),
                    BehaviorSpec.from_dict(header["spec"]),
                    int(header["steps"]),
                    int(header["opts"]),
                    float(header["seconds"]),
                    [float(value) for value in header["recent_returns"]],
                    LearnerState(with_current_names(arrays), dict(header["learner"])),
                    dict(header["coaching"]),
                )
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error}.") from error
        except (safetensors.SafetensorError, *WRONG_SHAPE) as error:
            raise DamagedCheckpointError(f"{path} is not a whole Brainyard checkpoint ({error}).") from error
        raise too_new(path, header["format_version"])


def _header_checksum(header: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(header, sort_keys=True).encode())


def _checksum(arrays: Mapping[str, NDArray[np.generic]]) -> int:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return crc
