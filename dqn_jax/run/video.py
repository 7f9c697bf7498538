"""GIFs, and a live window."""

import os

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops, ImageDraw

from dqn_jax.errors import InputError
from dqn_jax.structs import Array

FRAMES_PER_SECOND = 30
_MAX_BYTES = 200_000_000
_TRAILER = b";"
_PANEL_WIDTH = 130


class Gif:
    """Encodes each frame as it comes, where Pillow's `save` would hold them all. Filming stops at a size limit."""

    def __init__(self, scale: float = 1) -> None:
        self.frames = 0
        self._scale, self._file = scale, bytearray()
        self._shown: Image.Image | None = None

    def add(self, screen: Array | None, q_values: Array | None = None, is_last: bool = False) -> bool:
        """Returns whether to go on filming."""
        if screen is None:
            return False
        picture = Image.fromarray(np.asarray(screen, np.uint8)).convert("RGB")
        size = (max(1, round(picture.width * self._scale)), max(1, round(picture.height * self._scale)))
        picture = picture.resize(size, Image.Resampling.NEAREST if self._scale >= 1 else Image.Resampling.BOX)
        self._append(picture if q_values is None else beside_q_values(picture, np.asarray(q_values)))
        return not is_last and len(self._file) < _MAX_BYTES

    def encode(self) -> bytes:
        return bytes(self._file + _TRAILER)

    def _append(self, picture: Image.Image) -> None:
        if self._shown is None:
            self._file += b"".join(GifImagePlugin.getheader(Image.new("P", picture.size), info={"loop": 0})[0])
            changed = (0, 0, *picture.size)
        else:
            changed = ImageChops.difference(picture, self._shown).getbbox() or (0, 0, 1, 1)
        # Delays are whole hundredths of a second, so they vary to give the rate on average.
        start, end = (10 * round(100 * frame / FRAMES_PER_SECOND) for frame in (self.frames, self.frames + 1))
        patch = picture.crop(changed).quantize(method=Image.Quantize.FASTOCTREE)
        patch = patch.remap_palette(np.flatnonzero(patch.histogram()).tolist())
        self._file += b"".join(
            GifImagePlugin.getdata(patch, changed[:2], duration=end - start, include_color_table=True)
        )
        self._shown, self.frames = picture, self.frames + 1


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
