"""Drawing a task in its own coordinates, with y upwards."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

NIGHT, SLATE, CHALK = "#171c26", "#2b3445", "#e8ecf2"
BLUE, GREEN, RED, AMBER, GREY = "#4c9be8", "#4cc38a", "#e5606a", "#f2b84b", "#566178"
_HEIGHT = 360
_OVERSAMPLING = 2  # smooths the edges


class Canvas:
    """Shows the rectangle from `-half_size` to `half_size`."""

    def __init__(self, half_width: float, half_height: float) -> None:
        from PIL import Image, ImageDraw  # only pictures need Pillow

        self._corner = np.array([-half_width, half_height])
        self._scale = _OVERSAMPLING * _HEIGHT / (2 * half_height)
        width = 2 * round(_HEIGHT * half_width / half_height / 2)
        self._image = Image.new("RGB", (_OVERSAMPLING * width, _OVERSAMPLING * _HEIGHT), NIGHT)
        self._draw = ImageDraw.Draw(self._image)

    def circle(self, centre: ArrayLike, radius: float, colour: str) -> None:
        self._draw.ellipse(self._bounds(centre, radius), colour)

    def box(self, centre: ArrayLike, half_size: ArrayLike, colour: str) -> None:
        self._draw.rounded_rectangle(self._bounds(centre, half_size), 8, colour)

    def polygon(self, points: Iterable[ArrayLike], colour: str) -> None:
        self._draw.polygon([self._pixel(point) for point in points], colour)

    def line(self, start: ArrayLike, end: ArrayLike, colour: str, width: int = 1) -> None:
        self._draw.line([self._pixel(start), self._pixel(end)], colour, width * _OVERSAMPLING)

    def text(self, top_left: ArrayLike, text: str, colour: str) -> None:
        self._draw.text(
            self._pixel(top_left), text.partition("\n")[0][:40], colour, font_size=12 * _OVERSAMPLING
        )

    def image(self, centre: ArrayLike, half_size: ArrayLike, pixels: NDArray[np.uint8]) -> None:
        """As large as fits."""
        from PIL import Image, ImageOps

        (left, top), (right, bottom) = self._bounds(centre, half_size)
        room = int(right - left), int(bottom - top)
        fitted = ImageOps.pad(Image.fromarray(pixels), room, Image.Resampling.NEAREST, SLATE)
        self._image.paste(fitted, (int(left), int(top)))

    def pixels(self) -> NDArray[np.uint8]:
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, point: ArrayLike) -> tuple[float, float]:
        x, y = np.subtract(point, self._corner) * self._scale
        return float(x), float(-y)

    def _bounds(self, centre: ArrayLike, half_size: ArrayLike) -> list[tuple[float, float]]:
        corner = np.multiply(half_size, (1, -1))
        return [self._pixel(np.subtract(centre, corner)), self._pixel(np.add(centre, corner))]
