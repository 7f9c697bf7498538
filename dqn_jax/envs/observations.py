"""Adapters from a batch of any supported observation space to frames: pictures [C, H, W], or float32 vectors."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from dqn_jax.errors import InputError
from dqn_jax.structs import Array

SCREEN_HEIGHT, _SCREEN_WIDTH = 210, 160
_SMALLEST_PICTURE = 16  # a smaller grid is flattened


class Encoder(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    encode: Callable[[Any], Array]


@dataclasses.dataclass(frozen=True)
class Framing:
    """How a picture becomes a square frame: an area resize to `screen`, then a choice of rows and columns."""

    size: int
    crop: tuple[int, int] = (0, SCREEN_HEIGHT)
    nearest: bool = False
    grey: bool = False

    @property
    def screen(self) -> tuple[int, int]:
        """The size to ask an emulator for, whose threads then do the resizing."""
        top, bottom = self.crop
        if self.nearest:
            return SCREEN_HEIGHT, _SCREEN_WIDTH
        return round(self.size * SCREEN_HEIGHT / (bottom - top)), self.size

    def cut(self, screens: Array) -> Array:
        top, bottom = self.crop
        if self.nearest:
            places = np.arange(self.size)
            rows = screens.take(top + places * (bottom - top) // self.size, axis=-2)
            return rows.take(places * _SCREEN_WIDTH // self.size, axis=-1)
        top = min(round(top * self.screen[0] / SCREEN_HEIGHT), self.screen[0] - self.size)
        return screens[..., top : top + self.size, :]


def as_batch(space: spaces.Space, observations: Sequence[Any]) -> Any:
    empty: Any = create_empty_array(space, len(observations))
    return concatenate(space, observations, empty)


def encoder(space: spaces.Space, framing: Framing) -> Encoder:
    if isinstance(space, spaces.Box) and len(space.shape) in (2, 3):
        channels_first = len(space.shape) == 3 and space.shape[0] < _SMALLEST_PICTURE
        if min(space.shape[1:] if channels_first else space.shape[:2]) >= _SMALLEST_PICTURE:
            return _picture_encoder(space, channels_first, framing)
    return _vector_encoder(space)


def _picture_encoder(space: spaces.Box, channels_first: bool, framing: Framing) -> Encoder:
    # Pictures in 0..255 are stored as bytes, whatever their type.
    is_bytes = space.dtype == np.uint8 and space.high.max() > 1
    dtype = "uint8" if is_bytes or (space.low.min(), space.high.max()) == (0, 255) else "float32"

    def encode(batch: Array) -> Array:
        pictures = np.asarray(batch, dtype)
        if not channels_first:
            pictures = pictures[:, None] if pictures.ndim == 3 else np.moveaxis(pictures, 3, 1)
        if framing.grey and pictures.shape[1] == 3:
            pictures = np.einsum("bchw,c->bhw", pictures, [0.2989, 0.587, 0.114]).round().astype(dtype)[:, None]
        if pictures.shape[2:] != framing.screen:
            pictures = _resize(pictures, framing.screen)
        return np.ascontiguousarray(framing.cut(pictures))

    return Encoder(encode(np.zeros((1, *space.shape))).shape[1:], dtype, encode)


def _resize(pictures: Array, size: tuple[int, int]) -> Array:
    import cv2  # slow to import, and envpool's Atari games never need it

    planes = pictures.reshape(-1, *pictures.shape[2:])
    resized = [cv2.resize(plane, size[::-1], interpolation=cv2.INTER_AREA) for plane in planes]
    return np.stack(resized).reshape(*pictures.shape[:2], *size)


def _vector_encoder(space: spaces.Space) -> Encoder:
    """gymnasium's flattening: Discrete becomes one-hot, and Dict and Tuple are joined. Bytes are scaled to 0..1."""
    if not _is_numeric(space):
        raise InputError(
            f"The observation space {space} is not supported. Wrap the environment so that it gives a Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )
    flat: Any = spaces.flatten_space(space)
    divisor = np.where((flat.low == 0) & (flat.high == 255), 255, 1).astype(np.float32)
    batched = batch_space(space)

    def encode(batch: Any) -> Array:
        if not isinstance(space, spaces.Box):
            batch = [spaces.flatten(space, observation) for observation in iterate(batched, batch)]
        return np.asarray(batch, np.float32).reshape(len(batch), -1) / divisor

    return Encoder(flat.shape, "float32", encode)


def _is_numeric(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(map(_is_numeric, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
