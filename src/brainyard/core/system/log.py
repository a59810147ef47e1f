"""The one logger."""

import logging

log = logging.getLogger("brainyard")


def notify(message: str, *arguments: object) -> None:
    """Tells the user something that is no fault. It has a warning's level, so that it shows by default."""
    log.warning(message, *arguments, extra={"is_notice": True}, stacklevel=2)
