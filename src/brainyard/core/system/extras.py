"""Importing the packages that only some features need."""

import importlib
from typing import Any

from brainyard.core.errors import InputError


def import_extra(module: str, extra: str, *, otherwise: str = "") -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs the package {error.name}. Run: pip install "brainyard[{extra}]"'
            + (otherwise and f"\nOr {otherwise}.")
        ) from error
