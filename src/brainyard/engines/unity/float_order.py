"""The order of an uncompressed image's numbers, which Unity changed in package 4.0.1."""

import re
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.system.log import log, notify

Order = Literal["channels_last", "channels_first"]
Images = NDArray[np.float32]  # [batch, channels, height, width]

# Later releases may still give this as their version.
_LAST_OF_OLD_ORDER = (4, 0, 0)
_MAX_PICTURES = 32
_MIN_EDGES = 32
# How much smoother the right order must be, summed over channels and by the channel that changes most.
_MARGINS = (0.7, 0.8)


def order_of_package(version: str) -> Order | None:
    """The order that a package writes, or None where its version does not say."""
    match = re.match(r"(\d{1,6})\.(\d{1,6})\.(\d{1,6})", version)
    if not match or (numbers := tuple(map(int, match.groups()))) == _LAST_OF_OLD_ORDER:
        return None
    return "channels_last" if numbers < _LAST_OF_OLD_ORDER else "channels_first"


def order_of_pictures(stored: Images) -> Order | None:
    """The order in which neighbouring pixels are clearly more alike, if there is one.

    `stored` has the numbers as they came, under a channels-first shape.
    """
    spread = stored[:: -(-len(stored) // _MAX_PICTURES)]
    first = np.stack(list({picture.tobytes(): picture for picture in spread}.values()))
    last = _reordered(first)
    (of_first, first_edges), (of_last, last_edges) = _roughness(first), _roughness(last)
    if first_edges >= _MIN_EDGES and (of_last < of_first * _MARGINS).all():
        return "channels_last"
    # Grey stripes, such as an empty sky, are smoother still when they are misread.
    is_striped = first_edges and not np.ptp(last, axis=(1, 3)).any()
    if last_edges >= _MIN_EDGES and (of_first < of_last * _MARGINS).all() and not is_striped:
        return "channels_first"
    return None


def _reordered(stored: Images) -> Images:
    count, channels, height, width = stored.shape
    return stored.reshape(count, height, width, channels).transpose(0, 3, 1, 2)


def _depends_on_order(stored: Images) -> bool:
    """Whether the two orders differ. They do not for blank pictures, or for those of one channel."""
    return stored.shape[1] > 1 and not np.array_equal(stored, _reordered(stored), equal_nan=True)


def _roughness(images: Images) -> tuple[NDArray[np.float64], int]:
    """The two sums of differences between neighbouring pixels, and the number of pairs that differ."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = [np.abs(np.diff(images, axis=axis)).reshape(*images.shape[:2], -1) for axis in (2, 3)]
    differences = np.concatenate(steps, axis=2, dtype=np.float64)
    largest = differences.max(axis=1)
    return np.array([differences.sum(), largest.sum()]), int(np.count_nonzero(largest))


class FloatOrder:
    """Puts the images of one player or file in order.

    The user's `given` order comes first, then the one that the source has `stated`, then the pictures'.
    """

    def __init__(self, source: str, given: Order | None = None, stated: Order | None = None) -> None:
        self._source, self._given, self._stated = source, given, stated
        self._order: Order | None = None

    @classmethod
    def of_package(cls, version: str, given: Order | None) -> Self:
        return cls(f"The player, with package {version:.40},", given, order_of_package(version))

    def arranged(self, sensors: Sequence[Images]) -> list[Images]:
        """Each sensor's images with their channels first, given their numbers as they came."""
        if self._order is None and (telling := list(filter(_depends_on_order, sensors))):
            self._order = self._chosen(telling)
        return [_reordered(each) if self._order == "channels_last" else each for each in sensors]

    def _chosen(self, sensors: Sequence[Images]) -> Order:
        found = {self._stated} if self._stated else set(map(order_of_pictures, sensors)) - {None}
        evident = found.pop() if len(found) == 1 else None
        if self._given == "channels_last" and evident == "channels_first":
            log.warning(
                "%s has its uncompressed images as channels_first, so reading them as channels_last "
                "scrambles them. A run or model from before this was known keeps that reading. To leave it, "
                "give --float-images=channels_first.",
                self._source,
            )
        elif evident and not (self._given or self._stated):
            notice = "%s does not say how its uncompressed images are ordered. By the pictures, it is %s."
            notify(notice, self._source, evident)
        if order := self._given or evident:
            return order
        raise InputError(
            f"{self._source} does not say how its uncompressed images are ordered, and the pictures do not "
            "show it. Look up the ML-Agents package in Unity's Package Manager. Up to 4.0.0, give "
            "--float-images=channels_last, and from 4.0.1 on, --float-images=channels_first."
        )
