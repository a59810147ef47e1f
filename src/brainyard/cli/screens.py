"""Where `play` sends its pictures: a window, a GIF or an MP4."""

import io
import os
import tempfile
from collections.abc import Generator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from brainyard.brains.keyboard import pressed_in_pygame
from brainyard.core.errors import InputError
from brainyard.core.system.extras import import_extra
from brainyard.core.system.files import write_atomically
from brainyard.play.playback import Screen

MAX_GIF_FRAMES = 3000
_NO_EXTRA = "use --video F.gif"
Frame = NDArray[np.uint8]


class Window:
    def __init__(self, title: str, frames_per_second: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._pygame = pygame = import_extra("pygame", "play", otherwise=f"only to watch, {_NO_EXTRA}")
        try:
            pygame.display.init()
            # With no display SDL picks an invisible driver by itself.
            has_display = (
                pygame.display.get_driver() not in ("offscreen", "dummy") or "SDL_VIDEODRIVER" in os.environ
            )
        except pygame.error:
            has_display = False
        if not has_display:
            raise InputError("There is no display to open a window on. Use --video F.gif.")
        pygame.display.set_caption(title)
        self._surface, self._clock, self._rate = None, pygame.time.Clock(), frames_per_second
        self._tapped: set[int] = set()

    def is_pressed(self, key: str) -> bool:
        """Whether it is down, or was at any time while the last picture showed."""
        return pressed_in_pygame(key) or self._pygame.key.key_code(key) in self._tapped

    def show(self, frame: Frame) -> bool:
        pygame = self._pygame
        surface = self._surface = self._surface or pygame.display.set_mode(frame.shape[1::-1])
        surface.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        pygame.display.flip()
        self._clock.tick(self._rate)
        events = pygame.event.get()
        self._tapped = {event.key for event in events if event.type == pygame.KEYDOWN}
        return pygame.K_ESCAPE not in self._tapped and not any(event.type == pygame.QUIT for event in events)

    def close(self) -> None:
        self._pygame.display.quit()


class Gif:
    def __init__(self, path: Path, frames_per_second: float) -> None:
        # GIF counts in hundredths of a second, and players slow down anything under two.
        self._path, self._milliseconds = path, max(20, round(100 / frames_per_second) * 10)
        self._frames: list[Image.Image] = []

    def show(self, frame: Frame) -> bool:
        self._frames.append(Image.fromarray(frame).quantize(64, Image.Quantize.FASTOCTREE))
        return len(self._frames) < MAX_GIF_FRAMES

    def close(self) -> None:
        if self._frames:
            first, *rest = self._frames
            stream = io.BytesIO()
            first.save(stream, "GIF", save_all=True, append_images=rest, duration=self._milliseconds, loop=0)
            write_atomically(self._path, stream.getvalue())


class Mp4:
    def __init__(self, path: Path, frames_per_second: float) -> None:
        self._ffmpeg = import_extra("imageio_ffmpeg", "play", otherwise=_NO_EXTRA)
        self._path, self._rate = path, frames_per_second
        self._writer: Generator[None, Frame | None, None] | None = None
        # ffmpeg gets a name of our own, as it reads meaning into colons and dashes.
        self._scratch = tempfile.TemporaryDirectory()
        self._draft = Path(self._scratch.name, "video.mp4")

    def show(self, frame: Frame) -> bool:
        if self._writer is None:
            self._writer = self._ffmpeg.write_frames(
                str(self._draft), frame.shape[1::-1], fps=self._rate, macro_block_size=2
            )
            self._writer.send(None)
        self._writer.send(np.ascontiguousarray(frame))
        return True

    def close(self) -> None:
        with self._scratch:
            if self._writer is not None:
                self._writer.close()
                write_atomically(self._path, self._draft.read_bytes())


def open_video(path: Path, frames_per_second: float) -> Screen:
    kinds: dict[str, type[Gif | Mp4]] = {".gif": Gif, ".mp4": Mp4}
    if path.suffix.lower() not in kinds:
        raise InputError(f"--video {path}: the name must end in .gif or .mp4.")
    return kinds[path.suffix.lower()](path, frames_per_second)
