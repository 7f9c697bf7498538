"""GIFs, and a live window."""

import collections
import io
import os

import numpy as np
from PIL import Image, ImageDraw

from dqn_jax.errors import InputError
from dqn_jax.structs import Array

FRAMES_PER_SECOND = 30
_MAX_PIXELS = 500_000_000  # a byte each in memory: 14,800 Atari screens
_PANEL_WIDTH = 130


class Gif:
    """Frames are kept as palette pictures. A game too long for the memory limit is cut off."""

    def __init__(self, scale: float = 1) -> None:
        self._scale = scale
        self._frames: collections.deque[Image.Image] = collections.deque()

    def __len__(self) -> int:
        return len(self._frames)

    def add(self, screen: Array | None, q_values: Array | None = None, is_last: bool = False) -> bool:
        """Returns whether to go on filming."""
        if screen is None:
            return False
        picture = Image.fromarray(np.asarray(screen, np.uint8))
        size = (max(1, round(picture.width * self._scale)), max(1, round(picture.height * self._scale)))
        picture = picture.resize(size, Image.Resampling.NEAREST if self._scale >= 1 else Image.Resampling.BOX)
        if q_values is not None:
            picture = beside_q_values(picture, np.asarray(q_values))
        self._frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE))
        return not is_last and len(self) * picture.width * picture.height < _MAX_PIXELS

    def encode(self) -> bytes:
        """Hands the frames over one by one, as Pillow keeps a copy of each."""
        # GIF delays are whole hundredths of a second, so they vary to give the rate on average.
        delays = np.diff(np.round(np.arange(len(self) + 1) * 100 / FRAMES_PER_SECOND)) * 10
        file = io.BytesIO()
        first = self._frames.popleft()
        rest = (self._frames.popleft() for _ in range(len(self)))
        first.save(file, "GIF", save_all=True, append_images=rest, duration=delays.tolist(), loop=0, optimize=False)
        return file.getvalue()


def beside_q_values(screen: Image.Image, q_values: Array) -> Image.Image:
    """A row per action: its Q value, and a bar that runs from the lowest value to the highest."""
    picture = Image.new("RGB", (screen.width + _PANEL_WIDTH, screen.height), (24, 24, 24))
    picture.paste(screen)
    draw = ImageDraw.Draw(picture)
    height = min(24, screen.height / len(q_values))
    shares = (q_values - q_values.min()) / (np.ptp(q_values) or 1)
    for action, (value, share) in enumerate(zip(q_values, shares, strict=True)):
        top, left = action * height, screen.width + 66
        colour = (90, 200, 110) if action == q_values.argmax() else (130, 130, 130)
        draw.text((screen.width + 4, top + height / 2), f"{action}: {value:.4g}", "white", anchor="lm")
        draw.rectangle((left, top + 0.2 * height, left + 2 + 56 * share, top + 0.8 * height), colour)
    return picture


class Window:
    """Use it from the main thread. Closing it stops the drawing, not the job."""

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SIGTERM must save the run
        import pygame

        self._pygame, self._clock = pygame, pygame.time.Clock()
        try:
            pygame.display.init()
        except pygame.error as error:
            raise InputError(f"--render cannot open a window: {error}. Drop the flag, and watch a GIF.") from None
        if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
            raise InputError("--render found no display. Drop the flag, and watch a GIF.")
        pygame.display.set_caption(title)
        self.is_open = True

    def show(self, screen: Array | None) -> None:
        """Draws at most FRAMES_PER_SECOND, and waits if called sooner."""
        pygame = self._pygame
        if screen is None or not self.is_open:
            return
        surface = pygame.surfarray.make_surface(screen.swapaxes(0, 1))
        surface = pygame.transform.scale_by(surface, max(1, 640 // surface.get_height()))
        (pygame.display.get_surface() or pygame.display.set_mode(surface.get_size())).blit(surface, (0, 0))
        pygame.display.flip()
        self._clock.tick(FRAMES_PER_SECOND)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self.is_open = False
        self._pygame.display.quit()
