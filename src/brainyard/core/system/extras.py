"""Importing the packages that only some features need."""

import importlib
from types import ModuleType

from brainyard.core.errors import InputError


def import_extra(module: str, extra: str, *, otherwise: str = "") -> ModuleType:
    """The module, or an error that says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs the package {error.name}. Run: pip install "brainyard[{extra}]"'
            + (otherwise and f"\nOr {otherwise}.")
        ) from error
