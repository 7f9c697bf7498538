"""Stand-ins for the convolution and the dense product that are fast inside a loop on a CPU.

There, XLA's convolution gradients fall to a path over ten times slower. These give the same results from matrix
products over patches. The barriers keep XLA from fusing other work into the gather, which otherwise is plain copying.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from dqn_jax.structs import Array


def convolve(x: Array, kernel: Array, strides: Sequence[int], padding: str, **_: Any) -> Array:
    """NHWC by HWIO, for a square kernel whose size is a multiple of its stride."""
    size, stride = kernel.shape[0], strides[0]
    pads = lax.padtype_to_pads(x.shape[1:3], kernel.shape[:2], strides, padding)
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    height, width = (side - (side - size) % stride for side in x.shape[1:3])
    return _convolve(x[:, :height, :width], kernel, stride)


def multiply(x: Array, weight: Array) -> Array:
    """x @ weight.T with the large weight as the left operand, which XLA reads in place and does not repack."""
    return lax.optimization_barrier(weight @ lax.optimization_barrier(x.T)).T


def _patches(x: Array, size: int, stride: int) -> Array:
    """[B, H, W, C] -> [B, rows, columns, size × size × C]."""
    batch, height, width, channels = x.shape
    rows, columns = (np.arange(0, side - size + 1, stride) for side in (height, width))
    corners = np.stack(np.meshgrid(np.arange(batch), rows, columns * channels, indexing="ij"), axis=-1)
    patches = lax.gather(
        lax.optimization_barrier(x).reshape(batch, height, width * channels),
        corners.reshape(-1, 3),
        lax.GatherDimensionNumbers(offset_dims=(1, 2), collapsed_slice_dims=(0,), start_index_map=(0, 1, 2)),
        slice_sizes=(1, size, size * channels),
        mode="promise_in_bounds",
    )
    return patches.reshape(batch, len(rows), len(columns), -1)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _is_first_layer(kernel: Array) -> bool:
    return kernel.shape[2] < 16


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve(x: Array, kernel: Array, stride: int) -> Array:
    return _forward(x, kernel, stride)[0]


def _forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    size, _, channels, features = kernel.shape
    patches = _patches(x, size, stride)
    if _is_first_layer(kernel):
        # A first layer's patches outgrow the cache. Convolve directly, with the column stride folded into channels.
        folded = lax.optimization_barrier(x).reshape(*x.shape[:2], -1, stride * channels)
        folded_kernel = kernel.reshape(size, -1, stride * channels, features)
        y = lax.conv_general_dilated(folded, folded_kernel, (stride, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
    else:
        y = (_rows(patches) @ _rows(kernel)).reshape(*patches.shape[:3], features)
    return y, (patches, kernel)


def _backward(stride: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    patches, kernel = saved
    size, _, channels, features = kernel.shape
    dy = _rows(lax.optimization_barrier(dy))
    if _is_first_layer(kernel):
        d_kernel = lax.optimization_barrier(dy.T @ _rows(patches)).T
    else:  # in blocks that stay in the cache
        blocks = math.gcd(len(patches), 8)
        blocked_patches = patches.reshape(blocks, -1, patches.shape[-1])
        d_kernel = jnp.einsum("bnk,bno->bko", blocked_patches, dy.reshape(blocks, -1, features)).sum(axis=0)

    # A patch covers span × span tiles of stride × stride pixels; each tile sums its shares of the patches.
    span = size // stride
    by_tile = kernel.reshape(span, stride, span, stride * channels, features).swapaxes(1, 2)
    shares = (dy @ lax.optimization_barrier(_rows(by_tile).T)).reshape(*patches.shape[:3], span, span, -1)
    tiles: Array = sum(
        jnp.pad(shares[:, :, :, i, j], ((0, 0), (i, span - 1 - i), (j, span - 1 - j), (0, 0)))
        for i, j in np.ndindex(span, span)
    )
    batch, rows, columns, _ = tiles.shape
    dx = tiles.reshape(batch, rows, columns, stride, -1).swapaxes(2, 3)
    return dx.reshape(batch, rows * stride, columns * stride, channels), d_kernel.reshape(kernel.shape)


_convolve.defvjp(_forward, _backward)
